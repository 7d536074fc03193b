"""What has been drawn from the budgets that a run shares with others."""

from fuseone.gate.budgets import budgets_over
from fuseone.gate.draft import Draft, World
from fuseone.store.append.lookups import budgets_used
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.parts import Limit


async def shared_budgets(work: UnitOfWork, run: Draft, world: World) -> tuple[Limit, ...]:
    """What the decision sees of them. The commit checks again that its hold fits."""
    budgets = budgets_over(run, world)
    work.limits |= budgets
    used = await budgets_used(work, budgets) if budgets else {}
    return tuple(Limit("cost", most, *used[name], 0, budget=name) for name, most in budgets.items())
