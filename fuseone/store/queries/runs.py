"""Reading runs, their steps and their facts, outside any change."""

from sqlmodel import col, select

from fuseone.store.database import Source
from fuseone.store.queries.sql import among, every, first
from fuseone.store.tables import RunRow, StepRow

OPEN = ("running", "waiting", "parked")


async def agent_of(source: Source, run: str) -> str | None:
    return await first(source, select(RunRow.agent).where(RunRow.id == run))


async def policies_of_open_runs(source: Source) -> list[str]:
    return await every(source, select(RunRow.policy).where(among(RunRow.status, OPEN)).distinct())


async def steps_after(source: Source, run: str, after: int, limit: int) -> list[StepRow]:
    steps = select(StepRow).where(StepRow.run_id == run, StepRow.seq > after)
    return await every(source, steps.order_by(col(StepRow.seq)).limit(limit))
