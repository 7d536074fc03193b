"""No admission past a ceiling: the run's own, its family's, or a shared budget."""

from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from fuseone.gate.findings import DecisionContext, Finding
from fuseone.gate.state import RunState
from fuseone.policy.model import Agent
from fuseone.trail.parts import Axis, Limit

STEPS_OF_A_RELEASE = 3


def own_figures(state: RunState) -> dict[Axis, tuple[int, int, int]]:
    """Limit, spent and held on each axis."""
    ceilings = state.ceilings
    return {
        "cost": (ceilings.cost_micros, state.cost_micros, state.held_micros),
        "tokens": (ceilings.tokens, state.tokens, state.held_tokens),
        "turns": (ceilings.turns, state.turns, 0),
        "calls": (ceilings.calls, state.calls, 0),
        "steps": (ceilings.steps, state.seq, 0),
    }


def check_ceilings(needs: Mapping[Axis, int], ctx: DecisionContext) -> list[Finding]:
    figures = own_figures(ctx.state)
    crossed = []
    for axis, estimate in needs.items():
        most, spent, held = figures[axis]
        if _crosses(most, spent, held, estimate):
            crossed.append(Limit(axis, most, spent, held, estimate))
    for limit in ctx.outside.limits:
        if limit.axis in needs and _crosses(
            limit.limit, limit.spent, limit.held, needs[limit.axis]
        ):
            crossed.append(replace(limit, estimate=needs[limit.axis]))
    if not crossed:
        return []
    reached = [each for each in crossed if _crosses(each.limit, each.spent, 0, each.estimate)]
    if reached:
        return [Finding("park", "ceiling", "ceiling_reached", ceiling=limit) for limit in reached]
    return [Finding("block", "ceiling", "ceiling_held", ceiling=crossed[0])]


def _crosses(limit: int, spent: int, held: int, estimate: int) -> bool:
    return spent >= limit or spent + held + estimate > limit


def uses_up_steps(finding: Finding) -> bool:
    limit = finding.ceiling
    return limit is not None and limit.axis == "steps" and limit.spent >= limit.limit


def allowance_hold(ctx: DecisionContext) -> int:
    """The smaller of the allowance and what remains, but no less than a tenth of the allowance."""
    allowance, state = ctx.agent.allowance_micros, ctx.state
    free = [state.ceilings.cost_micros - state.cost_micros - state.held_micros]
    free += [
        each.limit - each.spent - each.held for each in ctx.outside.limits if each.axis == "cost"
    ]
    return max(min(allowance, *free), -(-allowance // 10))


def check_threshold(ctx: DecisionContext) -> Finding | None:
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


def invocation_used_up(agent: Agent, state: RunState) -> Literal["turns", "allowance"] | None:
    invocation = state.invocation
    if invocation is None or agent.continuations is None:
        return None
    if invocation.turns >= agent.continuations.turns:
        return "turns"
    if agent.allowance_micros and invocation.cost_micros >= agent.allowance_micros:
        return "allowance"
    return invocation.used_up


def check_continuations(ctx: DecisionContext) -> Finding | None:
    allowed, invocation = ctx.agent.continuations, ctx.state.invocation
    last = allowed and invocation and invocation.continuation >= allowed.max
    if last and invocation_used_up(ctx.agent, ctx.state):
        return Finding("park", "ceiling", "continuations_used")
    return None
