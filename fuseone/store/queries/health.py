"""What open runs wait for, how providers fail, and what each serving process says of itself."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlmodel import col, delete, func, select, text

from fuseone.store.database import Source
from fuseone.store.queries.runs import OPEN, OUTCOME_UNKNOWN, has_tag, standing
from fuseone.store.queries.sql import ago, among, every, execute, pick, put, rows
from fuseone.store.queries.steps import Place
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


async def count_open(source: Source, who: Viewer, now: datetime) -> list[OpenCount]:
    found = pick(RunRow.status == "parked", standing(now), func.count())
    found = found.where(among(RunRow.status, OPEN), seen_by(who))
    return await rows(source, OpenCount, found.group_by(text("1, 2")))


def _failures(who: Viewer, since: datetime, *columns: Any) -> Any:
    found = pick(NotableRow.name, NotableRow.code, *columns)
    found = found.where(NotableRow.kind == ProviderFailed.kind, NotableRow.at >= since)
    return found.where(RunRow.id == NotableRow.run_id, seen_by(who))


async def count_failures(source: Source, who: Viewer, since: datetime) -> list[FailureCount]:
    """For each provider, its total and then each of its codes."""
    name, code, run = col(NotableRow.name), col(NotableRow.code), col(NotableRow.run_id)
    counts = (func.count(), func.count(run.distinct()), func.min(run), func.max(NotableRow.at))
    found = _failures(who, since, *counts).group_by(name, func.rollup(code))
    return await rows(source, FailureCount, found.order_by(name, code.nulls_first()))


async def failures_by_hour(source: Source, who: Viewer, since: datetime) -> list[HourCount]:
    found = _failures(who, since, func.date_trunc("hour", NotableRow.at, "UTC"), func.count())
    return await rows(source, HourCount, found.group_by(text("1, 2, 3")))


async def latest_unknown_outcomes(source: Source, who: Viewer, limit: int) -> list[Place]:
    found = pick(NotableRow.run_id, NotableRow.seq).where(
        OUTCOME_UNKNOWN, has_tag("warning", "outcome_unknown")
    )
    found = found.where(seen_by(who)).order_by(col(NotableRow.at).desc())
    return await execute(source, found.limit(limit))


async def put_worker(source: Source, id: str, replica: str, report: dict[str, Any]) -> None:
    await put(source, WorkerRow, id=id, replica=replica, seen_at=func.now(), report=report)


async def workers_seen(source: Source, within_s: float) -> list[WorkerRow]:
    found = select(WorkerRow).where(WorkerRow.seen_at > ago(within_s))
    return await every(source, found.order_by(WorkerRow.replica, WorkerRow.id))


async def forget_workers(source: Source, silent_s: float) -> None:
    await execute(source, delete(WorkerRow).where(col(WorkerRow.seen_at) < ago(silent_s)))
