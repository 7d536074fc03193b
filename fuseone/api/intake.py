"""Receiving bodies within bounded memory and time."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from litestar.types import Receive

from fuseone.gate.errors import BadRequestError, ProblemError, TooLargeError, UnavailableError

MAX_BODY_BYTES = 16 * 2**20
SMALL_BYTES = 64 * 1024
MAX_LARGE_BYTES = 8 * MAX_BODY_BYTES  # in memory at once, of which one principal may have half
RECEIVE_TIMEOUT_S = 30
SLOWEST_BYTES_PER_S = 8 * 1024  # what arrives adds to that time at this rate


class UnsupportedError(ProblemError):
    status = 415


def require_unencoded(encoding: bytes) -> None:
    if encoding.strip().lower() not in (b"", b"identity"):
        detail = "A body cannot be compressed. Send it as it is, with no Content-Encoding."
        raise UnsupportedError("unsupported_encoding", detail)


class Intake:
    def __init__(self) -> None:
        self._reserved: dict[str, int] = {}  # bytes of large bodies, by principal

    @asynccontextmanager
    async def receiving(
        self, principal: str, size: int, receive: Receive
    ) -> AsyncIterator[list[bytes]]:
        """Gives the body in pieces, since joining a large one would hold up the event loop.

        Memory is reserved for it until the block ends. `size` is its stated size.
        """
        admitted = 0

        def admit(size: int) -> None:
            nonlocal admitted
            if size > max(admitted, SMALL_BYTES):
                self._reserve(principal, size, admitted)
                admitted = size

        try:
            admit(size)
            yield await _receive(receive, admit)
        finally:
            if admitted:
                self._reserved[principal] -= admitted

    def _reserve(self, principal: str, size: int, admitted: int) -> None:
        if size > MAX_BODY_BYTES:
            raise TooLargeError(
                "body_too_large", f"A body may have 16 MiB ({MAX_BODY_BYTES} bytes)."
            )
        mine = self._reserved.get(principal, 0) + size - admitted
        everybody = sum(self._reserved.values()) + size - admitted
        if mine > MAX_LARGE_BYTES // 2 or everybody > MAX_LARGE_BYTES:
            raise UnavailableError("overloaded", "Too many large bodies are being read. Try again.")
        self._reserved[principal] = mine


async def _receive(receive: Receive, admit: Callable[[int], None]) -> list[bytes]:
    """`admit` is told the size so far, and may refuse it."""
    chunks, size, more = [], 0, True
    now = asyncio.get_running_loop().time
    due = now() + RECEIVE_TIMEOUT_S
    try:
        while more:
            async with asyncio.timeout_at(due):
                message = await receive()
            if message["type"] != "http.request":
                raise TimeoutError
            chunks.append(message["body"])
            size, more = size + len(chunks[-1]), message.get("more_body", False)
            due = min(due + len(chunks[-1]) / SLOWEST_BYTES_PER_S, now() + RECEIVE_TIMEOUT_S)
            admit(size)
    except TimeoutError:
        raise BadRequestError("body_incomplete", "The body did not arrive whole.") from None
    return chunks
