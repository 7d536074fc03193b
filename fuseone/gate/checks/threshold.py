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
    stage, then = it.state.stage, it.policy.agents[it.state.agent].stage_after(it.state.stage)
    onward = f" with the stage {stage}" * bool(stage) + f", and then {then}" * bool(then)
    return f"The run has spent {spent} and has {left} left. A person must agree to go on{onward}."


def _explain_parent(it: Explained) -> str:
    link = it.decided.outside and it.decided.outside.threshold
    whose = f"run {link.run}, which this one spends from," if link else "the parent run"
    return f"A person has yet to agree that {whose} may spend more. Ask again once they have."


CHECK = Check(
    name="ceiling",
    on_call=check_threshold,
    on_turn=check_threshold,
    always_enforced=True,
    reasons={
        "threshold_reached": _explain_threshold,
        "parent_threshold": _explain_parent,
    },
)
