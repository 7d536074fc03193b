"""No admission past a ceiling: the run's own, its family's, or a shared budget."""

from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from fuseone.gate.findings import CallCase, Check, DecisionContext, Explained, Finding, TurnCase
from fuseone.gate.state import RunState
from fuseone.policy.model import Agent
from fuseone.trail.money import to_short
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


def check_call(case: CallCase, ctx: DecisionContext) -> list[Finding]:
    needs: dict[Axis, int] = {"cost": case.hold_micros, "calls": 1, "steps": STEPS_OF_A_RELEASE}
    free = ctx.revision >= 2 and _is_free(case, ctx.state)
    if not free and ctx.state.tokens > ctx.state.ceilings.tokens:
        needs["tokens"] = 0  # a call uses none, but an overrun closes all paid work
    return _check_room(needs, ctx, free)


def _is_free(case: CallCase, state: RunState) -> bool:
    """A tool that declares no cost, and yet has cost money in this run, may do so again."""
    return not (case.hold_micros or case.tool.cost_micros or case.tool.name in state.charging)


def check_turn(case: TurnCase, ctx: DecisionContext) -> list[Finding]:
    needs: dict[Axis, int] = {"cost": case.hold_micros, "tokens": case.hold_tokens, "turns": 1}
    needs["steps"] = STEPS_OF_A_RELEASE
    return [*_check_continuations(ctx), *_check_room(needs, ctx)]


def _check_room(
    needs: Mapping[Axis, int], ctx: DecisionContext, free: bool = False
) -> list[Finding]:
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
    if crossed and free:
        # A shared budget closes to all: across runs, nothing is known of which tools charge.
        crossed = [each for each in crossed if each.axis != "cost" or each.budget]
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


def invocation_used_up(agent: Agent, state: RunState) -> Literal["turns", "allowance"] | None:
    invocation = state.invocation
    if invocation is None or agent.continuations is None:
        return None
    if invocation.turns >= agent.continuations.turns:
        return "turns"
    if agent.allowance_micros and invocation.cost_micros >= agent.allowance_micros:
        return "allowance"
    return invocation.used_up


def continuations_left(agent: Agent, state: RunState) -> bool:
    """Each item has an invocation and the agent's continuations of its own."""
    allowed, invocation = agent.continuations, state.invocation
    if not (allowed and invocation):
        return True
    return invocation.continuation + 1 < (allowed.max + 1) * invocation.items


def _check_continuations(ctx: DecisionContext) -> list[Finding]:
    if invocation_used_up(ctx.agent, ctx.state) and not continuations_left(ctx.agent, ctx.state):
        return [Finding("park", "ceiling", "continuations_used")]
    return []


def figure(axis: Axis, amount: int) -> str:
    return to_short(amount) if axis == "cost" else str(amount)


def explain_limit(limit: Limit, run: str) -> str:
    whose = f"The {limit.axis} ceiling"
    if limit.budget:
        whose = f"The shared budget {limit.budget}"
    elif limit.run and limit.run != run:
        whose = f"The {limit.axis} ceiling of run {limit.run}"
    most, spent, held, estimate = (
        figure(limit.axis, amount)
        for amount in (limit.limit, limit.spent, limit.held, limit.estimate)
    )
    if limit.spent >= limit.limit:
        return f"{whose} of {most} is used up: {spent} spent."
    holds = f", {held} held" if limit.held else ""
    return f"{whose} of {most} has no room for {estimate} more: {spent} spent{holds}."


def _explain_held(it: Explained) -> str:
    assert it.decided.ceiling
    full = explain_limit(it.decided.ceiling, it.state.id)
    return f"{full} Ask again when open calls have settled."


CHECK = Check(
    name="ceiling",
    purpose="Parks a run that would pass a limit on cost, tokens, turns, calls or steps.",
    on_call=check_call,
    on_turn=check_turn,
    always_enforced=True,
    reasons={"ceiling_held": _explain_held},  # a park is worded as the stop that it causes
)
