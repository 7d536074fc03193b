"""The chains in which damage has been found."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from sqlalchemy import ClauseElement
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, delete, func, select

from fuseone.store.database import Source
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.sql import among, execute, pick, unnest
from fuseone.store.tables import BrokenRunRow


async def note_broken(source: Source, problems: Mapping[str, str]) -> None:
    """`problems` are by run. The first finding in a run stands."""
    if problems:
        new = unnest("new", list(problems.items()), BrokenRunRow.run_id, BrokenRunRow.problem)
        added = insert(BrokenRunRow).from_select(
            ["run_id", "problem", "found_at"], pick(*new.c, func.now())
        )
        await execute(source, added.on_conflict_do_nothing())


@query(as_tuple)
def forget_broken(before: datetime, run: str | None = None) -> ClauseElement:
    found = delete(BrokenRunRow).where(col(BrokenRunRow.found_at) < before)
    return found.where(col(BrokenRunRow.run_id) == run) if run else found


@query(BrokenRunRow)
def _broken(runs: Iterable[str] | None, limit: int | None) -> ClauseElement:
    found = select(BrokenRunRow).where(runs is None or among(BrokenRunRow.run_id, runs))
    return found.order_by(BrokenRunRow.run_id).limit(limit)


async def broken_runs(
    source: Source, runs: Iterable[str] | None = None, limit: int | None = None
) -> dict[str, BrokenRunRow]:
    return {row.run_id: row for row in await _broken(source, runs, limit)}
