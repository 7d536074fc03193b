"""Kept connections to the Gate. aiohttp's client costs more for a request than a decision does."""

import asyncio
import ssl
from collections import deque
from time import monotonic
from typing import NamedTuple

from fuseone.client.connection import url_parts
from fuseone.client.link import Response

_IDLE_S = 4  # under servers' idle limits


class _Link(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    used_at: float = 0


class Links:
    def __init__(self, url: str) -> None:
        self._address, self._authority, self._prefix = url_parts(url)
        self._tls = ssl.create_default_context() if self._address.secure else None
        self._idle: deque[_Link] = deque()

    async def exchange(self, method: str, path: str, headers: str, body: bytes) -> Response:
        """Every failure is an OSError. `headers` are whole lines."""
        head = (
            f"{method} {self._prefix}{path} HTTP/1.1\r\nHost: {self._authority}\r\n"
            f"{headers}Content-Length: {len(body)}\r\n\r\n"
        )
        reader, writer, _ = self._kept() or await self._connect()
        response = Response()
        try:
            writer.write(head.encode() + body)
            while not response.complete:
                response.feed(await reader.read(2**16))
        finally:
            if response.reusable:
                self._idle.append(_Link(reader, writer, monotonic()))
            else:
                writer.transport.abort()
        return response

    def close(self, idle_s: float = 0) -> None:
        """Those that have been idle for this long."""
        while self._idle and self._idle[0].used_at <= monotonic() - idle_s:
            self._idle.popleft().writer.transport.abort()

    def _kept(self) -> _Link | None:
        self.close(_IDLE_S)
        while self._idle:
            link = self._idle.pop()
            if not (link.reader.at_eof() or link.writer.is_closing()):
                return link
            link.writer.transport.abort()
        return None

    async def _connect(self) -> _Link:
        _, host, port = self._address
        return _Link(*await asyncio.open_connection(host, port, ssl=self._tls))
