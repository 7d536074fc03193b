"""Reading and changing runs, at any concurrency and on any number of processes.

An operation works on drafts, from the cache where it can. All that it writes depends on one check
in Postgres that all that it read still holds. If not, nothing is written and it runs again.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from itertools import islice
from time import monotonic
from typing import Generic, TypeVar

from psycopg.errors import LockNotAvailable

from fuseone.gate.errors import ProblemError, UnavailableError
from fuseone.gate.state import NotLoadedError
from fuseone.store import mirrors
from fuseone.store.append.appender import RACES, Appender
from fuseone.store.append.batch import commit_alone
from fuseone.store.append.loader import Loader
from fuseone.store.append.unit_of_work import (
    BlockedError,
    EpochMovedError,
    LedgerReader,
    RunSnapshot,
    UnitOfWork,
)
from fuseone.store.database import Connection, Database, cut_off_if_silent, fetch
from fuseone.store.keys import Keys
from fuseone.trail.acts import INSTALLATION

T = TypeVar("T")
Operation = Callable[[UnitOfWork], Awaitable[T]]

CACHED_RUNS = 4096
CACHED_FACTS = 16  # of each run
LARGE_BYTES = 256 * 1024  # content past this is committed apart, so that it holds up no batch
OPTIMISTIC_TRIES = 2
PATIENCE_S = 10
PAUSE_S = 0.2  # between tries for a lock that another session holds
MAX_IN_LINE = 500  # requests that wait for one run or family
READS_WHILE_SHARED = 16  # changes that read a run first, after another process has written to it

_INSTALLATION = """
    SELECT state, epoch.seq,
        EXISTS (SELECT FROM notable WHERE run_id = id AND seq > %s AND kind ^@ 'erasure_')
    FROM runs, epoch WHERE id = '$installation' AND (seal <> %s OR epoch.seq <> %s)
