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
        self.status = 0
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
        self.reusable = self.parser.should_keep_alive()

    @property
    def ends_at_close(self) -> bool:
        framed = self.headers.keys() & {b"content-length", b"transfer-encoding"}
        return self.status >= 200 and not framed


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
        response, size = Response(), 0
        while not response.complete and size <= _MAX_ANSWER_BYTES:
            self._socket.settimeout(_left(deadline))
            if not (chunk := self._socket.recv(2**16)):
                break
            size += len(chunk)
            try:
                response.parser.feed_data(chunk)
            except (HttpParserError, HttpParserUpgrade):
                raise OSError("its answer is not HTTP") from None
        if size > _MAX_ANSWER_BYTES:
            raise OSError("its answer is too large")
        if not (response.complete or response.ends_at_close):
            raise OSError("it closed the connection")
        return response

    def close(self) -> None:
        self._socket.close()


def _left(deadline: float) -> float:
    left_s = deadline - time.monotonic()
    if left_s <= 0:
        raise TimeoutError("timed out")
    return left_s
