"""One HTTP/1.1 connection, with one deadline for a whole exchange.

The hook shares it, and importing `http.client` or httpx would cost it much of its time.
"""

import socket
import time
from typing import Any, NamedTuple

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

_MAX_ANSWER_BYTES = 64 * 2**20


class Address(NamedTuple):
    secure: bool
    host: str
    port: int


class Response:
    """Filled in by the parser's callbacks."""

    def __init__(self) -> None:
        self.status = self._size = 0
        self.headers: dict[bytes, bytes] = {}
        self.body = bytearray()
        self.complete = self.reusable = False
        self.parser = HttpResponseParser(self)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self.status = self.parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self.body += chunk

    def on_message_complete(self) -> None:
        self.complete = self.status >= 200
        self.reusable = self.complete and self.parser.should_keep_alive()

    def feed(self, chunk: bytes) -> None:
        """An empty chunk is the end of the connection. Every failure is an OSError."""
        self._size += len(chunk)
        if self._size > _MAX_ANSWER_BYTES:
            raise OSError("its answer is too large")
        try:
            self.parser.feed_data(chunk)
        except (HttpParserError, HttpParserUpgrade):
            self.reusable = False
            raise OSError("its answer is not HTTP") from None
        if not chunk:
            if self.status < 200 or self.headers.keys() & {b"content-length", b"transfer-encoding"}:
                raise OSError("it closed the connection")
            self.complete = True


class Link:
    """Every failure is an OSError."""

    def __init__(self, address: Address, deadline: float) -> None:
        host: Any = address.host.encode()  # it is ASCII, and text would load the IDNA codec
        self._socket = socket.create_connection((host, address.port), _left(deadline))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if address.secure:
            import ssl

            context = ssl.create_default_context()
            self._socket = context.wrap_socket(self._socket, server_hostname=address.host)

    def exchange(self, request: bytes, deadline: float) -> Response:
        self._socket.settimeout(_left(deadline))
        try:  # noqa: SIM105  (contextlib is slow to import)
            self._socket.sendall(request)
        except (BrokenPipeError, ConnectionResetError):  # a refusal may precede the end
            pass
        response = Response()
        while not response.complete:
            self._socket.settimeout(_left(deadline))
            response.feed(self._socket.recv(2**16))
        return response

    def close(self) -> None:
        self._socket.close()


def _left(deadline: float) -> float:
    left_s = deadline - time.monotonic()
    if left_s <= 0:
        raise TimeoutError("timed out")
    return left_s
