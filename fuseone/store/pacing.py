"""Readers get a bounded share of the worker and the database while the Gate is busy.

A reader is a request for a screen, a list, a search, an export or the feed. It takes a turn for
each query, and for each slice of long work. What it has cost sets when its principal's next turn
may begin. It waits only before a turn, never inside a change to the ledger.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable
from contextlib import asynccontextmanager, nullcontext
from time import monotonic, thread_time
from types import coroutine
from typing import Any, Literal, TypeVar

from fuseone.gate.errors import UnavailableError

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
_LONG_TURN_S = 0.05
_PLACES = 2  # for turns in one lane, beside the Gate


class _Queue:
    def __init__(self, at_once: int, beside_the_gate: int) -> None:
        self.always = asyncio.Semaphore(at_once)
        self.beside_the_gate = asyncio.Semaphore(beside_the_gate)


class _Account(_Queue):
    """One principal's reads in one lane. It cannot fill the lane by itself."""

    def __init__(self) -> None:
        super().__init__(at_once=3, beside_the_gate=1)
        self.reads = 0
        self.ready_at = 0.0


class _Lane(_Queue):
    def __init__(self) -> None:
        super().__init__(at_once=4, beside_the_gate=_PLACES)
        self.accounts: dict[str, _Account] = {}


class Pacer:
    """One for each worker."""

    def __init__(self) -> None:
        self.gate_requests = 0  # counting them is all that a decision does for this
        self._lanes: dict[Lane, _Lane] = {}
        self._sampled_at, self._counted, self._load = monotonic(), 0, 0.0
        self._busy_at = float("-inf")

    async def admit(self, lane: Lane, principal: str) -> None:
        """Makes the running task a reader, until the `metered` around it ends."""
        if (task := asyncio.current_task()) not in _readers:
            return
        self.load()
        queue = self._lanes.get(lane) or self._lanes.setdefault(lane, _Lane())
        account = queue.accounts.get(principal) or queue.accounts.setdefault(principal, _Account())
        if account.reads >= MOST_READS:
            raise UnavailableError("overloaded", "You have too many reads under way. Try again.")
        _readers[task] = reader = _Reader(self, queue, account)
        reader.charge(_ARRIVAL_S)
        if not self.is_idle():
            await pause()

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
        """For one lane. Those in use have equal shares, and so have the principals within one."""
        if not (load := self.load()):
            return 0
        return cost_s * load / SHARE * sum(bool(lane.accounts) for lane in self._lanes.values())

    def next_look_s(self, until: float) -> float:
        """Zero once a wait is over. Every wait ends when the Gate has nothing to do."""
        left_s = until - monotonic()
        return min(max(left_s, 0.001), _SAMPLE_S) if left_s > 0 and self.load() else 0

    def _forget_settled(self, now: float) -> None:
        for lane in self._lanes.values():
            lane.accounts = {
                principal: account
                for principal, account in lane.accounts.items()
                if account.reads or account.ready_at > now - CREDIT_S
            }


class _Stopwatch:
    def __init__(self) -> None:
        self._began, self._cpu_s = monotonic(), thread_time()

    def cost_s(self) -> float:
        """A short query mostly waits for the event loop, and its reader should not pay for the
        decisions that were answered meanwhile. So only the time that the loop lost counts."""
        took_s = monotonic() - self._began
        return max(took_s - (thread_time() - self._cpu_s), took_s - _LONG_TURN_S)


class _Reader:
    def __init__(self, pacer: Pacer, lane: _Lane, account: _Account) -> None:
        self.pacer, self.lane, self.account = pacer, lane, account
        self.turn: _Stopwatch | None = None
        account.reads += 1

    def charge(self, cost_s: float) -> None:
        if wait_s := self.pacer.time_to_earn(cost_s) * len(self.lane.accounts):
            now = monotonic()
            ready_at = max(self.account.ready_at, now - CREDIT_S) + wait_s
            self.account.ready_at = min(ready_at, now + LONGEST_WAIT_S)

    async def wait(self) -> None:
        while wait_s := self.pacer.next_look_s(self.account.ready_at):
            await asyncio.sleep(wait_s)

    def end_turn(self) -> float:
        cost_s, self.turn = self.turn.cost_s() if self.turn else 0, None
        self.charge(cost_s)
        return cost_s

    def leave_place(self, cost_s: float) -> None:
        """After a long query its place stays taken too, or many principals in a row could each
        have one. The other place is left for those who ask for little."""
        wait_s = self.pacer.time_to_earn(cost_s) * min(len(self.lane.accounts), _PLACES) - cost_s
        free_at = monotonic() + min(wait_s, LONGEST_WAIT_S) * (cost_s > _LONG_TURN_S)

        def leave() -> None:
            if left_s := self.pacer.next_look_s(free_at):
                asyncio.get_running_loop().call_later(left_s, leave)
            else:
                self.lane.beside_the_gate.release()

        leave()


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
    _readers[task] = other and _Reader(other.pacer, other.lane, other.account)
    try:
        return await _timed(work, task)
    finally:
        if reader := _readers.pop(task):
            reader.account.reads -= 1


@asynccontextmanager
async def turn() -> AsyncIterator[None]:
    """Waits until this reader may go on. Any other task goes on at once."""
    if not (reader := _readers.get(asyncio.current_task())):
        yield
    elif reader.turn:  # a long turn, such as one on a cursor, is paced within
        reader.end_turn()
        await reader.wait()
        reader.turn = _Stopwatch()
        yield
    else:
        account, lane, busy = reader.account, reader.lane, not reader.pacer.is_idle()
        async with account.always, account.beside_the_gate if busy else nullcontext():
            if busy:
                await reader.wait()
                await lane.beside_the_gate.acquire()
            try:
                async with lane.always:
                    reader.turn = _Stopwatch()
                    yield
            finally:
                cost_s = reader.end_turn()
                if busy:
                    reader.leave_place(cost_s)


async def pause() -> None:
    """Lets others have the event loop, between two slices of long work."""
    async with turn():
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
