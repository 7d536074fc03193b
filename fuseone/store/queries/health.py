"""What open runs wait for, how providers fail, and what each serving process says of itself."""

from datetime import datetime
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb
from sqlalchemy import ClauseElement
from sqlmodel import col, delete, func, select, text
from sqlmodel.sql.expression import Select

from fuseone.store.database import Source
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.runs import OPEN, OUTCOME_UNKNOWN, Clock, has_tag, standing
from fuseone.store.queries.sql import ago, among, execute, pick, upsert
from fuseone.store.queries.visibility import Viewer, seen_by
from fuseone.store.tables import NotableRow, RunRow, WorkerRow
from fuseone.trail.kinds import ProviderFailed


class OpenCount(NamedTuple):
    parked: bool
    standing: str
    runs: int


class FailureCount(NamedTuple):
    provider: str
    code: str | None  # none where it counts all the provider's codes
    failures: int
    runs: int
    a_run: str
    last_at: datetime


class HourCount(NamedTuple):
    provider: str
    code: str
    hour: datetime
    failures: int


@query(OpenCount)
def _count_open(who: Viewer, clock: Clock) -> ClauseElement:
    found = pick(RunRow.status == "parked", standing(clock), func.count())
    return found.where(among(RunRow.status, OPEN), seen_by(who)).group_by(text("1, 2"))


async def count_open(source: Source, who: Viewer, now: datetime) -> list[OpenCount]:
    return await _count_open(source, who, Clock.at(now))


def _failures(who: Viewer, since: datetime, *columns: Any) -> Select[Any]:
    found = pick(NotableRow.name, NotableRow.code, *columns)
    found = found.where(NotableRow.kind == ProviderFailed.kind, NotableRow.at >= since)
    return found.where(RunRow.id == NotableRow.run_id, seen_by(who))


@query(FailureCount)
def count_failures(who: Viewer, since: datetime) -> ClauseElement:
    """For each provider, its total and then each of its codes."""
    name, code, run = col(NotableRow.name), col(NotableRow.code), col(NotableRow.run_id)
    counts = (func.count(), func.count(run.distinct()), func.min(run), func.max(NotableRow.at))
    found = _failures(who, since, *counts).group_by(name, func.rollup(code))
    return found.order_by(name, code.nulls_first())


@query(HourCount)
def failures_by_hour(who: Viewer, since: datetime) -> ClauseElement:
    found = _failures(who, since, func.date_trunc("hour", NotableRow.at, "UTC"), func.count())
    return found.group_by(text("1, 2, 3"))


@query(as_tuple)
def latest_unknown_outcomes(who: Viewer, limit: int) -> ClauseElement:
    found = pick(NotableRow.run_id, NotableRow.seq).where(
        OUTCOME_UNKNOWN, has_tag("warning", "outcome_unknown")
    )
    found = found.where(seen_by(who)).order_by(col(NotableRow.at).desc())
    return found.limit(limit)


@query(as_tuple)
def _put_worker(id: str, replica: str, report: Jsonb) -> ClauseElement:
    return upsert(WorkerRow, id=id, replica=replica, seen_at=func.now(), report=report)


async def put_worker(source: Source, id: str, replica: str, report: dict[str, Any]) -> None:
    await _put_worker(source, id, replica, Jsonb(report))


@query(WorkerRow)
def workers_seen(within_s: float) -> ClauseElement:
    found = select(WorkerRow).where(WorkerRow.seen_at > ago(within_s))
    return found.order_by(WorkerRow.replica, WorkerRow.id)


async def forget_workers(source: Source, silent_s: float) -> None:
    await execute(source, delete(WorkerRow).where(col(WorkerRow.seen_at) < ago(silent_s)))
