"""Connections to Postgres. An outage becomes one error, and mends by itself."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from time import monotonic
from typing import Any, LiteralString, Protocol

import msgspec
import psycopg
from psycopg.rows import TupleRow
from psycopg.types.json import set_json_loads
from psycopg_pool import AsyncConnectionPool

from fuseone.gate.errors import UnavailableError
from fuseone.store.pacing import turn

Connection = psycopg.AsyncConnection[TupleRow]
Parameters = Sequence[Any] | dict[str, Any]

SILENCE_LIMIT_S = 15
TRUSTED_FOR_S = 0.5

_OPTIONS: dict[str, Any] = {
    "autocommit": True,
    "connect_timeout": 3,
    "client_encoding": "UTF8",
    "application_name": "fuseone",
    "keepalives_idle": 10,
    "tcp_user_timeout": SILENCE_LIMIT_S * 1000,
}

# A database that answers, but takes no writes: the error, its code, and what it says.
_REFUSING: dict[type[Exception], tuple[str, str]] = {
    psycopg.errors.DiskFull: ("database_full", "The database's disk is full."),
    psycopg.errors.ReadOnlySqlTransaction: (
        "database_read_only",
        "The database is read-only, or is a standby.",
    ),
    psycopg.errors.InsufficientPrivilege: (
        "database_denied",
        "The service's database role lacks a right that `fuseone migrate --grant` gives.",
    ),
}
REFUSALS = frozenset(code for code, _ in _REFUSING.values())
OUTAGES: tuple[type[Exception], ...] = (
    psycopg.OperationalError,
    psycopg.InterfaceError,
    psycopg.errors.InternalError_,  # which a file system's rarer errors become
    *_REFUSING,
)


class Source(Protocol):
    """Where a query runs: a `Database`, or a `UnitOfWork` and so in its transaction, if any."""

    async def fetch(self, query: LiteralString, parameters: Parameters = ()) -> list[TupleRow]: ...


def outage(cause: Exception | None = None) -> UnavailableError:
    silent = ("database_unavailable", "The database did not answer.")
    code, detail = _REFUSING.get(type(cause), silent) if cause else silent
    return UnavailableError(code, f"{detail} Send the same request again.")


async def connect(url: str) -> Connection:
    connection = await psycopg.AsyncConnection.connect(url, **_OPTIONS)
    await _configure(connection)
    return connection


async def _configure(connection: Connection) -> None:
    """Clients of a pooler share sessions, so a prepared statement's name could be another's,
    and a setting would be left for others. A pooler gives itself away by the process id that it
    makes up.

    Compiling a query with JIT takes longer than any of ours gains by it, and a parallel one would
    take more than a reader's share of the server.
    """
    set_json_loads(msgspec.json.decode, connection)
    with cut_off_if_silent(connection):
        if await fetch(connection, "SELECT pg_backend_pid()") != [(connection.info.backend_pid,)]:
            connection.prepare_threshold = None
        else:
            await connection.execute("SET jit = off; SET max_parallel_workers_per_gather = 0")


@contextmanager
def cut_off_if_silent(connection: Connection, limit_s: float = 0) -> Iterator[None]:
    """A server that hangs ignores a cancel request too, so the socket is shut instead."""
    timer = asyncio.get_running_loop().call_later(limit_s or SILENCE_LIMIT_S, cut_off, connection)
    try:
        yield
    finally:
        timer.cancel()


def cut_off(connection: Connection) -> None:
    with (
        suppress(OSError, psycopg.Error),
        socket.socket(fileno=socket.dup(connection.fileno())) as s,
    ):
        s.shutdown(socket.SHUT_RDWR)


async def ping(connection: Connection) -> None:
    with cut_off_if_silent(connection):
        await connection.execute("")


class Database:
    """A pool of autocommit connections. A reader needs a turn for one of a `paced` pool."""

    def __init__(self, url: str, size: int, *, paced: bool = False) -> None:
        self.url = url
        self._turn = turn if paced else nullcontext
        self._answered_at = 0.0
        self._pool: AsyncConnectionPool[Connection] = AsyncConnectionPool(
            url,
            kwargs=_OPTIONS,
            min_size=0,
            max_size=size,
            timeout=3,
            reconnect_timeout=1,  # gives up at once, so that the next request tries afresh
            configure=_configure,
            check=self._check_all_if_broken,
            open=False,
        )

    async def _check_all_if_broken(self, connection: Connection) -> None:
        """While queries succeed the server is there, and a check would double their cost."""
        if monotonic() - self._answered_at < TRUSTED_FOR_S:
            return
        try:
            await ping(connection)
        except OUTAGES:
            await self._pool.drain()  # its fellows broke with it, and each would cost a pause
            raise

    async def open(self) -> None:
        await self._pool.open()

    async def close(self) -> None:
        await self._pool.close(timeout=1)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        try:
            async with self._turn(), self._pool.connection() as connection:
                yield connection
            self._answered_at = monotonic()
        except OUTAGES as error:
            self._answered_at = 0
            if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                await self._pool.drain()  # a new session may reach the primary, or may write
            raise outage(error) from error

    async def fetch(self, query: LiteralString, parameters: Parameters = ()) -> list[TupleRow]:
        """One short statement, committed by itself."""
        async with self.connection() as connection:
            with cut_off_if_silent(connection):
                return await fetch(connection, query, parameters)


async def fetch(
    connection: Connection, query: LiteralString, parameters: Parameters = ()
) -> list[TupleRow]:
    cursor = await connection.execute(query, parameters or None, binary=True)
    return await cursor.fetchall() if cursor.rownumber is not None else []
