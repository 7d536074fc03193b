"""Group commit: while one commit is in flight, the next batch gathers. There is no timer."""

import asyncio
from collections import deque
from time import monotonic

import psycopg

from fuseone.store.append.batch import append
from fuseone.store.append.loader import settle
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import (
    OUTAGES,
    TRUSTED_FOR_S,
    Cursor,
    connect,
    cut_off,
    cut_off_if_silent,
    outage,
    ping,
)

MAX_BATCH = 256

# Another process got there first, and nothing of this statement was written.
RACES = (
    psycopg.errors.UniqueViolation,
    psycopg.errors.ForeignKeyViolation,
    psycopg.errors.DeadlockDetected,
)
_BAD_ROWS = (psycopg.DataError, psycopg.IntegrityError, ValueError, OverflowError)

_Waiting = tuple[UnitOfWork, asyncio.Future[bool]]


class Appender:
    def __init__(self, url: str) -> None:
        self._url = url
        self._loop = asyncio.get_running_loop()
        self._queue: deque[_Waiting] = deque()
        self._writer: asyncio.Task[None] | None = None
        self._cursor: Cursor | None = None  # kept, since it remembers how to send a batch
        self._used_at = 0.0

    def submit(self, work: UnitOfWork) -> asyncio.Future[bool]:
        """True once the commit is durable; False, with nothing written, if it was stale."""
        done = self._loop.create_future()
        self._queue.append((work, done))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_all())
        return done

    async def close(self) -> None:
        """Every request has been answered or given up by now, so nothing is waited for."""
        if self._writer:
            if self._cursor:
                cut_off(self._cursor.connection)
            await asyncio.wait([self._writer], timeout=1)
        await self._disconnect()

    async def _write_all(self) -> None:
        while self._queue:
            batch = self._gather()
            try:
                await self._write(await self._connected(), batch)
            except Exception as error:
                await self._disconnect()
                # Those in the queue would only wait for the same failure in turn.
                failed, self._queue = [*batch, *self._queue], deque()
                for _, done in failed:
                    settle(done, outage() if isinstance(error, OUTAGES) else error)
        self._writer = None

    def _gather(self) -> list[_Waiting]:
        """Requests that read the same run go in different batches, so each sees the other."""
        batch: list[_Waiting] = []
        later: list[_Waiting] = []
        runs: set[str] = set()
        while self._queue and len(batch) < MAX_BATCH:
            waiting = self._queue.popleft()
            if runs.isdisjoint(waiting[0].drafts):
                runs.update(waiting[0].drafts)
                batch.append(waiting)
            else:
                later.append(waiting)
        self._queue.extendleft(reversed(later))
        return batch

    async def _write(self, cursor: Cursor, batch: list[_Waiting]) -> None:
        while batch:
            try:
                with cut_off_if_silent(cursor.connection):
                    stale = await append(cursor, [work for work, _ in batch])
            except (*RACES, *_BAD_ROWS) as error:
                await self._isolate(cursor, batch, error)
                return
            self._used_at = monotonic()
            for position, (_, done) in enumerate(batch):
                if not stale or position in stale:
                    settle(done, not stale)
            batch = [each for n, each in enumerate(batch) if n not in stale] if stale else []

    async def _isolate(self, cursor: Cursor, batch: list[_Waiting], error: Exception) -> None:
        """One request's bad row must not fail its neighbours."""
        if len(batch) == 1:
            settle(batch[0][1], False if isinstance(error, RACES) else error)
        else:
            await self._write(cursor, batch[: len(batch) // 2])
            await self._write(cursor, batch[len(batch) // 2 :])

    async def _connected(self) -> Cursor:
        """A write is never sent twice, so a connection that has lain idle is tried first."""
        if self._cursor and monotonic() - self._used_at > TRUSTED_FOR_S:
            try:
                await ping(self._cursor.connection)
            except OUTAGES:
                await self._disconnect()
        if self._cursor is None:
            self._cursor = (await connect(self._url)).cursor()
        return self._cursor

    async def _disconnect(self) -> None:
        cursor, self._cursor = self._cursor, None
        if cursor:
            await cursor.connection.close()
