"""The index from a conversation's history to its runs. It holds keyed digests and no content."""

from collections.abc import Sequence

import msgspec

from fuseone.store.append.places import Kind
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.kinds import ModelProposed
from fuseone.trail.seal import read_step

_STEPS_SEARCHED = 1000

# The lock waits for an erasure that is under way, which would otherwise miss these rows.
_ADD = """
    INSERT INTO histories
    SELECT given.* FROM jsonb_populate_recordset(NULL::histories, %s::text::jsonb) AS given,
        (SELECT FROM runs WHERE id = %s AND key IS NOT NULL FOR SHARE) AS unerased
    ON CONFLICT DO NOTHING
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
    else:
        await work.fetch(_ADD, [msgspec.json.encode(rows).decode(), rows[0].run_id])


async def output_ref(work: UnitOfWork, run: str, turn: str, released: int) -> str | None:
    """Where a turn's answer is stored. `released` is the step that began the turn."""
    query = "SELECT body, seal FROM steps WHERE run_id = %s AND seq > %s ORDER BY seq LIMIT %s"
    for body, seal in await work.fetch(query, [run, released, _STEPS_SEARCHED]):
        data = read_step(body, seal).data
        if isinstance(data, ModelProposed) and data.id == turn:
            return data.output.ref if data.output else None
    return None
