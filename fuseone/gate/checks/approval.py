"""What people have already said about a call."""

import json

from msgspec import to_builtins
from msgspec.structs import replace

from fuseone.gate.findings import Call, CallCase, Check, DecisionContext, Finding
from fuseone.gate.quorum import is_met, is_restricted, needs_of
from fuseone.gate.state import Approval, Identity, Question, refusal_of
from fuseone.policy.model import RANK, Policy
from fuseone.trail.digests import Digests

MAX_PENDING = 100
NEVER_COVERED = frozenset({"fence", "identity"})  # by an approval of the whole tool


def terms_of(call: Call, digests: Digests) -> str:
    """A mark of all that an approval is bound to: the call, and whatever else changes what it
    does. Who asks, and whom it is about, do not."""
    local = to_builtins(call.local) if call.local else {}
    terms = (call.identity, local, call.estimate_micros, call.key)
    return digests.mark("terms", json.dumps(terms, sort_keys=True))


def approval_of(call: Call, ctx: DecisionContext) -> Approval | None:
    """The approval that was asked for on this call's terms. Failing that, a refusal on any terms,
    so that a changed estimate does not put the question again."""
    if not ctx.state.approvals:
        return None
    if ctx.revision < 2:
        return _in_force(call.identity, ctx)
    terms = terms_of(call, ctx.digests)
    ctx.facts.prefetch(Identity, (terms, refusal_of(call.identity), call.identity))
    if found := _in_force(terms, ctx) or _in_force(refusal_of(call.identity), ctx):
        return found
    # Release 1.0.0 sealed no terms, so its approvals are bound to the whole request.
    other = _in_force(call.identity, ctx)
    if other is None or other.status == "refused":
        return other
    asked = ctx.facts.need(Question, other.call).request
    return other if asked == (call.request or call.identity) else None


def _in_force(mark: str, ctx: DecisionContext) -> Approval | None:
    known = ctx.facts.get(Identity, mark)
    if known is None or known.approval is None:
        return None
    approval = ctx.facts.need(Approval, known.approval)
    if approval.status == "expired" and ctx.revision >= 2:
        # Nobody said no. It blocks only to tell an agent that still waits for the answer.
        moved_on = ctx.state.era_since > (approval.decided or 0)
        return None if approval.told or moved_on else approval
    return None if approval.used or approval.status == "withdrawn" else approval


def check_refusal(case: CallCase, ctx: DecisionContext) -> Finding | None:
    approval = case.approval
    if approval is None or approval.status not in ("refused", "expired"):
        return None
    because = (approval.step, approval.decided or approval.step)
    return Finding("block", approval.rules[0], f"approval_{approval.status}", because)


def covered_rules(asked: tuple[str, ...]) -> set[str]:
    """What approving a whole tool answers, given the rules that asked at the time."""
    return {"taint", "autonomy", *asked} - NEVER_COVERED


def approved_together(one: str, other: str, policy: Policy) -> bool:
    """Whether approving the whole of one tool approves the other."""
    first, second = policy.tools.get(one), policy.tools.get(other)
    group = first and first.approval_group
    return one == other or bool(group and second and second.approval_group == group)


def answer_asks(asks: list[Finding], case: CallCase, ctx: DecisionContext) -> Finding:
    """Turns the asks into an allow where a person has answered them."""
    approval, tool, effect = case.approval, case.tool, case.effect
    # Of all that asks, a person most needs to know that the call may already have run.
    first = next((ask for ask in asks if ask.rule == "identity"), asks[0])
    if approval and approval.status == "approved" and _answers(approval, asks, ctx):
        because = (*first.because, approval.decided or approval.step)
        return Finding("allow", first.rule, "approved", because, approval=approval.step)
    for name, (decided, rules) in ctx.state.trusted.items():
        if RANK[effect] > RANK["write"] or not approved_together(name, tool.name, ctx.policy):
            continue
        # An author's rule that asked about one tool is not answered for another.
        covered = covered_rules(rules if name == tool.name else ())
        left = [
            ask
            for ask in asks
            if ask.rule not in covered or ask.code == "limit_reached" or is_restricted(ask)
        ]
        if not left:
            return Finding("allow", first.rule, "tool_approved", (*first.because, decided))
        first = left[0]
    pending = approval.step if approval and approval.status == "pending" else None
    if pending is None and len(ctx.state.pending) >= MAX_PENDING:
        return Finding("block", first.rule, "too_many_approvals", first.because)
    return replace(first, approval=pending)


def _answers(approval: Approval, asks: list[Finding], ctx: DecisionContext) -> bool:
    """Whether a person saw this call, and every reason to ask about it. Later taint is no new
    reason, since it cannot have shaped a call that was already there."""
    seen = {"taint", *approval.rules}
    if not is_met(needs_of(asks, approval.votes)):  # a later policy may ask for more under one name
        return False
    return ctx.revision < 2 or (not approval.covered and all(ask.rule in seen for ask in asks))


CHECK = Check(
    on_call=check_refusal,
    always_enforced=True,
    reasons={
        "approved": "A person approved this exact call.",
        "tool_approved": "A person approved {tool} for this run, until its next outside read.",
        "approval_refused": "A person refused this call to {tool}. Do not try it again.",
        "approval_expired": (
            "Nobody approved this call to {tool} in time. Ask again only if a person wants it."
        ),
        "too_many_approvals": (
            "Too many calls of this run already wait for a person. "
            "Ask again when some are answered or withdrawn."
        ),
    },
)
