"""The webhooks' outbox. An event waits unrouted, and then once for each webhook that wants it."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import and_, col, delete, func, or_, select, tuple_, update

from fuseone.store.database import Source
from fuseone.store.queries.compiled import query
from fuseone.store.queries.sql import ago, among, execute, pick, rows, unnest
from fuseone.store.queries.steps import Place
from fuseone.store.tables import RunRow
from fuseone.store.tables import WebhookOutboxRow as Event

LEASE_S = 30
UNROUTED = ""

_PLACE = (col(Event.run_id), col(Event.seq))
_IS_DUE = Event.due_at <= func.now()


class Leased(NamedTuple):
    place: Place
    agent: str
    attempts: int


class Backlog(NamedTuple):
    waiting: int
    oldest: datetime | None
    failure: str | None  # why the oldest that has failed did so


@query(lambda run, seq, *rest: Leased((run, seq), *rest))
def lease(webhook: str, limit: int) -> ClauseElement:
    """No lock is held while sending. An event comes due again if its sender dies."""
    due = pick(*_PLACE).where(Event.webhook == webhook, _IS_DUE).order_by(col(Event.due_at))
    free = due.limit(limit).with_for_update(skip_locked=True).cte("due").prefix_with("MATERIALIZED")
    taken = update(Event).where(col(Event.webhook) == webhook, tuple_(*_PLACE).in_(pick(free)))
    taken = taken.values(attempts=Event.attempts + 1, due_at=ago(-LEASE_S))
    run, seq, attempts = taken.returning(*_PLACE, col(Event.attempts)).cte("leased").c
    return pick(run, seq, RunRow.agent, attempts).where(RunRow.id == run)


async def with_events_due(source: Source, webhooks: Iterable[str]) -> list[str]:
    """One query for all of them, so that idle webhooks cost nothing each."""
    names = unnest("names", [(name,) for name in webhooks], Event.webhook).c
    due = select(Event.seq).where(Event.webhook == names.webhook, _IS_DUE).exists()
    return await rows(source, str, pick(names.webhook).where(due))


async def route(source: Source, wanted_by: Mapping[Place, list[str]]) -> None:
    """Replaces each unrouted event with its copies, in one statement."""
    places = unnest("places", list(wanted_by), Event.run_id, Event.seq)
    gone = delete(Event).where(col(Event.webhook) == UNROUTED, tuple_(*_PLACE).in_(pick(places)))
    run, seq, at = gone.returning(*_PLACE, col(Event.at)).cte("gone").c
    listed = [(*place, name) for place, names in wanted_by.items() for name in names]
    copy = unnest("copies", listed, Event.run_id, Event.seq, Event.webhook).c
    copies = pick(run, seq, at, copy.webhook).where(copy.run_id == run, copy.seq == seq)
    await execute(source, insert(Event).from_select(["run_id", "seq", "at", "webhook"], copies))


def _of(place: Place, webhook: str) -> Any:
    return and_(Event.run_id == place[0], Event.seq == place[1], Event.webhook == webhook)


async def put_off(source: Source, place: Place, webhook: str, failure: str, pause_s: int) -> None:
    later = update(Event).where(_of(place, webhook)).values(failure=failure, due_at=ago(-pause_s))
    await execute(source, later)


async def remove(source: Source, place: Place, webhook: str) -> None:
    await execute(source, delete(Event).where(_of(place, webhook)))


async def discard_unwanted(
    source: Source, webhooks: list[str], unrouted_s: int, routed_s: int
) -> None:
    """Old events that this replica would never send: those of webhooks that it does not have."""
    stale = and_(~among(Event.webhook, webhooks), Event.at < ago(routed_s))
    if not webhooks:
        stale = or_(stale, and_(Event.webhook == UNROUTED, Event.at < ago(unrouted_s)))
    await execute(source, delete(Event).where(stale))


async def backlog(source: Source) -> Backlog:
    said = col(Event.failure) + ", at the webhook " + col(Event.webhook)
    failed = select(said).where(col(Event.failure).is_not(None)).order_by(col(Event.at))
    found = pick(
        func.count(), func.min(Event.at), failed.limit(1).correlate(None).scalar_subquery()
    )
    return (await rows(source, Backlog, found))[0]
