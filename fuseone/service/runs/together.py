"""Several changes to a run, in order and in as few commits as is safe."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from fuseone.gate.errors import ProblemError, UnavailableError
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.effort import UNLIMITED, TooHeavyError, spend

S = TypeVar("S")

# Past this many repeated attempts, changes are committed one by one. That bounds the work that is
# done again, and lets a result commit where a full budget refuses a commit that also admits.
MAX_REPEATS = 2
CHANGE_US = 100


def takes_shares(work: UnitOfWork) -> bool:
    """The commit checks one admission to each limit, against the count that is committed."""
    return any(draft.shares for draft in work.drafts.values())


class Change(NamedTuple, Generic[S]):
    """`apply` may be run again, so it gives a new state and leaves the old one as it was."""

    apply: Callable[[UnitOfWork, S], Awaitable[S]]
    # Whether what is sealed so far must be committed first. Without it, it joins the change before.
    must_wait: Callable[[UnitOfWork], bool] | None = None
    # The state to go on from if it is refused. Without it, the error is raised.
    on_error: Callable[[ProblemError, S], S] | None = None
    repeatable: bool = True  # sent again after it was committed, it gives the same answer


async def commit_together(
    service: Service, who: Caller, run: str, changes: Sequence[Change[S]], state: S
) -> S:
    spend(CHANGE_US * len(changes))
    done, repeats, most = 0, 0, len(changes)

    async def operation(work: UnitOfWork) -> S:
        nonlocal done, repeats
        reached, done, one_by_one = state, 0, repeats > MAX_REPEATS
        repeats += 1
        for change in changes[:most]:
            if done and change.must_wait and (one_by_one or change.must_wait(work)):
                break
            reached = await change.apply(work, reached)
            done += 1
        if done < len(changes) and not all(each.repeatable for each in changes[:done]):
            spend(UNLIMITED)  # after this commit, it could no longer start again in a helper
        return reached

    while changes:
        try:
            state = await service.ledger.change(run, who.id, operation)
        except Exception as error:
            on_error = changes[done].on_error if done < len(changes) else None
            if on_error is None or isinstance(error, UnavailableError | TooHeavyError):
                raise
            if 0 < done < most:  # a draft cannot be rolled back, so those before it go again
                most, repeats = done, repeats - 1
                continue
            if not isinstance(error, ProblemError):
                raise
            state, done = on_error(error, state), 1
        changes, most, repeats = changes[done:], len(changes), repeats - 1
    return state
