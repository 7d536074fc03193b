"""The MCP server behind the proxy: the interface, and a child process that speaks on stdio."""

import asyncio
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol, Self, cast

from fuseone.client.errors import FuseOneError
from fuseone.client.mcp import messages, parsing
from fuseone.client.mcp.messages import Message, Undelivered

_EXIT_GRACE_S = 1
_LAST_WORDS_S = 0.2
_SEARCH_AFTER_S = 0.02
_BROKEN_AFTER_S = 1  # the silence after which a line that ends in mid-message is given up


class Server(Protocol):
    def send(self, message: Message) -> None:
        """Never waits. A request that cannot be delivered comes back as an error, or not at all."""

    async def listen(self, deliver: Callable[[Message], None]) -> None:
        """Hands over the server's messages until it is gone."""

    async def close(self) -> None: ...


class ChildServer(asyncio.SubprocessProtocol):
    """Lines that are one message each are passed on at once. All other output is set aside for a
    moment, and then searched for messages."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._inbox: asyncio.Queue[Message | None] = asyncio.Queue()
        self._line = bytearray()
        self._untidy: list[str] = []
        self._untidy_bytes = 0
        self._search: asyncio.TimerHandle | None = None
        self._heard_at = 0.0
        self._has_spoken = False
        self._ended = asyncio.Event()  # it has exited, and nothing holds its output open

    @classmethod
    async def start(cls, command: Sequence[str]) -> Self:
        # With the token, a server could report its own results or approve its own calls.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("FUSEONE_")}
        try:
            # A process group of its own, so that a launcher's children can be ended with it.
            _, server = await asyncio.get_running_loop().subprocess_exec(
                cls, *command, stderr=None, env=environment, start_new_session=True
            )
        except OSError as error:
            raise FuseOneError(f"cannot start {command[0]!r}: {error.strerror}") from None
        return server

    def send(self, message: Message) -> None:
        if not self._input.is_closing():
            self._input.write(messages.encode(message) + b"\n")
        elif messages.is_request(message):
            self._inbox.put_nowait(Undelivered(gone(message)))

    async def listen(self, deliver: Callable[[Message], None]) -> None:
        while (message := await self._inbox.get()) is not None:
            deliver(message)

    async def close(self) -> None:
        self._input.close()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), _EXIT_GRACE_S)
                break
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.get_pid(), number)
        self._process.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._input = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        *ended, rest = data.split(b"\n")
        for end in ended:
            self._line += end
            self._take_line()
        self._line += rest
        self._heard_at = self._loop.time()
        if len(self._line) + self._untidy_bytes > messages.MAX_MESSAGE_BYTES:
            self._line, self._untidy = bytearray(), []
            self._process.close()  # nothing after it could be told from the rest of it
        elif not self._search and (self._untidy or self._line_may_be_whole):
            self._search = self._loop.call_later(_SEARCH_AFTER_S, self._search_untidy)

    def pipe_connection_lost(self, fd: int, error: Exception | None) -> None:
        if fd == 1:
            self._end()

    def process_exited(self) -> None:
        # A process that it started may hold its output open for ever. But a launcher that leaves
        # cleanly before any message has handed over to the real server.
        if self._has_spoken or self._process.get_returncode():
            self._loop.call_later(_LAST_WORDS_S, self._end)

    def connection_lost(self, error: Exception | None) -> None:
        self._ended.set()

    @property
    def _line_may_be_whole(self) -> bool:
        return self._line[-16:].rstrip(b" \r\0").endswith((b"}", b"]"))

    def _take_line(self) -> None:
        text, self._line = parsing.as_text(self._line), bytearray()
        found = parsing.parse_whole(text) if text.startswith(("{", "[")) else None
        if found:
            self._pass_on(found)
        elif self._untidy or "{" in text:
            self._untidy.append(f"{text}\n")
            self._untidy_bytes += len(text)

    def _search_untidy(self, *, last: bool = False) -> None:
        self._search = None
        waited = self._loop.time() - self._heard_at > _BROKEN_AFTER_S
        if last or self._line_may_be_whole:
            unended = parsing.as_text(self._line)
            if (
                last
                or not parsing.salvage("".join([*self._untidy, unended]), more_may_come=True)[1]
            ):
                self._untidy.append(unended)
                self._line = bytearray()
        found, rest = parsing.salvage("".join(self._untidy), more_may_come=not (last or waited))
        self._pass_on(found)
        self._untidy, self._untidy_bytes = [rest] if rest else [], len(rest)
        if rest:
            self._search = self._loop.call_later(_BROKEN_AFTER_S / 4, self._search_untidy)

    def _pass_on(self, found: list[Message]) -> None:
        for message in found:
            self._has_spoken = True
            self._inbox.put_nowait(message)

    def _end(self) -> None:
        self._search_untidy(last=True)
        self._inbox.put_nowait(None)


def gone(request: Message) -> Message:
    return messages.error(request["id"], messages.INTERNAL_ERROR, "The MCP server is gone.")
