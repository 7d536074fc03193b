"""What people have already said about a call."""

from fuseone.gate.findings import Call, DecisionContext, Finding
from fuseone.gate.state import Approval, Identity
from fuseone.policy.model import RANK, Tool
from fuseone.trail.parts import Effect

MAX_PENDING = 100


def approval_of(call: Call, ctx: DecisionContext) -> Approval | None:
    """The approval of this exact call, unless it is spent."""
    known = ctx.facts.get(Identity, call.identity) if ctx.state.approvals else None
    if known is None or known.approval is None:
        return None
    approval = ctx.facts.need(Approval, known.approval)
    return None if approval.used or approval.status == "withdrawn" else approval


def check_refusal(approval: Approval | None) -> Finding | None:
    if approval is None or approval.status not in ("refused", "expired"):
        return None
    because = (approval.step, approval.decided or approval.step)
    return Finding("block", approval.rules[0], f"approval_{approval.status}", because)


def covered_rules(asked: tuple[str, ...]) -> set[str]:
    """What approving a whole tool answers, given the rules that asked at the time."""
    return {"taint", "autonomy", *asked} - {"fence"}


def answer_asks(
    asks: list[Finding], approval: Approval | None, tool: Tool, effect: Effect, ctx: DecisionContext
) -> Finding:
    """Turns the asks into an allow where a person has answered them."""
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
