"""Readers get a bounded share of the worker and the database while the Gate is busy.

A reader is a request for a screen, a list, a search, an export or the feed. It takes a turn for
each query, and for each slice of long work. What it has cost sets when its principal's next turn
may begin. It waits only before a turn, never inside a change to the ledger.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable
from contextlib import asynccontextmanager
from copy import copy
from time import monotonic, thread_time
from types import coroutine
from typing import Any, Literal, TypeVar, get_args

from fuseone.gate.errors import UnavailableError
from fuseone.store.turnstile import Turnstile

T = TypeVar("T")

# Each lane has its own queue, so that what a person needs in order to step in waits for no report.
Lane = Literal["reports", "urgent", "feed"]

SHARE = 0.2  # of the time, for all readers together, when the Gate is fully loaded
FULL_LOAD_PER_S = 200  # requests to the Gate; below this, the share grows in proportion
IDLE_AFTER_S = 10
CREDIT_S = 0.25  # of time not used, so that an occasional page does not wait at all
LONGEST_WAIT_S = 20
MOST_READS = 256  # under way for one principal in one lane
SLICE_S = 0.002

_ARRIVAL_S = 0.0005  # reading and authenticating a request, before it is known whose it is
_SAMPLE_S = 0.1
_LOOP_DELAY_S = 0.02  # the most of a query's time that is put down to a busy event loop
_QUANTUM_S = 0.1
_PLACES = 2  # for turns in one lane, beside the Gate


class _Debt:
    """Time that has been used, and is paid for by waiting."""

    def __init__(self) -> None:
        self.paid_at = 0.0
        self.users = 0

    def add(self, wait_s: float) -> None:
        now = monotonic()
        self.paid_at = min(max(self.paid_at, now - CREDIT_S) + wait_s, now + LONGEST_WAIT_S)


class _Account(_Debt):
    """One principal's reads in one lane. It cannot fill the lane by itself."""

    def __init__(self, pacer: "Pacer") -> None:
        super().__init__()
        self.turnstile = Turnstile(lambda: 3 if pacer.is_idle() else 1)
        self.used_s = 0.0


class _Lane:
    """A turn is charged to its place as well as its account. So the number of principals does not
    change the share, and one principal's long query leaves the other place free of debt."""

    def __init__(self, pacer: "Pacer") -> None:
        self.turnstile = Turnstile(lambda: 4 if pacer.is_idle() else _PLACES)
        self.places = [_Debt() for _ in range(_PLACES)]
        self.accounts: dict[str, _Account] = {}
        self.rank = 0.0  # the highest that has had a turn, at which a newcomer starts


class Pacer:
    """One for each worker."""

    def __init__(self) -> None:
        self.gate_requests = 0  # counting them is all that a decision does for this
        self._lanes = {name: _Lane(self) for name in get_args(Lane)}
        self._sampled_at, self._counted, self._load = monotonic(), 0, 0.0
        self._busy_at = float("-inf")

    async def admit(self, lane: Lane, principal: str) -> None:
        """Makes the running task a reader, until the `metered` around it ends."""
        if (task := asyncio.current_task()) not in _readers:
            return
        idle, accounts = self.is_idle(), self._lanes[lane].accounts
        account = accounts.get(principal) or accounts.setdefault(principal, _Account(self))
        if account.users >= MOST_READS:
            raise UnavailableError("overloaded", "You have too many reads under way. Try again.")
        _readers[task] = reader = _Reader(self, self._lanes[lane], account)
        if not idle:
            await pause()
            reader.charge(_ARRIVAL_S)

    def load(self) -> float:
        """How busy the Gate is, from 0 to 1."""
        now = monotonic()
        if (span_s := now - self._sampled_at) >= _SAMPLE_S:
            count = self.gate_requests - self._counted
            self._sampled_at, self._counted = now, self.gate_requests
            self._load = min(count / span_s / FULL_LOAD_PER_S, 1)
            self._busy_at = now if count else self._busy_at
            self._forget_settled(now)
        return self._load

    def is_idle(self) -> bool:
        return not self.load() and monotonic() - self._busy_at > IDLE_AFTER_S

    def time_to_earn(self, cost_s: float) -> float:
        """For one lane. Those in use have equal shares."""
        load = self.load()
        return cost_s * load / SHARE * sum(bool(lane.accounts) for lane in self._lanes.values())

    async def pay(self, debt: _Debt) -> None:
        """Every wait ends when the Gate has nothing to do."""
        while (left_s := debt.paid_at - monotonic()) > 0 and self.load():
            await asyncio.sleep(min(max(left_s, 0.001), _SAMPLE_S))

    def _forget_settled(self, now: float) -> None:
        for lane in self._lanes.values():
            accounts = lane.accounts
            for principal in [name for name, each in accounts.items() if not each.users]:
                if accounts[principal].paid_at < now - CREDIT_S:
                    del accounts[principal]


