"""What people have already said about a call."""

from fuseone.gate.findings import Call, CallCase, Check, DecisionContext, Finding
from fuseone.gate.state import Approval, Identity
from fuseone.policy.model import RANK

MAX_PENDING = 100


def approval_of(call: Call, ctx: DecisionContext) -> Approval | None:
    """The approval of this exact call, unless it is spent."""
    known = ctx.facts.get(Identity, call.identity) if ctx.state.approvals else None
    if known is None or known.approval is None:
        return None
    approval = ctx.facts.need(Approval, known.approval)
    return None if approval.used or approval.status == "withdrawn" else approval


def check_refusal(case: CallCase, ctx: DecisionContext) -> Finding | None:
    approval = case.approval
    if approval is None or approval.status not in ("refused", "expired"):
        return None
    because = (approval.step, approval.decided or approval.step)
    return Finding("block", approval.rules[0], f"approval_{approval.status}", because)


def covered_rules(asked: tuple[str, ...]) -> set[str]:
    """What approving a whole tool answers, given the rules that asked at the time."""
    return {"taint", "autonomy", *asked} - {"fence"}


def answer_asks(asks: list[Finding], case: CallCase, ctx: DecisionContext) -> Finding:
    """Turns the asks into an allow where a person has answered them."""
    approval, tool, effect = case.approval, case.tool, case.effect
    first = asks[0]
    if approval and approval.status == "approved":
        because = (*first.because, approval.decided or approval.step)
        return Finding("allow", first.rule, "approved", because, approval=approval.step)
    if tool.name in ctx.state.trusted and RANK[effect] <= RANK["write"]:
        decided, rules = ctx.state.trusted[tool.name]
        left = [ask for ask in asks if ask.rule not in covered_rules(rules)]
        if not left:
            return Finding("allow", first.rule, "tool_approved", (*first.because, decided))
        first = left[0]
    if approval is None and len(ctx.state.pending) >= MAX_PENDING:
        return Finding("block", first.rule, "too_many_approvals", first.because)
    pending = approval.step if approval else None
    return Finding("ask", first.rule, first.code, first.because, first.argument, approval=pending)


CHECK = Check(
    on_call=check_refusal,
    reasons={
        "approved": "A person approved this exact call.",
        "tool_approved": "A person approved {tool} for this run, until its next outside read.",
        "approval_refused": "A person refused this call to {tool}. Do not try it again.",
        "approval_expired": (
            "Nobody approved this call to {tool} in time, which counts as a refusal."
        ),
        "too_many_approvals": "Too many calls of this run already wait for a person.",
    },
)
