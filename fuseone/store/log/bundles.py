"""Writes bundles, as docs/auditing/export-format.md lays them out.

It hides nothing that it finds wrong and mends nothing: judging is the verifier's job.
"""

import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
from psycopg.rows import TupleRow

from fuseone.store.database import Connection, fetch
from fuseone.store.keys import Keys
from fuseone.store.log import tree
from fuseone.store.log.checked_steps import CheckedStep, walk_runs
from fuseone.store.log.walking import EVERY_RUN, SOME_RUNS, Items, pages, steps_query
from fuseone.store.pacing import pause
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.log import Span
from fuseone.verifier import lines
from fuseone.verifier.entries import head_entry
from fuseone.verifier.notes import Checkpoint, to_base64

Advance = Callable[[int], None]  # told how many more steps are done

_LEAVES_A_LINE = 1024
_CHUNK_BYTES = 2**18

_encode = msgspec.json.Encoder().encode
_policies_in = re.compile(rb'"(?:policy|tightened_by)":"([0-9a-f]{64})"').findall

_NAMED = """
    SELECT run_id FROM leaves WHERE position >= %(first)s AND position < %(stop)s
    UNION SELECT unnest(%(also)s::text[]) ORDER BY 1
"""
# Outside the range: each run's last head, and any head that its steps do not bear out.
_HEADS_TO_PROVE = """
    SELECT position, run_id, seq, seal FROM (
        SELECT *, max(seq) OVER (PARTITION BY run_id) AS last FROM leaves
        WHERE run_id = ANY(%(runs)s::text[]) AND position < %(size)s
    ) AS head
    WHERE (position < %(first)s OR position >= %(stop)s) AND (seq = last OR seal IS DISTINCT FROM (
        SELECT seal FROM steps WHERE steps.run_id = head.run_id AND steps.seq = head.seq
    ))
    ORDER BY position
"""


@dataclass(frozen=True)
class Selection:
    """Whole runs: those that a range of the log names, and some more."""

    span: Span = (0, 0)
    also: tuple[str, ...] = ()
    everything: bool = False  # every run in the database, even one that the log does not name

    async def runs(self, log: Connection) -> AsyncIterator[list[str]]:
        scope = {"first": self.span[0], "stop": self.span[1], "also": list(self.also)}
        async for page in pages(log, _NAMED, scope):
            yield [run for (run,) in page]

    async def steps(
        self, log: Connection, trail: Connection, with_content: bool
    ) -> AsyncIterator[list[TupleRow]]:
        if self.everything:
            async for page in pages(trail, steps_query(EVERY_RUN, with_content)):
                yield page
            return
        async for runs in self.runs(log):
            async for page in pages(trail, steps_query(SOME_RUNS, with_content), {"runs": runs}):
                yield page

    async def checked(self, log: Connection, trail: Connection) -> AsyncIterator[list[CheckedStep]]:
        if self.everything:
            async for page in walk_runs(trail, None):
                yield page
            return
        async for runs in self.runs(log):
            async for page in walk_runs(trail, runs):
                yield page

    async def count_steps(self, log: Connection) -> int:
        """For a progress bar."""
        query = "SELECT coalesce(sum(seq), 0) FROM runs WHERE %(all)s OR id = ANY(%(runs)s::text[])"
        if self.everything:
            return int((await fetch(log, query, {"all": True, "runs": []}))[0][0])
        total = 0
        async for runs in self.runs(log):
            total += (await fetch(log, query, {"all": False, "runs": runs}))[0][0]
        return total


