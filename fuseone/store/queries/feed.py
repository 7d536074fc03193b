"""The log's leaves, read as the order of the feed."""

from sqlalchemy import ClauseElement
from sqlalchemy.orm import aliased
from sqlmodel import col, func, select

from fuseone.store.database import Source
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.sql import every, pick
from fuseone.store.queries.visibility import Viewer, seen_by
from fuseone.store.tables import CheckpointRow, LeafRow, LogOutboxRow, RunRow
from fuseone.trail.acts import INSTALLATION

# A leaf's position, its run, and the first and last of the steps that it added to the log.
Stretch = tuple[int, str, int, int]


@query(as_tuple)
def stretches(
    who: Viewer, start: int, stop: int, limit: int, *, with_installation: bool
) -> ClauseElement:
    """Of the leaves from `start` up to `stop` that the caller may see, in order."""
    earlier = aliased(LeafRow)
    logged_before = (
        select(earlier.seq)
        .where(earlier.run_id == LeafRow.run_id, earlier.position < LeafRow.position)
        .order_by(col(earlier.position).desc())
        .limit(1)
        .scalar_subquery()
    )
    found = pick(
        LeafRow.position, LeafRow.run_id, func.coalesce(logged_before, 0) + 1, LeafRow.seq
    ).where(LeafRow.position >= start, LeafRow.position < stop)
    if who.agents or who.own_runs:
        # Not a join, for which Postgres might read every run.
        seen = select(seen_by(who)).where(RunRow.id == LeafRow.run_id).correlate(LeafRow)
        found = found.where(seen.scalar_subquery())
    if not with_installation:
        found = found.where(LeafRow.run_id != INSTALLATION)
    return found.order_by(col(LeafRow.position)).limit(limit)


@query(CheckpointRow)
def _checkpoint_over(position: int) -> ClauseElement:
    found = select(CheckpointRow).where(CheckpointRow.size > position)
    return found.order_by(col(CheckpointRow.size)).limit(1)


async def checkpoint_over(source: Source, position: int) -> CheckpointRow | None:
    """The first that covers this leaf."""
    return next(iter(await _checkpoint_over(source, position)), None)


async def newest_unlogged(source: Source, up_to: int | None = None) -> int | None:
    """The id of the last commit that waits for a checkpoint."""
    found = select(func.max(LogOutboxRow.id)).where(up_to is None or col(LogOutboxRow.id) <= up_to)
    return (await every(source, found))[0]
