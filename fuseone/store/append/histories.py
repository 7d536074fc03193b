"""The index from a conversation's history to its runs. It holds keyed digests and no content."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import msgspec

from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.kinds import ModelProposed
from fuseone.trail.seal import read_step

Kind = Literal[
    "request",
    "answer",
    "notice",  # an answer that the gateway wrote
    "held",  # calls that are released, but wait with the rest of their answer
    "branch",  # the answer at which a run left another
    "session",
    "tools",
]

_STEPS_SEARCHED = 1000

_PLACES = """
    SELECT digest, found.run_id, found.step, found.kind, found.turn, found.calls, found.recall,
        (SELECT seq FROM runs WHERE id = found.run_id),
        coalesce((
            SELECT step FROM histories WHERE run_id = found.run_id AND kind = 'answer'
            ORDER BY step DESC LIMIT 1
        ), 0),
        reply.step, reply.kind, reply.turn, reply.calls
    FROM unnest(string_to_array(%(digests)s, ' ')) AS wanted (digest)
    CROSS JOIN LATERAL (
        SELECT run_id, step, kind, turn, calls, recall FROM histories
        WHERE histories.digest = wanted.digest
            AND run_id BETWEEN %(first)s AND %(last)s
        ORDER BY run_id DESC, step DESC LIMIT %(most)s
    ) AS found
    LEFT JOIN LATERAL (
        SELECT step, kind, turn, calls FROM histories
        WHERE found.kind = 'request'
            AND run_id = found.run_id AND step >= found.step AND request_step = found.step
        ORDER BY step DESC LIMIT 1
    ) AS reply ON true
"""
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


class Reply(NamedTuple):
    step: int
    kind: Kind
    turn: str
    calls: str | None


class Place(NamedTuple):
    digest: str
    run: str
    step: int
    kind: Kind
    turn: str | None
    calls: str | None
    recall: bool | None
    head: int  # the run's length when this was read
    last_answer: int  # the step of the last answer that a model gave in the run
    reply: Reply | None  # to a request


async def find_places(
    work: UnitOfWork, digests: Collection[str], run: str | None, most: int
) -> list[Place]:
    """For each digest, at most `most` places, the newest first."""
    if not digests:
        return []
    given = {"digests": " ".join(digests), "first": run or "", "last": run or "~", "most": most}
    rows = await work.fetch(_PLACES, given)
    return [Place._make((*row[:9], Reply._make(row[9:]) if row[9] else None)) for row in rows]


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