class _Reader:
    """It keeps its rank for a quantum, so that pages are finished one by one, and long work lets
    them past. Among principals, the one who has used least goes first."""

    def __init__(self, pacer: Pacer, lane: _Lane, account: _Account) -> None:
        self.pacer, self.lane, self.account = pacer, lane, account
        self.place: _Debt | None = None  # that of its latest turn
        self.began: tuple[float, float] | None = (
            None  # of a turn: the time, and the loop's CPU time
        )
        self.queued_at, self._used_s = monotonic(), 0.0
        self._rank: float | None = None
        account.users += 1

    def rank(self) -> float:
        if self._rank is None:
            self._rank = self.account.used_s = max(self.account.used_s, self.lane.rank - _QUANTUM_S)
        return self._rank

    def charge(self, cost_s: float) -> None:
        self.account.used_s += cost_s
        self._used_s += min(cost_s, _QUANTUM_S / 2)  # a page with one long query keeps its rank
        if self._used_s > _QUANTUM_S:
            self.queued_at, self._used_s, self._rank = monotonic(), 0, None
        wait_s = self.pacer.time_to_earn(cost_s) * min(len(self.lane.accounts), _PLACES)
        for debt in filter(None, (self.account, self.place)):
            debt.add(wait_s)

    def end_turn(self) -> None:
        """A short query mostly waits for the event loop, and its reader should not pay for the
        decisions that were answered meanwhile. So only the time that the loop lost counts."""
        if self.began:
            took_s, cpu_s = monotonic() - self.began[0], thread_time() - self.began[1]
            self.began = None
            self.charge(took_s - min(cpu_s, _LOOP_DELAY_S))


# By task, since a context variable would leak into later requests on the same connection.
_readers: dict[object, _Reader | None] = {}


@coroutine
def _timed(work: Awaitable[T], task: object) -> Generator[Any, Any, T]:
    """Awaits the work, and charges its reader for each stretch in which it held the event loop."""
    steps = work.__await__()
    resume: Callable[[Any], Any] = steps.send
    given = None
    while True:
        began = thread_time()
        try:
            awaited = resume(given)
        except StopIteration as done:
            answer: T = done.value
            return answer
        finally:
            if reader := _readers[task]:
                reader.charge(thread_time() - began)
        try:
            resume, given = steps.send, (yield awaited)
        except BaseException as error:
            resume, given = steps.throw, error


async def metered(work: Awaitable[T], on_behalf_of: object = None) -> T:
    """Work that `Pacer.admit` may make a reader, or that is one if the task `on_behalf_of` is."""
    task, other = asyncio.current_task(), _readers.get(on_behalf_of)
    _readers[task] = reader = copy(other)
    if reader:
        reader.account.users += 1
    try:
        return await _timed(work, task)
    finally:
        if reader := _readers.pop(task):
            reader.account.users -= 1


@asynccontextmanager
async def turn(*, timed: bool = True) -> AsyncIterator[None]:
    """Waits until this reader may go on. Any other task goes on at once."""
    if not (reader := _readers.get(asyncio.current_task())):
        yield
        return
    pacer, lane, account = reader.pacer, reader.lane, reader.account
    if reader.began:  # a long turn, such as one on a cursor, is paced within
        reader.end_turn()
        await pacer.pay(account)
        reader.began = monotonic(), thread_time()
        yield
        return
    async with account.turnstile.passing(reader.queued_at):
        await pacer.pay(account)
        async with lane.turnstile.passing(rank := reader.rank()):
            lane.rank = max(lane.rank, rank)
            reader.place = place = min(lane.places, key=lambda each: (each.users, each.paid_at))
            place.users += 1
            try:
                await pacer.pay(place)
                reader.began = (monotonic(), thread_time()) if timed else None
                yield
            finally:
                place.users -= 1
                reader.end_turn()


async def pause() -> None:
    """Lets others have the event loop, between two slices of long work."""
    async with turn(timed=False):
        await asyncio.sleep(0)


async def in_slices(lazily: Iterable[T]) -> list[T]:
    """As `list`, for an iterator that takes long in all."""
    items, pause_at = [], monotonic() + SLICE_S
    for item in lazily:
        items.append(item)
        if monotonic() > pause_at:
            await pause()
            pause_at = monotonic() + SLICE_S
    return items
