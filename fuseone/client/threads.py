"""How asyncio code uses the blocking client: each request gets a thread of its own.

A request is then never cut off half-way. If its task is cancelled while the Gate is saying
`allow`, the thread still hears that, and gives the release back. Threads cannot run out,
so a call that waits for a person holds up no other.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from functools import partial
from typing import NamedTuple, TypeVar

from fuseone.client.background import background

T = TypeVar("T")


class _Waiter(NamedTuple):
    loop: asyncio.AbstractEventLoop
    gone: threading.Event


_waiter: ContextVar[_Waiter | None] = ContextVar("fuseone_waiter", default=None)


async def in_thread(work: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    """Awaits `work`. If the task is cancelled first, `undo` gets what the work returns."""
    waiter = _Waiter(asyncio.get_running_loop(), threading.Event())
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def perform() -> None:
        _waiter.set(waiter)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    def take_back() -> None:
        if undo and not outcome.exception():
            undo(outcome.result())

    background.now(partial(copy_context().run, perform))
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        waiter.gone.set()
        background.now(take_back)
        raise


def abandoned() -> bool:
    """Whether the task for which this thread works has been cancelled."""
    waiter = _waiter.get()
    return waiter is not None and waiter.gone.is_set()


def awaited(pending: Awaitable[T]) -> T:
    """The value of a user's coroutine, run on the user's own loop where there is one."""

    async def finish() -> T:
        return await pending

    if waiter := _waiter.get():
        return asyncio.run_coroutine_threadsafe(finish(), waiter.loop).result()
    return asyncio.run(finish())
