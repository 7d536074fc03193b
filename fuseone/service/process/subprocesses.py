"""Heavy work runs in a child process of low priority, which is started on demand.

A thread would not do: it shares the interpreter's lock with the Gate, and cannot be stopped.
"""

import asyncio
import multiprocessing
import os
import signal
from collections.abc import Awaitable, Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar, TypeVarTuple, cast

from fuseone.gate.errors import ProblemError, UnavailableError
from fuseone.policy.diagnostics import PackError
from fuseone.service.core import Service, open_service
from fuseone.service.process.logs import configure_logs, log_crash
from fuseone.service.process.orphans import stop_with_parent
from fuseone.service.settings import Settings

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

QUEUE_TIMEOUT_S = 20
IDLE_S = 300


class Subprocess:
    """One job at a time. The process starts with the first job, and ends when it has been idle."""

    def __init__(self, timeout_s: int) -> None:
        self._timeout_s = timeout_s
        self._lock = asyncio.Lock()
        self._child: tuple[BaseProcess, Connection] | None = None
        self._idle: asyncio.TimerHandle | None = None

    async def call(self, job: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """`job` is a module's own function; it, its arguments and its answer are pickled."""
        try:
            await asyncio.wait_for(self._lock.acquire(), QUEUE_TIMEOUT_S)
        except TimeoutError:
            raise UnavailableError("busy", "Other work is ahead of this. Try again.") from None
        try:
            answer = await self._exchange((job, arguments))
        finally:
            self._lock.release()
        if isinstance(answer, Exception):
            raise answer
        return cast(T, answer)

    async def operate(
        self,
        service: Service,
        operation: Callable[[Service, *Arguments], Awaitable[T]],
        *arguments: *Arguments,
    ) -> T:
        """As `call`, for an operation. It is given a service of its own."""
        place = (service.settings, service.database.url)
        return cast(T, await self.call(_operate, *place, operation, arguments))

    async def _exchange(self, request: object) -> object:
        if self._idle:
            self._idle.cancel()
        if not (self._child and self._child[0].is_alive()):
            self._child = _start()
        try:
            async with asyncio.timeout(self._timeout_s):
                answer = await asyncio.to_thread(_ask, self._child[1], request)
        except (EOFError, OSError):  # a timeout among them
            self._stop()
            detail = f"The work was stopped, by a signal or by its limit of {self._timeout_s} s."
            raise UnavailableError("work_stopped", detail) from None
        except asyncio.CancelledError:
            self._stop()
            raise
        self._idle = asyncio.get_running_loop().call_later(IDLE_S, self._stop)
        return answer

    def _stop(self) -> None:
        if self._child:
            self._child[0].kill()
        self._child = None


def _start() -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=[theirs], daemon=True)
    process.start()
    theirs.close()
    return process, ours


def _ask(pipe: Connection, request: object) -> object:
    pipe.send(request)
    return pipe.recv()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends this
    os.nice(5)
    configure_logs()
    stop_with_parent()
    while True:
        try:
            job, arguments = pipe.recv()
        except EOFError:
            return
        pipe.send(_outcome(job, arguments))


def _outcome(job: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        return job(*arguments)
    except (ProblemError, PackError) as error:
        return error
    except Exception as error:
        log_crash("work_failed", error)
        return ProblemError("internal_error", "The work failed. The service's log says where.")


def _operate(settings: Settings, url: str, operation: Any, arguments: tuple[object, ...]) -> object:
    async def run() -> object:
        async with open_service(settings, url) as service:
            return await operation(service, *arguments)

    return asyncio.run(run())


# Several, so that no quick kind of work waits behind a slower kind.
EDITING = Subprocess(timeout_s=60)
SEARCHING = Subprocess(timeout_s=60)
SCANNING = Subprocess(timeout_s=300)
REPORTING = Subprocess(timeout_s=3600)
VERIFYING = Subprocess(timeout_s=86_400)
