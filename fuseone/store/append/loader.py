"""Reading runs that are not in the cache. Reads gather as commits do, and share one query."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Generic, TypeVar

from msgspec import Struct

from fuseone.store.database import Connection, Database, fetch

T = TypeVar("T")
W = TypeVar("W")
Wanted = Mapping[str, Collection[str]]  # run -> the keys of the facts to load with it

_LOAD = """
    SELECT (SELECT seq FROM epoch), run, NULL, state, key
    FROM unnest(string_to_array(%s, ' ')) AS run,
        LATERAL (SELECT state, key FROM runs WHERE id = run OFFSET 0) AS found
    UNION ALL
    SELECT NULL, run, wanted, value, NULL
    FROM unnest(string_to_array(%s, ' '), string_to_array(%s, ' ')) AS fact (run, wanted),
        LATERAL (SELECT value FROM facts WHERE run_id = run AND key = wanted OFFSET 0) AS found
"""


class Rows(Struct):
    """From one snapshot, so that a run's facts are those of its head."""

    runs: dict[str, tuple[bytes, bytes | None]]  # state and wrapped key
    facts: dict[tuple[str, str], bytes]
    epoch: int | None = None  # known only if a run was found


async def load(connection: Connection | Database, requests: list[Wanted]) -> Rows:
    runs = {run for wanted in requests for run in wanted}
    # No stored key holds a space, so one that does is simply not found.
    facts = {
        (run, key)
        for each in requests
        for run, keys in each.items()
        for key in keys
        if " " not in key
    }
    lists = [
        " ".join(runs),
        " ".join([run for run, _ in facts]),
        " ".join([key for _, key in facts]),
    ]
    if isinstance(connection, Database):
        found = await connection.fetch(_LOAD, lists)
    else:
        found = await fetch(connection, _LOAD, lists)
    rows = Rows({}, {})
    for epoch, run, key, value, wrapped in found:
        if key is None:
            rows.runs[run], rows.epoch = (value, wrapped), epoch
        else:
            rows.facts[run, key] = value
    return rows


class Loader(Generic[W, T]):
    """Answers all the requests that are waiting with one call of `read`."""

    def __init__(self, read: Callable[[list[W]], Awaitable[T]]) -> None:
        self._read = read
        self._waiting: list[tuple[W, asyncio.Future[T]]] = []
        self._reader: asyncio.Task[None] | None = None

    def submit(self, wanted: W) -> asyncio.Future[T]:
        """The query starts after this call, so it sees whatever was committed before."""
        done = asyncio.get_running_loop().create_future()
        self._waiting.append((wanted, done))
        self._reader = self._reader or asyncio.create_task(self._read_all())
        return done

    async def _read_all(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            outcome: T | Exception
            try:
                outcome = await self._read([wanted for wanted, _ in batch])
            except Exception as error:
                outcome, batch, self._waiting = error, batch + self._waiting, []
            for _, done in batch:
                settle(done, outcome)
        self._reader = None


def settle(done: asyncio.Future[T], outcome: T | Exception) -> None:
    """Does nothing where the request has been given up."""
    if done.done():
        return
    if isinstance(outcome, Exception):
        done.set_exception(outcome)
    else:
        done.set_result(outcome)
