"""A short way through HTTP for the requests that drive runs.

uvicorn and ASGI cost a sixth of a decision. So a connection starts here, and stays for as long as
its requests are small and plain. Any other request gives it to uvicorn for good, with the bytes not
yet acted on, so this never has to judge or refuse one.
"""

import asyncio
import re
from functools import lru_cache
from http import HTTPStatus
from typing import Any, cast

from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from fuseone.api.dispatch import Api, Given
from fuseone.api.intake import SMALL_BYTES
from fuseone.service.process.batching import yield_to_batch

_HEAD = re.compile(
    rb"(GET|POST) (/v1/(?:runs|approvals|agents)[\w./:-]{0,512}|/healthz|/readyz)"
    rb"(?:\?([\w.=&:-]{0,512}))? HTTP/1\.1\r\n"
    rb"((?:[\w-]{1,64}:[ -~]{0,1024}\r\n){1,32})\r\n"
)
_STATUS_LINES = {each.value: f"HTTP/1.1 {each} {each.phrase}".encode() for each in HTTPStatus}


@lru_cache(maxsize=256)
def _read_headers(lines: bytes) -> tuple[Given, int] | None:
    """The headers and the body's length, unless they ask for more than a plain exchange."""
    pairs = [line.split(b":", 1) for line in lines.splitlines()]
    headers = {name.lower(): value.strip() for name, value in pairs}
    length = headers.get(b"content-length", b"0")
    plain = (
        len(headers) == len(pairs)
        and b"host" in headers
        and headers.keys().isdisjoint((b"transfer-encoding", b"expect"))
        and b"close" not in headers.get(b"connection", b"").lower()
    )
    small = length.isdigit() and len(length) < 8 and int(length) <= SMALL_BYTES
    return (headers, int(length)) if plain and small else None


class Shortcut(asyncio.Protocol):
    _transport: asyncio.Transport
    _timer: asyncio.TimerHandle

    def __init__(self, config: Config, server_state: ServerState, **more: Any) -> None:
        self._config, self._server, self._more = config, server_state, more
        self._api: Api = more["app_state"]["api"]
        self._loop = asyncio.get_running_loop()
        self._received = bytearray()
        self._answering: asyncio.Task[None] | None = None
        self._paused = self._unread = self._used = self._stopping = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._server.connections.add(cast(Any, self))
        self._watch()

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(cast(Any, self))
        self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._go_on()

    def pause_writing(self) -> None:
        self._unread = True

    def resume_writing(self) -> None:
        self._unread = False
        self._loop.call_soon(self._go_on)

    def shutdown(self) -> None:
        """uvicorn calls this when the service is told to stop."""
        self._stopping = True
        if not self._answering:
            self._transport.close()

    def _go_on(self) -> None:
        """A caller that sends ahead, or does not read its answers, is not read from meanwhile."""
        if not self._received or self._transport.is_closing():
            return
        wait = bool(self._answering or self._unread)
        if wait != self._paused:
            self._paused = wait
            (self._transport.pause_reading if wait else self._transport.resume_reading)()
        if not wait:
            self._take_request()

    def _take_request(self) -> None:
        head = _HEAD.match(self._received)
        if not (head and (read := _read_headers(bytes(head[4])))):
            self._hand_over()
        elif len(self._received) >= (end := head.end() + read[1]):
            body = bytes(self._received[head.end() : end])
            request = head[1].decode(), head[2].decode(), bytes(head[3] or b""), read[0], body
            del self._received[:end]
            self._answering = self._loop.create_task(self._answer(request))
            self._server.tasks.add(self._answering)

    async def _answer(self, request: tuple[str, str, bytes, Given, bytes]) -> None:
        try:
            status, fields, content = await self._api.respond(*request)
            await yield_to_batch()
        finally:
            self._server.tasks.discard(cast(Any, self._answering))
            self._answering, self._used = None, True
        if self._transport.is_closing():
            return
        assert isinstance(content, bytes), "none of these routes streams"
        if self._stopping:
            fields.append((b"connection", b"close"))
        lines = map(b": ".join, self._server.default_headers + fields)
        self._transport.write(b"\r\n".join([_STATUS_LINES[status], *lines, b"", content]))
        if self._stopping:
            self._transport.close()
        self._go_on()

    def _hand_over(self) -> None:
        self.connection_lost(None)
        # uvicorn's other protocol drops the body of a request that offers an upgrade to HTTP/2.
        protocol = H11Protocol(self._config, self._server, **self._more)
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        received, self._received = bytes(self._received), bytearray()
        protocol.data_received(received)

    def _watch(self) -> None:
        self._used = False
        self._timer = self._loop.call_later(self._config.timeout_keep_alive, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._used or self._answering:
            self._watch()
        else:
            self._transport.abort()
