"""The chains in which damage has been found."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, delete, func, select

from fuseone.store.database import Source
from fuseone.store.queries.sql import among, every, execute, pick, unnest
from fuseone.store.tables import BrokenRunRow


async def note_broken(source: Source, problems: Mapping[str, str]) -> None:
    """`problems` are by run. The first finding in a run stands."""
    if problems:
        new = unnest("new", list(problems.items()), BrokenRunRow.run_id, BrokenRunRow.problem)
        added = insert(BrokenRunRow).from_select(
            ["run_id", "problem", "found_at"], pick(*new.c, func.now())
        )
        await execute(source, added.on_conflict_do_nothing())


async def forget_broken(source: Source, before: datetime, run: str | None = None) -> None:
    found = delete(BrokenRunRow).where(col(BrokenRunRow.found_at) < before)
    await execute(source, found.where(col(BrokenRunRow.run_id) == run) if run else found)


async def broken_runs(
    source: Source, runs: Iterable[str] | None = None, limit: int | None = None
) -> dict[str, BrokenRunRow]:
    found = select(BrokenRunRow).where(runs is None or among(BrokenRunRow.run_id, runs))
    rows = await every(source, found.order_by(BrokenRunRow.run_id).limit(limit))
    return {row.run_id: row for row in rows}
