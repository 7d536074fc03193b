"""Reads the stored tree: its leaves, its checkpoints and its proofs."""

from collections.abc import Sequence

from psycopg.rows import TupleRow

from fuseone.gate.errors import ProblemError
from fuseone.store.database import Connection, fetch
from fuseone.trail.log import Span, consistency_path, full_subtrees, inclusion_path
from fuseone.trail.seal import to_time
from fuseone.verifier.entries import head_entry, time_entry
from fuseone.verifier.merkle import Frontier, join
from fuseone.verifier.notes import Checkpoint, NoteError

# Narrower subtrees are hashed again from their leaves, which saves nearly two rows a leaf.
STORED_WIDTH = 64
_LAST_TIME_MS = 253_402_300_799_999

_ENTRIES = """
    SELECT position, run_id, seq, seal, NULL::bigint FROM leaves
    WHERE position >= %(start)s AND position < %(stop)s
    UNION ALL
    SELECT size - 1, NULL, NULL, NULL, at_ms FROM checkpoints
    WHERE size > %(start)s AND size <= %(stop)s
    ORDER BY 1
"""
_SUBTREES = """
    SELECT start, stop, hash FROM subtrees
    WHERE start = ANY(%s::bigint[]) AND stop = ANY(%s::bigint[])
"""
_OPENING = """
    SELECT coalesce(max(size) - 1, 0) FROM checkpoints WHERE size <= %(size)s AND size < coalesce(
        (SELECT min(size) FROM checkpoints WHERE at_ms >= %(at)s), %(size)s::bigint + 1
    )
"""
_CLOSING = """
    SELECT least(min(size), %(size)s) FROM checkpoints
    WHERE size > (SELECT coalesce(max(size), 0) FROM checkpoints WHERE at_ms < %(at)s)
"""


class BrokenLogError(ProblemError):
    """The stored log is not the one that this installation wrote."""

    status = 409

    def __init__(self, problem: str) -> None:
        super().__init__(
            "log_broken", f"The stored log was altered: {problem}. Run `fuseone verify`."
        )
        self.problem = problem


async def logged_size(connection: Connection) -> int:
    return int((await fetch(connection, "SELECT coalesce(max(size), 0) FROM checkpoints"))[0][0])


async def latest_checkpoint(connection: Connection) -> Checkpoint | None:
    """Its signature is not checked."""
    rows = await fetch(connection, "SELECT note FROM checkpoints ORDER BY size DESC LIMIT 1")
    try:
        return Checkpoint.parse(rows[0][0]) if rows else None
    except NoteError:
        raise BrokenLogError("the latest checkpoint is malformed") from None


async def entries(connection: Connection, start: int, stop: int) -> list[str]:
    rows = await fetch(connection, _ENTRIES, {"start": start, "stop": stop})
    if [row[0] for row in rows] != list(range(start, stop)):
        raise BrokenLogError(f"a leaf between positions {start} and {stop} is missing or doubled")
    return [
        _time_entry(at_ms) if run is None else head_entry(run, seq, seal.hex())
        for _, run, seq, seal, at_ms in rows
    ]


def _time_entry(at_ms: int) -> str:
    if not 0 <= at_ms <= _LAST_TIME_MS:
        raise BrokenLogError(f"a checkpoint's time is {at_ms}")
    return time_entry(to_time(at_ms))


async def frontier(connection: Connection, size: int) -> Frontier:
    return Frontier(size, await _hashes(connection, full_subtrees(0, size)))


async def inclusion_proof(connection: Connection, position: int, size: int) -> list[bytes]:
    return await _hashes(connection, inclusion_path(position, size))


async def consistency_proof(connection: Connection, old: int, size: int) -> list[bytes]:
    return await _hashes(connection, consistency_path(old, size))


async def _hashes(connection: Connection, spans: Sequence[Span]) -> list[bytes]:
    parts = [full_subtrees(*span) for span in spans]
    needed = {part for each in parts for part in each}
    wide = [(start, stop) for start, stop in needed if stop - start >= STORED_WIDTH]
    known = await _stored(connection, wide) if wide else {}
    narrow = needed.difference(wide)
    for block in {start // STORED_WIDTH for start, _ in narrow}:
        inside = [span for span in narrow if span[0] // STORED_WIDTH == block]
        first = min(start for start, _ in inside)
        leaves = await entries(connection, first, max(stop for _, stop in inside))
        known |= {span: _root(leaves[span[0] - first : span[1] - first]) for span in inside}
    return [join([known[part] for part in each]) for each in parts]


async def _stored(connection: Connection, spans: list[Span]) -> dict[Span, bytes]:
    starts, stops = map(list, zip(*spans, strict=True))
    rows = await fetch(connection, _SUBTREES, (starts, stops))
    known = {(start, stop): hashed for start, stop, hashed in rows}
    if not known.keys() >= set(spans):
        raise BrokenLogError("a hash of the stored tree is missing")
    return known


def _root(leaves: list[str]) -> bytes:
    tree = Frontier()
    tree.extend(map(str.encode, leaves))
    return tree.root


def grow(tree: Frontier, leaves: Sequence[str]) -> list[tuple[int, int, bytes]]:
    """Append leaves, and return the rows of `subtrees` that they fill."""
    rows, entries, done = [], list(map(str.encode, leaves)), 0
    for last in range((-tree.size - 1) % STORED_WIDTH, len(entries), STORED_WIDTH):
        tree.extend(entries[done:last])  # only the leaf after these fills a subtree that is stored
        for level, hashed in enumerate(tree.add(entries[last])):
            if 1 << level >= STORED_WIDTH:
                rows.append((tree.size - (1 << level), tree.size, hashed))
        done = last + 1
    tree.extend(entries[done:])
    return rows


async def head_over(
    connection: Connection, run: str, seq: int | None, size: int
) -> TupleRow | None:
    """Position, run, step and seal of the first head that covers a step, or of the run's last."""
    rows = await fetch(
        connection,
        "SELECT position, run_id, seq, seal FROM leaves"
        " WHERE run_id = %s AND seq >= %s AND position < %s ORDER BY seq * %s LIMIT 1",
        [run, seq or 0, size, 1 if seq else -1],
    )
    return rows[0] if rows else None


async def span_of(
    connection: Connection, start_ms: int | None, end_ms: int | None, size: int
) -> Span:
    """The least range that opens with a time before one moment and closes with one after another.

    It takes in every checkpoint between them, even where the clock went back.
    """
    first, stop = 0, size
    if start_ms is not None:
        [(first,)] = await fetch(connection, _OPENING, {"at": start_ms, "size": size})
    if end_ms is not None:
        [(stop,)] = await fetch(connection, _CLOSING, {"at": end_ms, "size": size})
    return first, stop
