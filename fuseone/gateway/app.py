"""The gateway's routes, and its life as a server."""

import asyncio
import logging
import re
import signal
import socket
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import aiohttp
from aiohttp import web

from fuseone.client.connection import route
from fuseone.client.listening import Awaited, Watch
from fuseone.gateway import problems
from fuseone.gateway.apis import CHAT, MESSAGES, RESPONSES
from fuseone.gateway.apis.base import Api
from fuseone.gateway.conversation import Conversation
from fuseone.gateway.documents import MAX_BYTES, SHAPE_ERRORS, Document, decode
from fuseone.gateway.downstream import Downstream, InterruptedTurnError
from fuseone.gateway.exchange import Exchange
from fuseone.gateway.gate import Gate
from fuseone.gateway.links import Links
from fuseone.gateway.problems import GatewayError, ProviderError
from fuseone.gateway.settings import Settings
from fuseone.gateway.upstream import Upstream, read_whole

log = logging.getLogger("fuseone.gateway")

DRAIN_S = 25
BODY_TIMEOUT_S = 60

_Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
_GATED = {"/v1/chat/completions": CHAT, "/v1/responses": RESPONSES, "/v1/messages": MESSAGES}
# None of these generates, or gives back something that was generated.
_PASSED_THROUGH = re.compile(
    r"GET /v1/models(/[\w@-][\w.:@-]*){0,3}"
    r"|POST /v1/(messages/count_tokens|responses/input_tokens"
    r"|embeddings|moderations|files|conversations)",
    re.ASCII,
)


class Gateway:
    def __init__(self, settings: Settings, session: aiohttp.ClientSession) -> None:
        self._settings, self._session = settings, session
        self.links = Links(settings.gate_url)
        self.unfinished: set[asyncio.Task[None]] = set()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """A client that hangs up cancels this, but not the work, which must still be recorded."""
        if request.path == "/healthz" and request.method in ("GET", "HEAD"):
            return web.json_response({"status": "ok"})
        anthropic = "anthropic-version" in request.headers or "/messages" in request.path
        api = _GATED.get(request.path) or (MESSAGES if anthropic else CHAT)
        client = Downstream(request, api)
        task = asyncio.create_task(_explained(self._serve(request, api, client), client))
        self.unfinished.add(task)
        task.add_done_callback(self.unfinished.discard)
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            client.interrupt("client_hung_up")
            raise
        return client.response

    async def _serve(self, request: web.BaseRequest, api: Api, client: Downstream) -> None:
        settings, gated = self._settings, request.method == "POST" and request.path in _GATED
        if not (gated or _PASSED_THROUGH.fullmatch(f"{request.method} {request.path}")):
            raise GatewayError(
                problems.NOT_FOUND,
                "route_not_gated",
                f"this route is not passed on. The gateway gates POST {', '.join(_GATED)}.",
            )
        upstream = Upstream(self._session, settings, api.provider, request)
        traceparent = request.headers.get("traceparent", "")
        gate = Gate(self.links, upstream.token, traceparent)
        if not gated:
            return await self._pass_through(request, api, gate, upstream, client)
        body = _document(await _read_body(request))
        conversation = Conversation(gate, settings, api, request, body)
        client.run = conversation.run
        if body.get("stream"):
            client.relay = api.relay(body)
        return await Exchange(api, gate, conversation, upstream, client, settings.wait_s).serve()

    async def _pass_through(
        self, request: web.BaseRequest, api: Api, gate: Gate, upstream: Upstream, client: Downstream
    ) -> None:
        if not self._settings.token:  # the held key is only for those who may drive the agent
            await gate.get(route("agents", self._settings.agent))
        path = request.path if api.provider == "anthropic" else request.path.removeprefix("/v1")
        body = await _read_body(request)
        try:
            async with client.interruptible(), upstream.send(path, body) as response:
                whole = await read_whole(response)
            await client.send(response.status, whole, upstream.response_headers)
        except ProviderError as failure:
            failure.body = upstream.without_keys(failure.body)
            await client.pass_failure(failure, upstream.response_headers)


