"""What has been drawn from the budgets that a run shares with others."""

from fuseone.gate.budgets import budgets_over
from fuseone.gate.draft import Draft, World
from fuseone.store.append.lookups import budgets_used
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.money import LARGEST_SEALED
from fuseone.trail.parts import Limit


async def shared_budgets(work: UnitOfWork, run: Draft, world: World) -> tuple[Limit, ...]:
    """What the decision sees of them. The commit checks again that its hold fits."""
    budgets = budgets_over(run, world)
    work.limits |= budgets
    used = await budgets_used(work, budgets) if budgets else {}
    return tuple(_limit(work, name, most, *used[name]) for name, most in budgets.items())


def _limit(work: UnitOfWork, name: str, most: int, spent: int, held: int) -> Limit:
    """Adds what this work has itself drawn, or given back, before the decision."""
    for draft in work.drafts.values():
        more_spent, more_held = draft.draws.get(name, (0, 0))
        spent, held = min(spent + more_spent, LARGEST_SEALED), held + more_held
    return Limit("cost", most, spent, held, 0, budget=name)
