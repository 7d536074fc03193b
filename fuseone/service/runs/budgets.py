"""Budgets shared between runs. They are always today's policy's, by UTC day and month."""

from fuseone.gate.draft import Draft, World
from fuseone.policy.model import Policy
from fuseone.store.append.lookups import budgets_used
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.parts import Limit
from fuseone.trail.seal import to_time

_DATE_LENGTH = {"day": 10, "month": 7}


def budgets_in_force(policy: Policy, owner: str, now_ms: int) -> dict[str, int]:
    """Limits by name, such as `support/2026-12`, for an agent or for the installation."""
    agent = policy.agents.get(owner)
    limits = policy.budgets if owner == INSTALLATION else agent.budgets if agent else {}
    return {
        f"{owner}/{to_time(now_ms)[: _DATE_LENGTH[period]]}": most
        for period, most in limits.items()
    }


async def shared_budgets(work: UnitOfWork, run: Draft, world: World) -> tuple[Limit, ...]:
    """What the decision sees of them. The commit checks again that its hold fits."""
    for owner in (
        INSTALLATION,
        run.state.agent,
        *[each.state.agent for each in world.ancestors(run)],
    ):
        work.limits |= budgets_in_force(work.latest, owner, run.now_ms)
    if not work.limits:
        return ()
    used = await budgets_used(work, work.limits)
    return tuple(
        Limit("cost", most, *used[name], 0, budget=name) for name, most in work.limits.items()
    )
