"""Checkpoints as callers list them, the console's verification, and rewrapping run keys."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, column
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import LargeBinary, and_, col, exists, func, select, update

from fuseone.store.database import Source
from fuseone.store.queries.compiled import query
from fuseone.store.queries.sql import ago, among, every, execute, instance, pick, rows, unnest
from fuseone.store.queries.visibility import Viewer, seen_by
from fuseone.store.tables import CheckpointRow, LeafRow, LogOutboxRow, RunRow, VerificationRow
from fuseone.trail.log import Span

# One that has missed several beats has lost its process.
_UNDER_WAY = and_(
    col(VerificationRow.report).is_(None),
    col(VerificationRow.failure).is_(None),
    VerificationRow.seen_at > ago(30),
)


class WrappedKey(NamedTuple):
    run: str
    key: bytes


@query(CheckpointRow)
def checkpoints_before(size: int | None, limit: int) -> ClauseElement:
    """Newest first."""
    found = select(CheckpointRow).where(not size or CheckpointRow.size < size)
    return found.order_by(col(CheckpointRow.size).desc()).limit(limit)


async def runs_logged(source: Source, who: Viewer, span: Span, end: datetime | None) -> list[str]:
    """Those that a range of the log names, and that began before `end`."""
    named = select(LeafRow.run_id).where(LeafRow.position >= span[0], LeafRow.position < span[1])
    found = select(RunRow.id).where(col(RunRow.id).in_(named), seen_by(who))
    return await every(source, found.where(not end or RunRow.started_at < end))


_UNLOGGED = select(func.count(col(LogOutboxRow.id)))
_ANY_UNLOGGED = select(exists().select_from(LogOutboxRow))
_VERIFICATION = pick(_UNDER_WAY, VerificationRow)


async def any_unlogged(source: Source) -> bool:
    return (await rows(source, bool, _ANY_UNLOGGED))[0]


async def count_unlogged(source: Source) -> int:
    return (await rows(source, int, _UNLOGGED))[0]


async def begin_verification(source: Source, by: str) -> datetime | None:
    """When it began, or nothing if another is under way."""
    fresh = {"started_by": by, "started_at": func.now(), "seen_at": func.now()}
    begun = (
        insert(VerificationRow)
        .values(single=True, **fresh)
        .on_conflict_do_update(
            index_elements=["single"],
            set_=fresh | {"report": None, "failure": None},
            where=~_UNDER_WAY,
        )
    )
    found = await execute(source, begun.returning(col(VerificationRow.started_at)))
    return found[0][0] if found else None


async def note_verification(
    source: Source, started_at: datetime, report: dict[str, Any] | None, failure: str | None
) -> None:
    noted = update(VerificationRow).where(col(VerificationRow.started_at) == started_at)
    await execute(source, noted.values(seen_at=func.now(), report=report, failure=failure))


async def last_verification(source: Source) -> tuple[VerificationRow, bool] | None:
    """With whether it is under way."""
    found = await execute(source, _VERIFICATION)
    return (instance(VerificationRow, found[0][1:]), found[0][0]) if found else None


def _wrapped_otherwise(key_id: bytes) -> Any:
    return func.substr(RunRow.key, 1, len(key_id), type_=LargeBinary) != key_id


async def count_keys_not_under(source: Source, key_id: bytes) -> int:
    return (await every(source, select(func.count()).where(_wrapped_otherwise(key_id))))[0]


async def keys_not_under(source: Source, key_id: bytes, after: str, limit: int) -> list[WrappedKey]:
    found = pick(RunRow.id, RunRow.key).where(_wrapped_otherwise(key_id), RunRow.id > after)
    return await rows(source, WrappedKey, found.order_by(RunRow.id).limit(limit))


async def replace_keys(source: Source, new: dict[WrappedKey, bytes]) -> None:
    """Locks in the order of commits. The old key is compared, so that no erasure is undone."""
    ids = select(RunRow.id).where(among(RunRow.id, [each.run for each in new])).order_by(RunRow.id)
    locked = ids.with_for_update(key_share=True).cte("locked")
    changes = [(*old, key) for old, key in new.items()]
    keys = unnest("keys", changes, RunRow.id, RunRow.key, column("new", LargeBinary)).c
    same = and_(RunRow.id == locked.c.id, RunRow.id == keys.id, RunRow.key == keys.key)
    await execute(source, update(RunRow).where(same).values(key=keys.new))
