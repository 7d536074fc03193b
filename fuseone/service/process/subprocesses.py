"""Heavy work runs in a child process of low priority, which is started on demand.

A thread would not do: it shares the interpreter's lock with the Gate, and cannot be stopped.
Threads only carry jobs and answers, whose large parts they read and write without that lock.
"""

import asyncio
import gc
import multiprocessing
import os
import pickle
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from inspect import isawaitable
from itertools import count
from threading import Thread
from typing import TYPE_CHECKING, Any, TypeVar, TypeVarTuple, cast

from fuseone.gate.errors import ProblemError, UnavailableError
from fuseone.policy.diagnostics import PackError
from fuseone.service.process.logs import configure_logs, log_crash
from fuseone.service.process.orphans import stop_with_parent
from fuseone.service.settings import Settings
from fuseone.store.keys import KeysError
from fuseone.trail.effort import TooHeavyError

if TYPE_CHECKING:
    from fuseone.service.core import Service

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

QUEUE_TIMEOUT_S = 20
IDLE_S = 300


@asynccontextmanager
async def in_turn(slots: asyncio.Semaphore) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(QUEUE_TIMEOUT_S):
            await slots.acquire()
    except TimeoutError:
        raise UnavailableError("busy", "Other work is ahead of this. Try again.") from None
    try:
        yield
    finally:
        slots.release()


class Subprocess:
    """The process starts with the first job, and ends when it has been idle.

    To stop one job is to stop all that are under way in it.
    """

    def __init__(self, timeout_s: int, at_once: int = 1) -> None:
        self._timeout_s = timeout_s
        self._slots = asyncio.Semaphore(at_once)
        self._child: _Child | None = None
        self._idle: asyncio.TimerHandle | None = None

    async def call(self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """`job` is a module's own function; it, its arguments and its answer are pickled."""
        async with in_turn(self._slots):
            answer = await self._exchange(job, arguments)
        if isinstance(answer, Exception):
            raise answer
        return cast(T, answer)

    async def call_async(
        self, job: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        """As `call`. Such jobs share the child's event loop."""
        return cast(T, await self.call(job, *arguments))

    async def operate(
        self,
        service: "Service",
        operation: Callable[["Service", *Arguments], Awaitable[T]],
        *arguments: *Arguments,
    ) -> T:
        """As `call`, for an operation. It is given a service of its own."""
        place = (service.settings, service.database.url)
        return cast(T, await self.call(_operate, *place, operation, arguments))

    async def _exchange(self, job: object, arguments: object) -> object:
        if self._idle:
            self._idle.cancel()
        if not (self._child and self._child.is_alive()):
            self._child = _Child()
        child = self._child
        try:
            async with asyncio.timeout(self._timeout_s):
                answer = await asyncio.wrap_future(child.ask(job, arguments))
        except OSError:  # a timeout among them
            child.stop()
            detail = f"The work was stopped, by a signal or by its limit of {self._timeout_s} s."
            raise UnavailableError("work_stopped", detail) from None
        except BaseException:
            child.stop()
            raise
        if not child.waiting:
            if self._idle:
                self._idle.cancel()
            self._idle = asyncio.get_running_loop().call_later(IDLE_S, child.stop)
        return answer


class _Child:
    def __init__(self) -> None:
        self.waiting: dict[int, Future[object]] = {}
        self._numbers = count()
        self._socket, theirs = socket.socketpair()
        with theirs:
            context = multiprocessing.get_context("spawn")
            self._process = context.Process(target=_serve, args=[theirs], daemon=True)
            self._process.start()
        self._stopped = False
        self._sender = ThreadPoolExecutor(1)
        Thread(target=self._receive, daemon=True).start()

    def is_alive(self) -> bool:
        return not self._stopped and self._process.is_alive()

    def stop(self) -> None:
        self._stopped = True
        self._process.kill()

    def ask(self, job: object, arguments: object) -> Future[object]:
        number, answer = next(self._numbers), Future[object]()
        answer.set_running_or_notify_cancel()
        self.waiting[number] = answer
        self._sender.submit(self._send, number, job, arguments)
        return answer

    def _send(self, number: int, job: object, arguments: object) -> None:
        try:
            _write(self._socket, (number, job, arguments))
        except Exception as error:
            self._settle(number, error)

    def _receive(self) -> None:
        try:
            for number, outcome in _messages(self._socket):
                if answer := self.waiting.pop(number, None):
                    answer.set_result(outcome)
                del answer, outcome  # which may be large, and the next may be long in coming
        finally:
            self.stop()
            self._socket.close()
            for number in list(self.waiting):
                self._settle(number, BrokenPipeError())

    def _settle(self, number: int, error: Exception) -> None:
        if answer := self.waiting.pop(number, None):
            answer.set_exception(error)


def _write(connection: socket.socket, message: object) -> None:
    with connection.makefile("wb") as file:
        pickle.dump(message, file, pickle.HIGHEST_PROTOCOL)


def _messages(connection: socket.socket) -> Iterator[Any]:
    """Until the other process ends."""
    with connection.makefile("rb") as file, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            yield pickle.load(file)


def _serve(connection: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends this
    os.nice(10)
    gc.set_threshold(20_000, 20, 20)  # or parsing a large value is mostly collecting
    configure_logs()
    stop_with_parent()

    async def answer(number: int, job: Callable[..., object], arguments: Any) -> None:
        outcome = await _outcome(job, arguments)
        try:
            _write(connection, (number, outcome))
        except Exception as error:  # half of it may have been sent
            log_crash("work_failed", error)
            os._exit(1)

    def receive(loop: asyncio.AbstractEventLoop) -> None:
        for message in _messages(connection):
            asyncio.run_coroutine_threadsafe(answer(*message), loop)
            del message

    async def serve() -> None:
        await asyncio.to_thread(receive, asyncio.get_running_loop())

    asyncio.run(serve())


async def _outcome(job: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        outcome = job(*arguments)
        return await outcome if isawaitable(outcome) else outcome
    except (ProblemError, PackError, KeysError, TooHeavyError) as error:
        return error
    except Exception as error:
        log_crash("work_failed", error)
        return ProblemError("internal_error", "The work failed. The service's log says where.")


async def _operate(
    settings: Settings, url: str, operation: Any, arguments: tuple[object, ...]
) -> object:
    from fuseone.service.core import open_service  # slow to import, and many jobs do without

    async with open_service(settings, url) as service:
        return await operation(service, *arguments)


# Several, so that no quick kind of work waits behind a slower kind.
EDITING = Subprocess(timeout_s=60)
SHOWING = Subprocess(timeout_s=60)
SEARCHING = Subprocess(timeout_s=60)
SCANNING = Subprocess(timeout_s=300)
REPORTING = Subprocess(timeout_s=3600)
VERIFYING = Subprocess(timeout_s=86_400)
