"""Reads long stretches of the trail from one snapshot, in bounded memory."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import LiteralString

from psycopg.rows import TupleRow

from fuseone.store.database import Connection, Parameters, connect, fetch
from fuseone.store.keys import Keys, KeysError, RunKey, decrypt
from fuseone.store.pacing import pause, turn

PAGE_ROWS = 500

Progress = Callable[[int, int], None]  # told how many are done, and how many there are

_cursor_numbers = count()

# Conditions on `run_id`, with the parameter `runs`.
EVERY_RUN: LiteralString = "true"
SOME_RUNS: LiteralString = "run_id = ANY(%(runs)s::text[])"


def steps_query(runs: LiteralString, with_content: bool) -> LiteralString:
    """Rows of run, seq, body and seal; with content also what `Items` takes."""
    if not with_content:
        return f"SELECT run_id, seq, body, seal FROM steps WHERE {runs} ORDER BY run_id, seq"
    # Large items are left for a query each, so that a page of steps stays small.
    return f"""
        SELECT run_id, seq, body, seal, fields, ciphertexts,
            CASE seq WHEN 1 THEN (SELECT key FROM runs WHERE id = run_id) END
        FROM steps, LATERAL (
            SELECT array_agg(field) AS fields,
                array_agg(CASE WHEN length(ciphertext) <= 16384 THEN ciphertext END) AS ciphertexts
            FROM contents WHERE contents.run_id = steps.run_id AND contents.seq = steps.seq
        ) AS items
        WHERE {runs} ORDER BY run_id, seq
    """


@asynccontextmanager
async def one_view(connection: Connection) -> AsyncIterator[None]:
    """A transaction that sees the database as it is at its first query."""
    async with connection.transaction():
        await connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # A snapshot holds back vacuum, so a reader that stalls must lose it.
        await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'")
        await connection.execute("SET LOCAL jit = off")
        yield


@asynccontextmanager
async def snapshot(url: str) -> AsyncIterator[Connection]:
    """One view on a connection of its own, for a reading too long to hold one of a pool's."""
    async with await connect(url) as connection, one_view(connection):
        yield connection


async def pages(
    connection: Connection, query: LiteralString, parameters: Parameters = ()
) -> AsyncIterator[list[TupleRow]]:
    """The connection must be in a transaction, whose end closes a cursor that was left early."""
    name = f"pages_{next(_cursor_numbers)}"
    declare = f"DECLARE {name} NO SCROLL CURSOR FOR {query}"
    await connection.execute(declare.encode(), parameters or None, prepare=False)
    more = f"FETCH {PAGE_ROWS} FROM {name}".encode()
    while True:
        async with turn():
            page = await (await connection.execute(more, binary=True, prepare=False)).fetchall()
        if not page:
            break
        yield page
    await connection.execute(f"CLOSE {name}".encode(), prepare=False)


class Items:
    """Decrypts the content of one run."""

    def __init__(self, connection: Connection, keys: Keys, run: str, wrapped: bytes | None) -> None:
        self._connection = connection
        self.key: RunKey | None = None
        with suppress(KeysError):
            self.key = keys.run_key(run, wrapped) if wrapped else None

    async def of(self, step: TupleRow) -> AsyncIterator[tuple[str, bytes | None]]:
        """The ref of each of a step's items, and its text, or None where it cannot be decrypted."""
        run, seq, _, _, fields, ciphertexts, _ = step
        for field, ciphertext in zip(fields, ciphertexts, strict=True):
            ref = f"{run}.{seq}.{field}"
            if ciphertext is None:
                yield ref, await self._large(ref, run, seq, field)
            else:
                yield ref, decrypt(self.key, ref, ciphertext)

    async def _large(self, ref: str, run: str, seq: int, field: str) -> bytes | None:
        """Each pass over it takes milliseconds, so others have the event loop in between."""
        query = "SELECT ciphertext FROM contents WHERE (run_id, seq, field) = (%s, %s, %s)"
        [(ciphertext,)] = await fetch(self._connection, query, [run, seq, field])
        await pause()
        text = decrypt(self.key, ref, ciphertext)
        await pause()
        return text
