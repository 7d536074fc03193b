"""Group commit: while one commit is in flight, the next batch gathers. There is no timer."""

import asyncio
from collections import deque
from time import monotonic

import psycopg

from fuseone.store.append.batch import pack
from fuseone.store.append.channel import Channel
from fuseone.store.append.loader import settle
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import OUTAGES, TRUSTED_FOR_S, outage

MAX_BATCH = 256
WHOLE_BATCH = 16  # up to this many are never held back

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
        self._channel: Channel | None = None
        self._used_at = 0.0
        self._last_size = 0

    def submit(self, work: UnitOfWork) -> asyncio.Future[bool]:
        """True once the commit is durable; False, with nothing written, if it was stale.

        It raises LockNotAvailable, with nothing written, if its batch met a row that is locked.
        """
        done = self._loop.create_future()
        self._queue.append((work, done))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_all())
        return done

    async def close(self) -> None:
        """Every request has been answered or given up by now, so nothing is waited for."""
        if self._writer:
            if self._channel:
                self._channel.abandon()
            await asyncio.wait([self._writer], timeout=1)
        self._disconnect()

    async def _write_all(self) -> None:
        while self._queue:
            batch = self._gather()
            self._last_size = len(batch)
            try:
                await self._write(await self._connected(), batch)
            except Exception as error:
                self._disconnect()
                # Those in the queue would only wait for the same failure in turn.
                failed, self._queue = [*batch, *self._queue], deque()
                for _, done in failed:
                    settle(done, outage(error) if isinstance(error, OUTAGES) else error)
        self._writer = None

    def _gather(self) -> list[_Waiting]:
        """Requests that read the same run go in different batches, so each sees the other.

        Of the requests that are going round, half are taken. Postgres then writes one half while
        this process decides the other, where they would otherwise wait for each other in turn.
        """
        most = min(max((len(self._queue) + self._last_size + 1) // 2, WHOLE_BATCH), MAX_BATCH)
        batch: list[_Waiting] = []
        later: list[_Waiting] = []
        runs: set[str] = set()
        while self._queue and len(batch) < most:
            waiting = self._queue.popleft()
            if runs.isdisjoint(waiting[0].drafts):
                runs.update(waiting[0].drafts)
                batch.append(waiting)
            else:
                later.append(waiting)
        self._queue.extendleft(reversed(later))
        return batch

    async def _write(self, channel: Channel, batch: list[_Waiting]) -> None:
        while batch:
            try:
                answer = await channel.commit(*pack([work for work, _ in batch]))
            except psycopg.errors.LockNotAvailable as error:
                for _, done in batch:
                    settle(done, error)
                return
            except (*RACES, *_BAD_ROWS) as error:
                await self._isolate(channel, batch, error)
                return
            self._used_at = monotonic()
            stale = set(map(int, answer.strip(b"{}").split(b","))) if answer else ()
            for position, (_, done) in enumerate(batch):
                if not stale or position in stale:
                    settle(done, not stale)
            batch = [each for n, each in enumerate(batch) if n not in stale] if stale else []

    async def _isolate(self, channel: Channel, batch: list[_Waiting], error: Exception) -> None:
        """One request's bad row must not fail its neighbours."""
        if len(batch) == 1:
            settle(batch[0][1], False if isinstance(error, RACES) else error)
        else:
            await self._write(channel, batch[: len(batch) // 2])
            await self._write(channel, batch[len(batch) // 2 :])

    async def _connected(self) -> Channel:
        """A write is never sent twice, so a connection that has lain idle is tried first."""
        channel = self._channel
        if channel and (channel.is_broken or monotonic() - self._used_at > TRUSTED_FOR_S):
            try:
                await channel.ping()
            except OUTAGES:
                self._disconnect()
        if self._channel is None:
            self._channel = await Channel.open(self._url)
        return self._channel

    def _disconnect(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()
