"""The console's forms that have been sent, and where each one led."""

from datetime import timedelta

from sqlalchemy import delete, func, update
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col

from fuseone.store.database import Source
from fuseone.store.queries.sql import execute, get
from fuseone.store.tables import SubmissionRow


async def claim(source: Source, key: str, kept_for: timedelta) -> bool:
    """Whether this is the first with that key."""
    await execute(
        source, delete(SubmissionRow).where(col(SubmissionRow.at) < func.now() - kept_for)
    )
    row = insert(SubmissionRow).values(key=key, at=func.now()).on_conflict_do_nothing()
    return bool(await execute(source, row.returning(col(SubmissionRow.key))))


async def find(source: Source, key: str) -> SubmissionRow | None:
    return await get(source, SubmissionRow, key)


async def complete(source: Source, key: str, location: str, notice: str) -> None:
    row = update(SubmissionRow).where(col(SubmissionRow.key) == key)
    await execute(source, row.values(location=location, notice=notice, at=func.now()))


async def release(source: Source, key: str) -> None:
    await execute(source, delete(SubmissionRow).where(col(SubmissionRow.key) == key))
