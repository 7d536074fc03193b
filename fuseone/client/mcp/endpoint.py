"""The proxy as a streamable HTTP endpoint."""

import asyncio
import hmac
import re
import signal
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import uvicorn

from fuseone.client.connection import RUN_ID, fresh_id
from fuseone.client.errors import FuseOneError
from fuseone.client.listening import WatchedProtocol
from fuseone.client.mcp import messages
from fuseone.client.mcp.gating import ProxySettings
from fuseone.client.mcp.messages import Message, ProtocolError, member
from fuseone.client.mcp.sessions import Session, Stream
from fuseone.client.mcp.upstream import Target

PATH = "/mcp"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
MAX_SESSIONS = 32
MAX_BODY_BYTES = 16 * 2**20
_KEEP_ALIVE_S = 15
_STATELESS = "stateless "  # begins the key of a session that clients without one share
_STATUS = {
    messages.METHOD_NOT_FOUND: 404,
    messages.MISSING_CAPABILITY: 400,
    messages.UNSUPPORTED_VERSION: 400,
}


class _HttpError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class _Exchange:
    """One HTTP request and its response."""

    def __init__(
        self,
        scope: Mapping[str, Any],
        receive: Callable[[], Awaitable[Mapping[str, Any]]],
        send: Callable[[Mapping[str, Any]], Awaitable[None]],
    ) -> None:
        self.method, self.path = scope["method"], scope["path"]
        self.headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        self.answer_headers: list[tuple[bytes, bytes]] = []
        self._receive, self._send = receive, send

    async def body(self) -> bytes:
        body, more = bytearray(), True
        while more:
            event = await self._receive()
            body += event.get("body", b"")
            more = event.get("more_body", False)
            if len(body) > MAX_BODY_BYTES:
                raise _HttpError(413, f"A message may have {MAX_BODY_BYTES} bytes.")
        return bytes(body)

    async def answer(self, status: int, message: Message | None = None) -> None:
        await self._start(status, b"application/json")
        await self._write(messages.encode(message) if message else b"", more=False)

    async def stream(self, stream: Stream, *, stateless: bool = False, eager: bool = False) -> None:
        """Answers with the stream's messages: as plain JSON if the first of them is the last."""
        watcher = asyncio.create_task(self._end_on_disconnect(stream))
        try:
            message = {} if eager else await _next(stream)
            if message and "method" not in message:
                code = member(message, "error").get("code", 0) if stateless else 0
                await self.answer(_STATUS.get(code, 200), message)
                return
            await self._start(200, b"text/event-stream")
            while message is not None:
                event = b"data: %b\n\n" % messages.encode(message) if message else b": open\n\n"
                await self._write(event, more=True)
                message = await _next(stream)
            await self._write(b"", more=False)
        finally:
            watcher.cancel()

    async def _end_on_disconnect(self, stream: Stream) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        stream.put_nowait(None)

    async def _start(self, status: int, kind: bytes) -> None:
        headers = [(b"content-type", kind), (b"cache-control", b"no-store"), *self.answer_headers]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _write(self, data: bytes, *, more: bool) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": more})


