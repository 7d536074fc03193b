"""The index from a conversation's history to its runs. It holds keyed digests and no content."""

from collections.abc import Sequence

import msgspec

from fuseone.store.append.places import Kind
from fuseone.store.append.unit_of_work import BlockedError, UnitOfWork
from fuseone.trail.kinds import ModelProposed
from fuseone.trail.seal import read_step

_STEPS_SEARCHED = 1000

# Without the lock, an erasure that is under way would miss these rows. To wait for it would keep
# one of the pool's connections, so the query gives no row where another session has the run.
_ADD = """
    WITH locked AS MATERIALIZED (SELECT key FROM runs WHERE id = %s FOR SHARE SKIP LOCKED),
    added AS (
        INSERT INTO histories
        SELECT given.* FROM jsonb_populate_recordset(NULL::histories, %s::text::jsonb) AS given,
            locked WHERE key IS NOT NULL
        ON CONFLICT DO NOTHING
    )
    SELECT FROM locked
"""


class Row(msgspec.Struct, omit_defaults=True):
    digest: str
    run_id: str
    step: int
    kind: Kind
    request_step: int | None = None  # of the request that an answer is to
    turn: str | None = None
    calls: str | None = None  # for each call of an answer, the digest of its name, then its id
    recall: bool | None = None  # the gateway needs this answer back with the next request
    items: str | None = None  # the digests of the items that the run first saw here


async def items_seen(work: UnitOfWork, runs: Sequence[str]) -> set[str]:
    query = "SELECT string_agg(items, ' ') FROM histories WHERE run_id = ANY(%s)"
    [(items,)] = await work.fetch(query, [list(runs)])
    return set((items or "").split())


async def add_places(work: UnitOfWork, rows: Sequence[Row]) -> None:
    """They are one run's, and are committed with the work's steps if it has any."""
    if work.seals_anything:
        work.more += [("histories", row) for row in rows]
    elif not await work.fetch(_ADD, [rows[0].run_id, msgspec.json.encode(rows).decode()]):
        raise BlockedError


async def output_ref(work: UnitOfWork, run: str, turn: str, released: int) -> str | None:
    """Where a turn's answer is stored. `released` is the step that began the turn."""
    query = "SELECT body, seal FROM steps WHERE run_id = %s AND seq > %s ORDER BY seq LIMIT %s"
    for body, seal in await work.fetch(query, [run, released, _STEPS_SEARCHED]):
        data = read_step(body, seal).data
        if isinstance(data, ModelProposed) and data.id == turn:
            return data.output.ref if data.output else None
    return None