"""


class _AgainError(Exception):
    """The attempt must be repeated on fresh data. Raising it rolls a transaction back."""


class _Request(Generic[T]):
    __slots__ = ("actor", "conflicts", "is_blocked", "operation", "wanted")

    def __init__(self, actor: str, operation: Operation[T], trust_cache: bool) -> None:
        self.actor = actor
        self.operation = operation
        self.wanted: dict[str, set[str]] | None = None if trust_cache else {}
        self.conflicts = 0
        self.is_blocked = False  # it has waited in vain for a lock


def _too_busy() -> UnavailableError:
    return UnavailableError(
        "overloaded", "The run is too busy, or its rows are locked. Send the same request again."
    )


class Ledger(LedgerReader):
    def __init__(self, database: Database, keys: Keys) -> None:
        super().__init__(database, keys)
        self.appender = Appender(database.url)
        self._loop = asyncio.get_running_loop()
        self._refresher = Loader[None, None](self._read_installation)
        # Requests that wait for locks may hold only some of the pool's connections.
        self._on_installation = asyncio.Lock()
        self._on_runs = asyncio.Semaphore(3)
        self._blocked = asyncio.Semaphore(2)
        self.lock_patience_s: float = PATIENCE_S  # for a lock that another session holds

    def refresh(self) -> Awaitable[None]:
        """Catches up with the installation's chain: its policy, halts and tokens."""
        return self._refresher.submit(None)

    async def _read_installation(self, _: object) -> None:
        known = [self.installation.seq, self.installation.seal, self.epoch]
        for stored, epoch, has_erased in await self.database.fetch(_INSTALLATION, known):
            state = mirrors.decode_state(stored)
            self.latest = await self.policies.get(state.policy)
            self.installation, self.epoch = state, epoch
            if has_erased:  # neither keys nor content may linger here
                self.cache.clear()
                self.contents.clear()

    async def change(self, run: str, actor: str, operation: Operation[T]) -> T:
        """Runs the operation until its steps commit. They are durable on return.

        It may run more than once, so it must do nothing but through its `UnitOfWork`. Operations on
        one run, or one family, take turns here, since all but one of them would be refused.
        """
        family, give_up_at = self._family_of(run), monotonic() + PATIENCE_S
        if family in self.lines:
            await self._wait_in_line(family)
        else:
            self.lines[family] = deque()
        try:
            return await self._persist(_Request(actor, operation, True), give_up_at, False)
        finally:
            self._call_next(family)

    async def _wait_in_line(self, family: str) -> None:
        if len(self.lines[family]) >= MAX_IN_LINE:
            raise _too_busy()
        turn = self._loop.create_future()
        self.lines[family].append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._call_next(family)
            raise

    def _call_next(self, family: str) -> None:
        line = self.lines[family]
        while line:
            if not (turn := line.popleft()).cancelled():
                turn.set_result(None)
                return
        del self.lines[family]

    async def read(self, operation: Operation[T]) -> T:
        """Runs an operation that seals nothing, on what the database holds now."""
        return await self._persist(_Request("", operation, False), monotonic() + PATIENCE_S, False)

    async def transact(self, runs: list[str], actor: str, operation: Operation[T]) -> T:
        """As `change`, with the runs locked, and `work.fetch` in the steps' transaction."""
        request = _Request(actor, operation, False)
        request.wanted = {run: set() for run in runs}
        return await self._persist(request, monotonic() + PATIENCE_S, True)

    def _family_of(self, run: str) -> str:
        while (known := self.cache.get(run)) and known.state.parent:
            run = known.state.parent
        return run

    async def _persist(self, request: _Request[T], give_up_at: float, locking: bool) -> T:
        while monotonic() < give_up_at:
            try:
                # A process that keeps losing the race for a run takes its lock instead.
                if locking or request.conflicts >= OPTIMISTIC_TRIES:
                    return await self._attempt_locked(request, give_up_at)
                return await self._attempt(request, None)
            except _AgainError:
                continue
            except EpochMovedError:
                request.conflicts = 0
                await self.refresh()
            except BlockedError:
                request.is_blocked = True
                request.wanted = request.wanted or {}  # the cache may hold a run that is gone
                give_up_at = min(give_up_at, monotonic() + self.lock_patience_s)
                await asyncio.sleep(PAUSE_S)
        raise _too_busy()

    async def _attempt_locked(self, request: _Request[T], give_up_at: float) -> T:
        runs = list(request.wanted or ())
        async with (
            self._blocked if request.is_blocked else nullcontext(),
            self._on_installation if INSTALLATION in runs else self._on_runs,
        ):
            if monotonic() > give_up_at:
                raise _AgainError
            async with self.database.connection() as connection:
                try:
                    with cut_off_if_silent(connection):
                        async with connection.transaction():
                            await _lock(connection, runs)
                            return await self._attempt(request, connection)
                except RACES:
                    raise _AgainError from None
                except LockNotAvailable:
                    raise BlockedError from None

    async def _attempt(self, request: _Request[T], connection: Connection | None) -> T:
        work = UnitOfWork(self, request.actor, request.wanted, connection)
        try:
            answer = await request.operation(work)
        except (ProblemError, NotLoadedError) as error:
            if work.is_certain or isinstance(error, UnavailableError):
                raise
            raise self._again(request, work) from None
        if not work.seals_anything:
            if not work.is_certain:
                raise self._again(request, work)
        elif not await self._append(request, work):
            request.conflicts += 1
            # With no run to load, the next attempt would not see the epoch.
            if not any(draft.base.seq for draft in work.drafts.values()):
                await self.refresh()
            raise self._again(request, work)
        if request.actor:
            self._remember(work)
        return answer

    async def _append(self, request: _Request[T], work: UnitOfWork) -> bool:
        if work.connection:
            return await commit_alone(work.connection, work)
        if work.content_bytes > LARGE_BYTES:
            async with self.database.connection() as connection:
                with suppress(LockNotAvailable, *RACES), cut_off_if_silent(connection):
                    return await commit_alone(connection, work)
            return False
        try:
            return await self.appender.submit(work)
        except LockNotAvailable:
            request.conflicts = OPTIMISTIC_TRIES  # alone, it will wait only if the lock is its own
            return False

    def _again(self, request: _Request[T], work: UnitOfWork) -> _AgainError:
        request.wanted = request.wanted or {}
        for id, draft in work.drafts.items():
            request.wanted.setdefault(id, set()).update(draft.facts.asked)
        return _AgainError()

    def _remember(self, work: UnitOfWork) -> None:
        for id, draft in work.drafts.items():
            if draft.state.erased or not draft.state.seq:
                self.cache.pop(id, None)
                continue
            for ref, content in draft.facts.contents.items():
                if content and not work.connection:  # a transaction may yet be rolled back
                    self.contents.put((ref, draft.state.erasures), content)
            facts = draft.facts.known | draft.facts.changed
            if len(facts) > CACHED_FACTS:
                facts = dict(islice(facts.items(), len(facts) - CACHED_FACTS // 2, None))
            before = self.cache.pop(id, None)  # so that it goes to the end
            shared = before.shared and before.shared - 1 if before else 0
            if before and before.state.seq != draft.base.seq:
                shared = READS_WHILE_SHARED
            self.cache[id] = RunSnapshot(draft.state, work.key_of(id), facts, shared)
        while len(self.cache) > CACHED_RUNS:
            self.cache.popitem(last=False)


async def _lock(connection: Connection, runs: list[str]) -> None:
    # A process that stops while it holds these locks must not hold them for ever.
    await connection.execute(
        "SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '100ms'"
    )
    await fetch(
        connection, "SELECT FROM runs WHERE id = ANY(%s) ORDER BY id FOR NO KEY UPDATE", [runs]
    )
