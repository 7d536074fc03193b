"""What to do about a stop. The advice names who can act, and offers only what would work."""

from fuseone.gate.checks.ceiling import figure
from fuseone.gate.draft import Draft, World
from fuseone.gate.explain import STOPS
from fuseone.gate.state import Stop
from fuseone.trail.parts import Limit

_TAKEN_UP_BY_A_SUCCESSOR = ("stage_failed", "agent_failed", "cancelled", "parent_cancelled")


def advise(stop: Stop, run: Draft, world: World) -> str:
    state = run.state
    if stop.ceiling:
        return _at_a_ceiling(stop.ceiling, run, world)
    if state.successor:
        return f"See its successor, run {state.successor}."
    if stop.code in _TAKEN_UP_BY_A_SUCCESSOR:
        parent = next(world.ancestors(run), None)
        if state.erased:
            return STOPS["erased"][1]
        if parent and parent.state.ended in ("failed", "cancelled"):
            return STOPS["parent_cancelled"][1]
    return STOPS[stop.code][1]


def _at_a_ceiling(limit: Limit, run: Draft, world: World) -> str:
    if limit.budget:
        return (
            "Have an author raise the budget in the policy, or wait for its next period. "
            "An approver can then resume the run."
        )
    owner = world.runs[limit.run] if limit.run and limit.run != run.state.id else run
    most = owner.agent.max_ceilings.get(limit.axis)
    if most is not None and most < limit.spent + max(limit.estimate, 1):
        whose = "its" if owner is run else f"run {owner.state.id}'s"
        return (
            f"The policy lets {whose} {limit.axis} ceiling be at most {figure(limit.axis, most)}, "
            "which is not enough. Cancel the run, or have an author raise `max_ceilings` and then "
            f"start a successor{'' if owner is run else ' of that run'}."
        )
    if owner is not run:
        return (
            f"An approver can raise the {limit.axis} ceiling of run {owner.state.id}, "
            "and then resume this run."
        )
    return STOPS["ceiling_reached"][1].format(axis=limit.axis)