async def _next(stream: Stream) -> Message | None:
    """The next message, an empty one when it is time for a sign of life, or None at the end."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_KEEP_ALIVE_S):
            return await stream.get()
    return {}


class Endpoint:
    def __init__(
        self, target: Target, settings: ProxySettings, secret: str | None, run_per_session: bool
    ) -> None:
        self._target, self._settings, self._secret = target, settings, secret
        self._run_per_session = run_per_session
        self._sessions: dict[str, Session] = {}
        self._opening = asyncio.Lock()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        exchange = _Exchange(scope, receive, send)
        handlers = {"POST": self._post, "GET": self._get, "DELETE": self._delete}
        try:
            self._admit(exchange)
            if exchange.method not in handlers:
                raise _HttpError(405, "Use POST, GET or DELETE.")
            await handlers[exchange.method](exchange)
        except ProtocolError as error:
            await exchange.answer(400, error.reply)
        except _HttpError as error:
            reply = messages.error(None, messages.INVALID_REQUEST, str(error))
            await exchange.answer(error.status, reply)
        except FuseOneError as error:
            await exchange.answer(502, messages.error(None, messages.INTERNAL_ERROR, str(error)))

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions.values()))

    def _admit(self, exchange: _Exchange) -> None:
        headers = exchange.headers
        if self._secret:
            given = headers.get("authorization", "").encode("latin-1")
            if not hmac.compare_digest(given, f"Bearer {self._secret}".encode()):
                raise _HttpError(401, "Send FUSEONE_MCP_TOKEN as a bearer token.")
        # Any web page can post to loopback, directly or under a name that it has rebound.
        elif not all(map(_is_loopback, (f"//{headers.get('host')}", headers.get("origin")))):
            raise _HttpError(403, "Without FUSEONE_MCP_TOKEN, only this machine is served.")
        if exchange.path.rstrip("/") != PATH:
            raise _HttpError(404, f"The endpoint is {PATH}.")

    async def _post(self, exchange: _Exchange) -> None:
        message = messages.from_client(await exchange.body())
        if message.get("method") == "initialize":
            session = await self._open(key := fresh_id(), self._run_named(exchange))
            exchange.answer_headers.append((b"mcp-session-id", key.encode()))
        elif "mcp-session-id" in exchange.headers:
            session = await self._named(exchange)
        elif messages.is_stateless(message) or not messages.is_request(message):
            run = self._run_named(exchange)
            session = await self._open(_STATELESS + (run or ""), run)
        else:
            raise _HttpError(400, "Send `initialize` first, and then its Mcp-Session-Id.")
        exchange.answer_headers.append((b"fuseone-run", session.run.id.encode()))
        if not messages.is_request(message):
            session.notify(message)
            await exchange.answer(202)
            return
        stream, stateless = Stream(), messages.is_stateless(message)
        request = session.request(message, stream)
        await exchange.stream(stream, stateless=stateless)
        if stateless:
            session.cancel(request)  # if it is still open, the client has hung up

    def _run_named(self, exchange: _Exchange) -> str | None:
        run = exchange.headers.get("fuseone-run")
        if run is not None and not self._run_per_session:
            raise _HttpError(400, "FuseOne-Run needs a proxy that has --run-per-session.")
        if run is not None and not re.fullmatch(RUN_ID, run):
            raise _HttpError(400, "FuseOne-Run is a run's id: letters, digits and . _ : -")
        return run

    async def _get(self, exchange: _Exchange) -> None:
        session, stream = await self._named(exchange), Stream()
        session.listen(stream)
        try:
            await exchange.stream(stream, eager=True)
        finally:
            session.stop_listening(stream)

    async def _delete(self, exchange: _Exchange) -> None:
        await self._named(exchange)
        await self._drop(exchange.headers["mcp-session-id"])
        await exchange.answer(200)

    async def _named(self, exchange: _Exchange) -> Session:
        key = exchange.headers.get("mcp-session-id")
        if not key:
            raise _HttpError(405, "Without a session, use POST.")
        if not key.startswith(_STATELESS) and (session := await self._living(key)):
            return session
        raise _HttpError(404, "The session has ended.")

    async def _living(self, key: str) -> Session | None:
        if key in self._sessions and self._sessions[key].relay.server_gone.done():
            await self._drop(key)
        return self._sessions.get(key)

    async def _open(self, key: str, run: str | None) -> Session:
        async with self._opening:
            if not await self._living(key):
                await self._make_room()
                server = await self._target.open()
                shared = key.startswith(_STATELESS)
                # Stateless clients that name no run cannot be told apart, so they share one.
                own_run = self._run_per_session and (run is not None or not shared)
                settings = self._settings
                settings = settings._replace(run=settings.run.another(run)) if own_run else settings
                self._sessions[key] = Session(server, settings, shared=shared, own_run=own_run)
            return self._sessions[key]

    async def _make_room(self) -> None:
        if len(self._sessions) >= MAX_SESSIONS:
            idle = [(each.used_at, key) for key, each in self._sessions.items() if each.is_idle]
            if not idle:
                raise _HttpError(503, f"{MAX_SESSIONS} sessions are in use.")
            await self._drop(min(idle)[1])

    async def _drop(self, key: str) -> None:
        if session := self._sessions.pop(key, None):
            await session.close()


def _is_loopback(address: str | None) -> bool:
    with suppress(ValueError):
        return address is None or urlsplit(address).hostname in LOOPBACK
    return False


async def serve_http(
    target: Target,
    settings: ProxySettings,
    listener: socket.socket,
    secret: str | None,
    run_per_session: bool,
) -> None:
    endpoint = Endpoint(target, settings, secret, run_per_session)
    config = uvicorn.Config(
        endpoint,
        http=WatchedProtocol,
        lifespan="off",
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=1,
    )
    # uvicorn raises the signal again once it has stopped, which would skip the reports below.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    try:
        await uvicorn.Server(config).serve([listener])
    finally:
        await endpoint.close()