class Writer:
    """`log` is in a transaction that sees the checkpoint's leaves."""

    def __init__(self, log: Connection, checkpoint: Checkpoint) -> None:
        self._log = log
        self._checkpoint = checkpoint
        self._steps = 0
        self._policies: set[bytes] = set()

    async def receipt(self, steps: Sequence[tuple[str, int]]) -> bytes:
        spans: dict[str, Span] = {}
        for run, seq in sorted(steps):
            spans[run] = spans.get(run, (seq,))[0], seq
        excerpts = [await self._excerpt(run, *span) for run, span in spans.items()]
        header = lines.Header(lines.FORMAT, "receipt", self._checkpoint.note)
        proofs, chains = (b"".join(part) for part in zip(*excerpts, strict=True))
        return _line(header) + proofs + chains + _line(lines.End(self._steps))

    async def export(
        self,
        header: lines.Header,
        selection: Selection,
        trail: Connection,
        keys: Keys,
        since: int | None,
        advance: Advance,
    ) -> AsyncIterator[bytes]:
        """`trail` sees exactly the steps under the checkpoint."""
        yield _line(header)
        async for chunk in self._tree(selection, since):
            yield chunk
        if (header.scope == "run" or header.agents) and header.export:
            yield b"".join(await self._excerpt(INSTALLATION, header.export, header.export))
        steps = selection.steps(self._log, trail, header.content)
        async for chunk in self._runs(steps, trail, keys if header.content else None, advance):
            yield chunk
        # A policy's files cannot be cut down to some agents and still give its digest.
        for digest in () if header.agents else sorted(each.decode() for each in self._policies):
            query = "SELECT sources FROM policies WHERE digest = %s"
            for (files,) in await fetch(trail, query, [digest]):
                yield _line(lines.Policy(digest, files))
        yield _line(lines.End(self._steps))

    async def _tree(self, selection: Selection, since: int | None) -> AsyncIterator[bytes]:
        log, size, (first, stop) = self._log, self._checkpoint.size, selection.span
        if stop:
            yield _line(lines.Range(first, _texts((await tree.frontier(log, first)).hashes)))
        for start in range(first, stop, _LEAVES_A_LINE):
            yield _line(
                lines.Leaves(await tree.entries(log, start, min(start + _LEAVES_A_LINE, stop)))
            )
        for old in sorted({stop, since or 0}):
            if 0 < old < size:
                yield _line(
                    lines.Consistency(old, _texts(await tree.consistency_proof(log, old, size)))
                )
        if (first, stop) != (0, size):
            scope = {"first": first, "stop": stop, "size": size}
            async for runs in selection.runs(log):
                for head in await fetch(log, _HEADS_TO_PROVE, {**scope, "runs": runs}):
                    yield await self._inclusion(*head)

    async def _inclusion(self, position: int, run: str, seq: int, seal: bytes) -> bytes:
        proof = await tree.inclusion_proof(self._log, position, self._checkpoint.size)
        return _line(lines.Inclusion(position, head_entry(run, seq, seal.hex()), _texts(proof)))

    async def _excerpt(self, run: str, first: int, last: int) -> tuple[bytes, bytes]:
        """The proof of the first head at or after `last`, and the steps from `first` to there."""
        head = await tree.head_over(self._log, run, last, self._checkpoint.size)
        if head is None:
            raise tree.BrokenLogError(f"no leaf covers step {last} of {run}")
        steps = await fetch(
            self._log,
            "SELECT seal, body FROM steps WHERE run_id = %s AND seq BETWEEN %s AND %s ORDER BY seq",
            [run, first, head[2]],
        )
        self._steps += len(steps)
        chain = [_line(lines.Run(run, first)), *(_step(seal, body) for seal, body in steps)]
        return await self._inclusion(*head), b"".join(chain)

    async def _runs(
        self,
        steps: AsyncIterator[list[TupleRow]],
        trail: Connection,
        keys: Keys | None,
        advance: Advance,
    ) -> AsyncIterator[bytes]:
        run, items, chunk = None, None, bytearray()
        async for page in steps:
            for step in page:
                if step[0] != run:
                    run, items = step[0], keys and Items(trail, keys, step[0], step[6])
                    key = items.key.digests.content_key.hex() if items and items.key else None
                    chunk += _line(lines.Run(run, content_key=key))
                chunk += _step(step[3], step[2])
                if items and step[4]:
                    async for ref, text in items.of(step):
                        for piece in _item(ref, text):
                            chunk += piece
                            if len(chunk) >= _CHUNK_BYTES:
                                yield await _taken(chunk)
                if len(chunk) >= _CHUNK_BYTES:
                    yield await _taken(chunk)
            self._policies.update(_policies_in(b"".join([step[2] for step in page])))
            self._steps += len(page)
            advance(len(page))
        yield bytes(chunk)


async def _taken(chunk: bytearray) -> bytes:
    await pause()
    full = bytes(chunk)
    chunk.clear()
    return full


def _line(line: lines.Line) -> bytes:
    return _encode(line) + b"\n"


def _step(seal: bytes, body: bytes) -> bytes:
    return b'{"type":"step","seal":"%b","body":%b}\n' % (seal.hex().encode(), body)


def _item(ref: str, stored: bytes | None) -> Iterator[bytes]:
    """Its line in pieces, since escaping a large item at once would hold up the Gate.

    An item that cannot be read is left out, and the verifier then names it as missing.
    """
    if stored is not None:
        text = stored.decode()
        yield _encode(lines.Item(ref, "")).removesuffix(b'"}')
        for start in range(0, len(text), _CHUNK_BYTES):
            yield _encode(text[start : start + _CHUNK_BYTES])[1:-1]
        yield b'"}\n'


def _texts(hashes: list[bytes]) -> list[str]:
    return [to_base64(one) for one in hashes]
