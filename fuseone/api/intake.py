"""Receiving bodies within bounded memory. Large ones are read in another process."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import msgspec
from litestar.types import Receive

from fuseone.api.bodies import read_body
from fuseone.gate.errors import BadRequestError, TooLargeError, UnavailableError
from fuseone.service.process.subprocesses import Subprocess

S = TypeVar("S", bound=msgspec.Struct)

MAX_BODY_BYTES = 16 * 2**20
SMALL_BYTES = 64 * 1024
MAX_LARGE_BYTES = 8 * MAX_BODY_BYTES  # in memory at once, of which one principal may have half
RECEIVE_TIMEOUT_S = 30


class Intake:
    def __init__(self) -> None:
        self._reserved: dict[str, int] = {}  # bytes of large bodies, by principal
        self._reader = Subprocess(timeout_s=60)

    @asynccontextmanager
    async def receiving(
        self, principal: str, size: int, receive: Receive, kind: type[S]
    ) -> AsyncIterator[S]:
        """Memory is reserved for a large body until the block ends. `size` is its stated size."""
        admitted = 0

        def admit(size: int) -> None:
            nonlocal admitted
            if size > max(admitted, SMALL_BYTES):
                self._reserve(principal, size, admitted)
                admitted = size

        try:
            admit(size)
            yield await self._read(await _receive(receive, admit), kind)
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

    async def _read(self, raw: bytes, kind: type[S]) -> S:
        """Parsing holds the interpreter's lock, so a thread would stall other callers too."""
        if len(raw) <= SMALL_BYTES:
            return read_body(raw, kind)
        return await self._reader.call(read_body, raw, kind)


async def _receive(receive: Receive, admit: Callable[[int], None]) -> bytes:
    """`admit` is told the size so far, and may refuse it."""
    chunks, size, more = [], 0, True
    try:
        while more:
            async with asyncio.timeout(RECEIVE_TIMEOUT_S):
                message = await receive()
            if message["type"] != "http.request":
                raise TimeoutError
            chunks.append(message["body"])
            size, more = size + len(message["body"]), message.get("more_body", False)
            admit(size)
    except TimeoutError:
        raise BadRequestError("body_incomplete", "The body did not arrive whole.") from None
    return b"".join(chunks)