async def _explained(work: Coroutine[Any, Any, None], client: Downstream) -> None:
    try:
        await work
    except GatewayError as problem:
        await client.fail(problem)
    except InterruptedTurnError:
        pass  # nobody is left to tell
    except Exception as error:  # its message may quote a conversation, so only its place is logged
        place = "".join(traceback.format_tb(error.__traceback__))
        log.error("A request failed with %s:\n%s", type(error).__name__, place)
        await client.fail(GatewayError(500, "gateway_failed", "the gateway failed. See its log."))


async def _read_body(request: web.BaseRequest) -> bytes:
    """Not `request.read`, which would keep the bytes for as long as a stream is open."""
    body = bytearray()
    try:
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        async with asyncio.timeout(BODY_TIMEOUT_S):
            while chunk := await request.content.readany():
                body += chunk
                if max(len(body), request.content_length or 0) > MAX_BYTES:
                    message = f"a request may have {MAX_BYTES // 2**20} MiB."
                    raise GatewayError(problems.TOO_LARGE, "body_too_large", message)
    except (OSError, web.RequestPayloadError):
        message = "the request's body did not arrive whole."
        raise GatewayError(problems.BAD_REQUEST, "body_incomplete", message) from None
    return bytes(body)


def _document(raw: bytes) -> Document:
    try:
        body = decode(raw)
    except SHAPE_ERRORS:
        body = None
    if not isinstance(body, dict):
        raise GatewayError(problems.BAD_REQUEST, "malformed_json", "the body is not a JSON object.")
    return body


class _Server(web.Server):
    """Closes the connections of clients that are slow to send or to read."""

    def __init__(self, handle: _Handler, **options: Any) -> None:
        super().__init__(partial(self._watched, handle), **options)
        self._watches: dict[web.RequestHandler, Watch] = {}
        self._requests: dict[web.RequestHandler, web.BaseRequest] = {}

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._watches[handler] = Watch(transport, partial(self._awaited, handler))

    def connection_lost(self, handler: web.RequestHandler, exc: Any = None) -> None:
        super().connection_lost(handler, exc)
        if watch := self._watches.pop(handler, None):
            watch.end()

    async def _watched(self, handle: _Handler, request: web.BaseRequest) -> web.StreamResponse:
        self._requests[request.protocol] = request
        try:
            return await handle(request)
        finally:
            del self._requests[request.protocol]
            if watch := self._watches.get(request.protocol):
                watch.answered = True

    def _awaited(self, handler: web.RequestHandler) -> Awaited | None:
        if (request := self._requests.get(handler)) is None:
            return "request"
        self._watches[handler].moved_bytes = request.content.total_bytes  # which has a deadline too
        return None if request.content.is_eof() else "body"


@asynccontextmanager
async def serving(settings: Settings, listener: socket.socket) -> AsyncIterator[None]:
    """On the way out, open requests get `DRAIN_S` to finish. The rest are cut off and recorded."""
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)  # under servers' idle limits
    jar = aiohttp.DummyCookieJar()  # one agent's cookies must not go out with another's requests
    async with aiohttp.ClientSession(connector=connector, cookie_jar=jar) as session:
        gateway = Gateway(settings, session)
        # aiohttp's own log quotes the bytes of a malformed request, which may hold a key.
        quiet = logging.Logger("aiohttp", logging.CRITICAL + 1)
        server = _Server(
            gateway.handle,
            handler_cancellation=True,
            access_log=None,
            logger=quiet,
            keepalive_timeout=75,
            max_field_size=64 * 1024,
        )
        runner = web.ServerRunner(server, shutdown_timeout=DRAIN_S / 2)  # it waits twice
        await runner.setup()
        await web.SockSite(runner, listener, backlog=2048).start()
        try:
            yield
        finally:
            await runner.cleanup()
            if gateway.unfinished:
                await asyncio.wait(gateway.unfinished, timeout=4)
            gateway.links.close()


async def serve(settings: Settings, listener: socket.socket) -> None:
    """Serves until SIGINT or SIGTERM."""
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with serving(settings, listener):
        await stopping.wait()
