"""Several changes to a run, in as few commits as is safe."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.runs.calls import counts_across_runs
from fuseone.store.append.unit_of_work import UnitOfWork

S = TypeVar("S")


class Stage(NamedTuple, Generic[S]):
    """`change` may be run again, so it gives a new state and leaves the old one as it was."""

    change: Callable[[UnitOfWork, S], Awaitable[S]]
    decides: bool = False


async def commit_stages(
    service: Service, who: Caller, run: str, stages: Sequence[Stage[S]], state: S
) -> S:
    """One commit takes them all, unless the policy has budgets or limits. A decision reads those
    as they are committed, so it must come first in its commit."""

    async def operation(work: UnitOfWork) -> tuple[S, int]:
        reached = state
        for done, stage in enumerate(stages):
            if stage.decides and work.seals_anything and counts_across_runs(work.latest):
                return reached, done
            reached = await stage.change(work, reached)
        return reached, len(stages)

    while stages:
        state, done = await service.ledger.change(run, who.id, operation)
        stages = stages[done:]
    return state
