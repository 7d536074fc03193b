"""The connection on which batches are committed.

It calls libpq directly, since psycopg's cursor costs about as much as a decision does.
"""

import asyncio
from typing import Self

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, Format
from psycopg.pq.abc import PGresult

from fuseone.store.append.batch import COMMIT
from fuseone.store.append.loader import settle
from fuseone.store.database import SILENCE_LIMIT_S, Connection, connect, cut_off_if_silent

_FORMATS = (Format.TEXT, Format.BINARY)


class Channel:
    """One statement at a time. After an error from the connection itself, it can only be closed."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._pq, self._socket = connection.pgconn, connection.fileno()
        self._loop = asyncio.get_running_loop()
        self._answer: asyncio.Future[list[PGresult]] = self._loop.create_future()
        self._answer.set_result([])
        self._results: list[PGresult] = []
        self._loop.add_reader(self._socket, self._receive)

    @classmethod
    async def open(cls, url: str) -> Self:
        connection = await connect(url)
        try:
            if connection.prepare_threshold is not None:
                with cut_off_if_silent(connection):
                    await connection.execute(b"PREPARE commit AS %b" % COMMIT)
        except psycopg.Error:
            await connection.close()
            raise
        return cls(connection)

    async def commit(self, batch: bytes, bulk: bytes) -> bytes | None:
        """What `COMMIT` selects. Whatever it wrote is durable on return."""
        if self.connection.prepare_threshold is None:
            self._pq.send_query_params(COMMIT, (batch, bulk), param_formats=_FORMATS)
        else:
            self._pq.send_query_prepared(b"commit", (batch, bulk), _FORMATS)
        [result] = await self._exchange()
        return result.get_value(0, 0)

    async def ping(self) -> None:
        self._pq.send_query(b"")
        await self._exchange()

    def abandon(self) -> None:
        """Fails the statement that is in flight, whatever state the socket is in."""
        self._fail(psycopg.OperationalError("the database did not answer"))

    def close(self) -> None:
        self._stop_watching()
        self._pq.finish()

    async def _exchange(self) -> list[PGresult]:
        self._answer, self._results = self._loop.create_future(), []
        if self._pq.flush():
            self._loop.add_writer(self._socket, self._send_more)
        silence = self._loop.call_later(SILENCE_LIMIT_S, self.abandon)
        try:
            results = await self._answer
        finally:
            silence.cancel()
        if self._pq.status != ConnStatus.OK:
            raise psycopg.OperationalError("the connection is lost")
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise error_from_result(result)
        return results

    def _send_more(self) -> None:
        try:
            if not self._pq.flush():
                self._loop.remove_writer(self._socket)
        except psycopg.Error as error:
            self._fail(error)

    def _receive(self) -> None:
        """The row comes before the commit, which may yet fail. Only the last word counts."""
        try:
            self._pq.consume_input()
            if self._pq.is_busy():  # uvloop reports a reset only once, and it may lie behind data
                self._pq.consume_input()
            while not self._pq.is_busy():
                if (result := self._pq.get_result()) is None:
                    settle(self._answer, self._results)
                    return
                self._results.append(result)
        except psycopg.Error as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self._stop_watching()
        settle(self._answer, error)

    def _stop_watching(self) -> None:
        """Only once: libpq closes a broken socket, and its number may then be another's."""
        if self._socket >= 0:
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            self._socket = -1

    @property
    def is_broken(self) -> bool:
        return self._socket < 0
