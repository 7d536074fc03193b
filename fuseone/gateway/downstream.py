"""Answering the agent: whole or as a stream, and knowing when it has stopped listening."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from time import monotonic

from aiohttp import web

from fuseone.gateway.apis.base import Api, Relay
from fuseone.gateway.documents import Document, encode
from fuseone.gateway.problems import GatewayError, ProviderError

KEEP_ALIVE_S = 1


class InterruptedTurnError(Exception):
    """`code` is `client_hung_up`, or why the Gate told the turn to stop."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class Downstream:
    def __init__(self, request: web.BaseRequest, api: Api) -> None:
        self._request, self._api = request, api
        self.response = web.StreamResponse()
        self.relay: Relay | None = None  # where the agent asked for a stream
        self._written_at = 0.0
        self._interruption: str | None = None
        self._scope: asyncio.Timeout | None = None
        self.run: str | None = None  # for the header FuseOne-Run

    @property
    def has_left(self) -> bool:
        transport = self._request.transport
        return transport is None or transport.is_closing()

    def interrupt(self, code: str) -> None:
        self._interruption = self._interruption or code
        if self._scope and not self._scope.expired():
            self._scope.reschedule(0)

    @asynccontextmanager
    async def interruptible(self) -> AsyncIterator[None]:
        """For waiting on a provider or a person. A request to the Gate is never cut off."""
        if self._interruption:
            raise InterruptedTurnError(self._interruption)
        try:
            async with asyncio.timeout(None) as self._scope:
                yield
        except TimeoutError:
            raise InterruptedTurnError(self._interruption or "timeout") from None
        finally:
            self._scope = None

    async def _open(self, status: int, headers: Mapping[str, str], kind: str | None) -> None:
        response = self.response
        response.set_status(status)
        response.headers.extend(headers)
        if self.run:
            response.headers["FuseOne-Run"] = self.run
        if kind:
            response.content_type = kind
        if kind == "text/event-stream":
            response.headers["X-Accel-Buffering"] = "no"  # or nginx would gather the text
        await response.prepare(self._request)

    async def stream(self, events: bytes, headers: Mapping[str, str]) -> None:
        """With no events, shows now and then that the stream is alive."""
        assert self.relay
        if not events:
            if monotonic() - self._written_at < KEEP_ALIVE_S:
                return
            events = self.relay.keep_alive
        self._written_at = monotonic()
        with suppress(ConnectionError):  # the handler is told of it, and interrupts
            if not self.response.prepared:
                await self._open(200, headers, "text/event-stream")
            await self.response.write(events)

    async def send(
        self, status: int, body: bytes, headers: Mapping[str, str], kind: str | None = None
    ) -> None:
        with suppress(ConnectionError):
            if not self.response.prepared:
                self.response.content_length = len(body)
                await self._open(status, headers, kind)
            await self.response.write_eof(body)

    async def answer(self, answer: Document, headers: Mapping[str, str]) -> None:
        if self.relay:
            await self.send(200, self.relay.finish(answer), headers, "text/event-stream")
        else:
            await self.send(200, encode(answer), headers, "application/json")

    async def fail(self, problem: GatewayError) -> None:
        if self.response.prepared:
            await self.send(200, self._api.error_event(problem), {})
        else:
            headers = {"x-should-retry": str(problem.may_be_retried).lower()}
            body = encode(self._api.error(problem))
            await self.send(problem.status, body, headers, "application/json")

    async def pass_failure(self, failure: ProviderError, headers: Mapping[str, str]) -> None:
        """A provider's own error goes on as it is, where there is still a place for it."""
        if failure.in_stream or (failure.body and not self.response.prepared):
            await self.send(200 if failure.in_stream else failure.status, failure.body, headers)
        else:
            message = f"the model's provider failed ({failure.code}). Send the request again."
            await self.fail(GatewayError(failure.status, failure.code, message))
