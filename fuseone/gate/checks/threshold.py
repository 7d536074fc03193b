"""An agent's `ask_at`: once a run has spent that much, a person must agree that it goes on."""

from fuseone.gate.findings import Check, DecisionContext, Explained, Finding
from fuseone.trail.money import to_short
from fuseone.trail.parts import Limit


def check_threshold(case: object, ctx: DecisionContext) -> Finding | None:
    state, threshold = ctx.state, ctx.agent.ask_at_micros
    if ctx.outside.threshold:
        return Finding("block", "ceiling", "parent_threshold")
    if not threshold or state.threshold_passed:
        return None
    with_children = (each for each in ctx.outside.limits if each.run == state.id)
    spent = next((each.spent for each in with_children if each.axis == "cost"), state.cost_micros)
    if spent < threshold:
        return None
    limit = Limit("cost", state.ceilings.cost_micros, spent, state.held_micros, 0)
    return Finding("ask", "ceiling", "threshold_reached", ceiling=limit, approval=state.threshold)


def _explain_threshold(it: Explained) -> str:
    limit = it.decided.ceiling
    assert limit
    spent, left = to_short(limit.spent), to_short(max(limit.limit - limit.spent, 0))
    return f"The run has spent {spent} and has {left} left. A person must agree to go on."


CHECK = Check(
    name="ceiling",
    on_call=check_threshold,
    on_turn=check_threshold,
    always_enforced=True,
    reasons={
        "threshold_reached": _explain_threshold,
        "parent_threshold": "A person has yet to agree that the parent run may spend more.",
    },
)
