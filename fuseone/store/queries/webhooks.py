"""The webhook's outbox."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy.orm import aliased
from sqlmodel import and_, col, delete, func, select, tuple_, update

from fuseone.store.database import Source
from fuseone.store.queries.sql import ago, execute, pick, rows
from fuseone.store.queries.steps import STEP
from fuseone.store.tables import RunRow, StepRow
from fuseone.store.tables import UnannouncedRow as Event
from fuseone.trail.seal import Step, read_step

LEASE_S = 30


class Leased(NamedTuple):
    step: Step
    before: Step
    agent: str
    attempts: int


class Backlog(NamedTuple):
    waiting: int
    oldest: datetime | None
    failure: str | None  # why the oldest that has failed did so


async def lease(source: Source, limit: int) -> list[Leased]:
    """No lock is held while sending. An event comes due again if its sender dies."""
    place, before = (col(Event.run_id), col(Event.seq)), aliased(StepRow)
    due = pick(*place).where(Event.due_at <= func.now()).order_by(col(Event.due_at)).limit(limit)
    free = due.with_for_update(skip_locked=True).cte("due").prefix_with("MATERIALIZED")
    taken = update(Event).where(tuple_(*place).in_(pick(free)))
    taken = taken.values(attempts=Event.attempts + 1, due_at=ago(-LEASE_S))
    run, seq, attempts = taken.returning(*place, col(Event.attempts)).cte("leased").c
    found = pick(*STEP, before.body, before.seal, RunRow.agent, attempts).where(
        RunRow.id == run, StepRow.run_id == run, StepRow.seq == seq
    )
    found = found.where(before.run_id == run, before.seq == seq - 1)
    return await rows(
        source, lambda *r: Leased(read_step(*r[:2]), read_step(*r[2:4]), *r[4:]), found
    )


def _of(step: Step) -> Any:
    return and_(Event.run_id == step.run, Event.seq == step.seq)


async def put_off(source: Source, step: Step, failure: str, pause_s: int) -> None:
    await execute(
        source, update(Event).where(_of(step)).values(failure=failure, due_at=ago(-pause_s))
    )


async def remove(source: Source, step: Step) -> None:
    await execute(source, delete(Event).where(_of(step)))


async def discard_untried(source: Source, older_s: int) -> None:
    await execute(source, delete(Event).where(and_(Event.attempts == 0, Event.at < ago(older_s))))


async def backlog(source: Source) -> Backlog:
    failed = select(Event.failure).where(col(Event.failure).is_not(None)).order_by(col(Event.at))
    found = pick(
        func.count(), func.min(Event.at), failed.limit(1).correlate(None).scalar_subquery()
    )
    return (await rows(source, Backlog, found))[0]
