"""The client for asyncio. Each method runs the blocking one of the same name on a thread."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from contextvars import Token
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, cast

from fuseone.client.answers import RunView
from fuseone.client.decision import Decision
from fuseone.client.errors import AbortedError, AlreadyDoneError
from fuseone.client.gate import Gate, RunOptions
from fuseone.client.permits import Call, Permit, Turn, running
from fuseone.client.run import (
    CallOptions,
    ClientOptions,
    Run,
    TurnOptions,
    earlier_result,
    open_run,
)
from fuseone.client.threads import in_thread

Arguments = ParamSpec("Arguments")
T = TypeVar("T")
B = TypeVar("B")
P = TypeVar("P", bound=Permit)
M = TypeVar("M", bound=AbstractAsyncContextManager[Any, None])


class _AsyncWrapper(Generic[B]):
    def __init__(self, blocking: B) -> None:
        self.blocking = blocking


def _awaitable(
    method: Callable[Concatenate[B, Arguments], T],
) -> Callable[Concatenate[_AsyncWrapper[B], Arguments], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def awaitable(
        self: _AsyncWrapper[B], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> T:
        return await in_thread(lambda: method(self.blocking, *args, **kwargs))

    return awaitable


def _reporting(
    method: Callable[Concatenate[P, Arguments], None],
) -> Callable[Concatenate[_AsyncWrapper[P], Arguments], Coroutine[Any, Any, None]]:
    @wraps(method)
    async def awaitable(
        self: _AsyncWrapper[P], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> None:
        report = partial(method, self.blocking, *args, **kwargs)
        if not self.blocking._hold(report):
            await in_thread(report)

    return awaitable


class Pending(Generic[M]):
    """Await it for the object, or use it in `async with` to enter the object as well."""

    def __init__(self, make: Callable[[], M], undo: Callable[[M], object] | None = None) -> None:
        self._make, self._undo = make, undo

    def __await__(self) -> Generator[Any, None, M]:
        return in_thread(self._make, self._undo).__await__()

    async def __aenter__(self) -> M:
        self._made = await self
        await self._made.__aenter__()
        return self._made

    async def __aexit__(self, *ending: Any) -> None:
        await self._made.__aexit__(*ending)


class _AsyncPermit(_AsyncWrapper[P]):
    """When a heartbeat says stop, the block is cancelled and `AbortedError` is raised."""

    @property
    def decision(self) -> Decision:
        return self.blocking.decision

    async def withdraw(self) -> None:
        await in_thread(self.blocking.withdraw)

    @asynccontextmanager
    async def _abortable(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        scope = asyncio.timeout(None)

        def abort() -> None:
            with suppress(RuntimeError):  # the block has just been left
                scope.reschedule(0)

        self.blocking._on_stop = lambda: loop.call_soon_threadsafe(abort)
        try:
            async with scope:
                yield
        except TimeoutError:
            if scope.expired():
                raise AbortedError(self.blocking._stop_code) from None
            raise
        finally:
            self.blocking._on_stop = None

    async def _end(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if not self.blocking._is_closed:
            await in_thread(lambda: self.blocking._end(error))

    async def __aenter__(self) -> Self:
        self.blocking._begin()
        self._exits = AsyncExitStack()
        self._exits.push_async_exit(self._end)
        await self._exits.enter_async_context(self._abortable())
        return self

    async def __aexit__(self, *ending: Any) -> None:
        await self._exits.__aexit__(*ending)


class AsyncCall(_AsyncPermit[Call]):
    report = _reporting(Call.report)
    fail = _awaitable(Call.fail)

    async def _perform(self, work: Callable[[], Awaitable[T]]) -> T:
        """Does the work under this release, and reports its result or its exception."""
        with running(self.blocking):
            async with self:
                result = await work()
                await self.report(result)
                return result


class AsyncTurn(_AsyncPermit[Turn]):
    report = _reporting(Turn.report)
    fail = _awaitable(Turn.fail)


def _withdraw(permit: _AsyncPermit[Any]) -> None:
    permit.blocking.withdraw()


class AsyncRun(_AsyncWrapper[Run]):
    """`AsyncRun(run)` and `.blocking` convert between the two forms of one run."""

    def __init__(self, blocking: Run) -> None:
        super().__init__(blocking)
        self.id, self.link, self.told = blocking.id, blocking.link, blocking.told
        self._entered: list[Token[Run | None]] = []

    @property
    def view(self) -> RunView:
        return self.blocking.view

    def permit(
        self, tool: str, arguments: Mapping[str, object], **options: Unpack[CallOptions]
    ) -> Pending[AsyncCall]:
        return Pending(
            lambda: AsyncCall(self.blocking.permit(tool, arguments, **options)), _withdraw
        )

    def turn(self, provider: str, model: str, **options: Unpack[TurnOptions]) -> Pending[AsyncTurn]:
        return Pending(lambda: AsyncTurn(self.blocking.turn(provider, model, **options)), _withdraw)

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, object],
        work: Callable[[], Awaitable[T]],
        **options: Unpack[CallOptions],
    ) -> T:
        try:
            call = await self.permit(tool, arguments, **options)
        except AlreadyDoneError as done:
            return cast(T, earlier_result(done))
        return await call._perform(work)

    @asynccontextmanager
    async def batch(self) -> AsyncIterator[None]:
        outbox = self.blocking._questions.outbox
        try:
            with outbox.holding():
                yield
        finally:
            await in_thread(outbox.settle)

    message = _awaitable(Run.message)
    remember = _awaitable(Run.remember)
    recall = _awaitable(Run.recall)
    declare_grants = _awaitable(Run.declare_grants)
    end_stage = _awaitable(Run.end_stage)
    sleep = _awaitable(Run.sleep)
    resume = _awaitable(Run.resume)
    finish = _awaitable(Run.finish)
    fail = _awaitable(Run.fail)
    cancel = _awaitable(Run.cancel)
    refresh = _awaitable(Run.refresh)
    wait = _awaitable(Run.wait)
    flush = _awaitable(Run.flush)
    close = _awaitable(Run.close)

    async def __aenter__(self) -> Self:
        self._entered.append(open_run.set(self.blocking))
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        open_run.reset(self._entered.pop())
        await self.close(error)


class AsyncGate(_AsyncWrapper[Gate]):
    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout_s: float = 10
    ) -> None:
        super().__init__(Gate(url, token, timeout_s=timeout_s))
        self.url = self.blocking.url

    def run(self, agent: str, **options: Unpack[RunOptions]) -> Pending[AsyncRun]:
        return Pending(lambda: AsyncRun(self.blocking.run(agent, **options)))

    def attach(self, run: str, **client_options: Unpack[ClientOptions]) -> Pending[AsyncRun]:
        return Pending(lambda: AsyncRun(self.blocking.attach(run, **client_options)))

    def join(
        self,
        agent: str,
        run: str,
        workspace: str | None = None,
        *,
        context: Mapping[str, object] | None = None,
        **client_options: Unpack[ClientOptions],
    ) -> Pending[AsyncRun]:
        return Pending(
            lambda: AsyncRun(
                self.blocking.join(agent, run, workspace, context=context, **client_options)
            )
        )

    _agent = _awaitable(Gate._agent)
    close = _awaitable(Gate.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.blocking.close()
