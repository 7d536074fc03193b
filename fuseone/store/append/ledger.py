"""Reading and changing runs, at any concurrency and on any number of processes.

An operation works on drafts, from the cache where it can. All that it writes depends on one check
in Postgres that all that it read still holds. If not, nothing is written and it runs again.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import islice
from time import monotonic
from typing import Generic, TypeVar

from fuseone.gate.errors import ProblemError, UnavailableError
from fuseone.gate.state import NotLoadedError
from fuseone.store import mirrors
from fuseone.store.append.appender import RACES, Appender
from fuseone.store.append.batch import append
from fuseone.store.append.unit_of_work import EpochMovedError, LedgerReader, RunSnapshot, UnitOfWork
from fuseone.store.database import Connection, Database, cut_off_if_silent, fetch
from fuseone.store.keys import Keys

T = TypeVar("T")
Operation = Callable[[UnitOfWork], Awaitable[T]]

CACHED_RUNS = 4096
CACHED_FACTS = 16  # of each run
LARGE_BYTES = 256 * 1024  # content past this is committed apart, so that it holds up no batch
OPTIMISTIC_TRIES = 2
PATIENCE_S = 10


class _AgainError(Exception):
    """The attempt must be repeated on fresh data. Raising it rolls a transaction back."""


class _Request(Generic[T]):
    __slots__ = ("actor", "conflicts", "operation", "wanted")

    def __init__(self, actor: str, operation: Operation[T], trust_cache: bool) -> None:
        self.actor = actor
        self.operation = operation
        self.wanted: dict[str, set[str]] | None = None if trust_cache else {}
        self.conflicts = 0


class Ledger(LedgerReader):
    def __init__(self, database: Database, keys: Keys) -> None:
        super().__init__(database, keys)
        self.appender = Appender(database.url)
        self._loop = asyncio.get_running_loop()
        self._turns: dict[str, asyncio.Future[None]] = {}

    async def refresh(self) -> None:
        """Catches up with the installation's chain: its policy, halts and tokens."""
        rows = await self.database.fetch(
            "SELECT state FROM runs WHERE id = '$installation' AND seal <> %s",
            [self.installation.seal],
        )
        if rows:
            state = mirrors.decode_state(rows[0][0])
            self.latest = await self.policies.get(state.policy)
            self.installation = state
            self.cache.clear()  # an erasure moves that chain, and its keys must not linger here
            self.contents.clear()

    async def change(self, run: str, actor: str, operation: Operation[T]) -> T:
        """Runs the operation until its steps commit. They are durable on return.

        It may run more than once, so it must do nothing but through its `UnitOfWork`. Operations on
        one run, or one family, take turns here, since all but one of them would be refused.
        """
        line = self._family_of(run)
        before, mine = self._turns.get(line), self._loop.create_future()
        self._turns[line] = mine
        try:
            give_up_at = monotonic() + PATIENCE_S
            if before:
                await asyncio.shield(before)
            return await self._persist(_Request(actor, operation, True), give_up_at, False)
        finally:
            mine.set_result(None)
            if self._turns.get(line) is mine:
                del self._turns[line]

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
                    return await self._attempt_locked(request)
                return await self._attempt(request, None)
            except _AgainError:
                continue
            except EpochMovedError:
                await self.refresh()
        raise UnavailableError("overloaded", "The run is too busy. Send the same request again.")

    async def _attempt_locked(self, request: _Request[T]) -> T:
        async with self.database.connection() as connection:
            try:
                with cut_off_if_silent(connection):
                    async with connection.transaction():
                        await _lock(connection, list(request.wanted or ()))
                        return await self._attempt(request, connection)
            except RACES:
                raise _AgainError from None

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
        elif not await self._append(work):
            request.conflicts += 1
            # With no run to load, the next attempt would not see the epoch.
            if not any(draft.base.seq for draft in work.drafts.values()):
                await self.refresh()
            raise self._again(request, work)
        if request.actor:
            self._remember(work, request.conflicts > 0)
        return answer

    def _append(self, work: UnitOfWork) -> Awaitable[bool]:
        if work.connection or work.content_bytes > LARGE_BYTES:
            return self._append_alone(work)
        return self.appender.submit(work)

    async def _append_alone(self, work: UnitOfWork) -> bool:
        if work.connection:
            return not await append(work.connection.cursor(), [work])
        async with self.database.connection() as connection:
            try:
                with cut_off_if_silent(connection):
                    return not await append(connection.cursor(), [work])
            except RACES:
                return False

    def _again(self, request: _Request[T], work: UnitOfWork) -> _AgainError:
        request.wanted = request.wanted or {}
        for id, draft in work.drafts.items():
            request.wanted.setdefault(id, set()).update(draft.facts.asked)
        return _AgainError()

    def _remember(self, work: UnitOfWork, contested: bool) -> None:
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
            shared = contested or (before is not None and before.shared)
            self.cache[id] = RunSnapshot(draft.state, work.key_of(id), facts, shared)
        while len(self.cache) > CACHED_RUNS:
            self.cache.popitem(last=False)


async def _lock(connection: Connection, runs: list[str]) -> None:
    # A process that stops while it holds these locks must not hold them for ever.
    await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '10s'")
    await fetch(
        connection, "SELECT FROM runs WHERE id = ANY(%s) ORDER BY id FOR NO KEY UPDATE", [runs]
    )
