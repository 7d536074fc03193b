"""A request that is too heavy for the event loop is answered whole by a helper process.

A helper has a service of its own, and is to the database just one more replica.
"""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import cache
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from litestar import Response
from msgspec import Raw, Struct, json

from fuseone.api.bodies import read_body
from fuseone.api.route import Route
from fuseone.service.callers import Caller
from fuseone.service.core import Service, open_service
from fuseone.service.process.meter import Meter
from fuseone.service.process.subprocesses import Subprocess, in_turn
from fuseone.service.settings import Settings
from fuseone.trail.effort import UNLIMITED, TooHeavyError, allowance_us

S = TypeVar("S", bound=Struct)

ON_THE_LOOP_US = 4000
WORST_BYTES_PER_US = 10  # of a body that has not been looked at
LOCK_PATIENCE_S = 1  # a request that waits for a lock keeps others out of its place


class _Helper:
    def __init__(self, allowance_us: int, at_once: int) -> None:
        self.allowance_us = allowance_us
        self.process = Subprocess(timeout_s=60, at_once=at_once)
        self._share = at_once * 2 // 3
        self._slots = WeakValueDictionary[str, asyncio.Semaphore]()

    def slots_of(self, who: Caller) -> asyncio.Semaphore:
        """No principal can fill the helper, or its queue, by itself."""
        return self._slots.setdefault(who.id, asyncio.Semaphore(self._share))


# Two, so that work of milliseconds does not wait behind work of seconds.
_QUICK, _SLOW = _Helper(100_000, at_once=24), _Helper(UNLIMITED, at_once=2)


class _Answered(NamedTuple):
    body: bytes
    status: int | None  # where it is not the route's usual one
    meter: Meter
    runs: list[str]  # that have changed behind the worker's cache


async def in_helper(
    service: Service,
    who: Caller,
    route: Route,
    arguments: Sequence[Any],
    chunks: Sequence[bytes],
    needed_us: int,
) -> Any:
    """`arguments` are the path's parameters, and `chunks` are the body's.

    Where the operation must run in the worker, the helper only reads the body.
    """
    assert route.body
    helper = _QUICK if needed_us <= _QUICK.allowance_us else _SLOW
    if not (route.commits or route.portable):
        async with in_turn(helper.slots_of(who)):
            request = await helper.process.call(_read, chunks, route.body)
        return await route.operation(service, who, *arguments, request)
    place = (service.settings, service.database.url)
    job: tuple[Any, ...] = (place, route.operation, (who, *arguments), route.body, chunks)

    async def ask(helper: _Helper) -> _Answered:
        async with in_turn(helper.slots_of(who)):
            return await helper.process.call_async(_answer, helper.allowance_us, *job)

    try:
        answered = await ask(helper)
    except TooHeavyError:
        answered = await ask(_SLOW)
    service.meter.add(answered.meter)
    for run in answered.runs:
        service.ledger.cache.pop(run, None)
    body = Raw(answered.body)
    return Response(body, status_code=answered.status) if answered.status else body


def _read(chunks: Sequence[bytes], kind: type[S]) -> S:
    return read_body(b"".join(chunks), kind)


async def _answer(
    allowed_us: int,
    place: tuple[Settings, str],
    operation: Callable[..., Awaitable[Any]],
    arguments: tuple[Any, ...],
    kind: type[Struct],
    chunks: Sequence[bytes],
) -> _Answered:
    service = await _own_service().at(*place)
    await service.ledger.refresh()
    allowance_us.set(allowed_us)
    answer = await operation(service, *arguments, _read(chunks, kind))
    status = answer.status_code if isinstance(answer, Response) else None
    meter, service.meter = service.meter, Meter()
    # Their next steps are likely to be the worker's, and a stale guess would double heavy work.
    runs = list(service.ledger.cache)
    service.ledger.cache.clear()
    if allowed_us == UNLIMITED:  # a few objects in cycles may hold whole bodies
        asyncio.get_running_loop().call_soon(gc.collect)
    return _Answered(json.encode(answer.content if status else answer), status, meter, runs)


class _KeptService:
    """It stays open from one request to the next, with its connections and compiled policies."""

    def __init__(self) -> None:
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._service: Service | None = None

    async def at(self, settings: Settings, url: str) -> Service:
        async with self._opening:
            if not (self._service and self._service.database.url == url):
                self._service = None
                await self._stack.aclose()
                self._service = await self._stack.enter_async_context(open_service(settings, url))
                gc.freeze()  # or each collection would take longer than most requests
                self._service.ledger.lock_patience_s = LOCK_PATIENCE_S
            return self._service


_own_service = cache(_KeptService)
