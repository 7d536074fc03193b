"""A place in the feed, and the text that stands for it.

A cursor names the first checkpoint over its place. That checkpoint's root fixes every leaf before
it, so a cursor is accepted by exactly those databases that hold the history which it has read.
"""

import re
from hashlib import sha256
from typing import NamedTuple

from fuseone.gate.errors import ConflictError, InvalidError
from fuseone.service.core import Service
from fuseone.service.evidence.damage import sound_acts
from fuseone.store.queries.feed import checkpoint_over
from fuseone.store.queries.steps import notable_steps
from fuseone.trail.acts import INSTALLATION, DatabaseRestored

_START_TEXT = "0"
_CURSOR = re.compile(r"([0-9]{1,16})-([0-9]{1,10})-([0-9]{1,15})-[0-9a-f]{16}")


class Cursor(NamedTuple):
    """All leaves before `position` have been read, and that leaf's run up to step `seq`."""

    position: int
    seq: int


START = Cursor(0, 0)


def end_of(size: int) -> Cursor:
    """A checkpoint's last leaf is its time, which adds no steps."""
    return Cursor(size - 1, 0) if size else START


async def write_cursor(service: Service, cursor: Cursor) -> str:
    checkpoint = await checkpoint_over(service.reports, cursor.position)
    if cursor == START or checkpoint is None:
        return _START_TEXT
    mark = sha256(checkpoint.note.encode()).hexdigest()[:16]
    return f"{cursor.position}-{cursor.seq}-{checkpoint.at_ms}-{mark}"


async def read_cursor(service: Service, text: str) -> Cursor:
    if text == _START_TEXT:
        return START
    if not (parts := _CURSOR.fullmatch(text)):
        raise InvalidError(
            "invalid_cursor", "`after` takes the `next` of an earlier page, or `now`."
        )
    cursor = Cursor(int(parts[1]), int(parts[2]))
    if await write_cursor(service, cursor) != text:
        raise await _lost(service, since_ms=int(parts[3]))
    return cursor


async def _lost(service: Service, since_ms: int) -> ConflictError:
    rows = await notable_steps(service.reports, INSTALLATION, DatabaseRestored)
    sizes = [
        step.data.size
        for step in (await sound_acts(service, [row.seq for row in rows])).values()
        if isinstance(step.data, DatabaseRestored) and step.at_ms >= since_ms
    ]
    if not sizes:
        detail = (
            "This database does not hold the history that the cursor has read. The cursor is "
            "another installation's, or the database went back with no restore on record."
        )
        return ConflictError("cursor_unknown", detail)
    detail = "The database was restored from a backup, and lost steps that this cursor has read."
    resume = await write_cursor(service, end_of(min(sizes)))
    return ConflictError("database_restored", detail, next=resume)
