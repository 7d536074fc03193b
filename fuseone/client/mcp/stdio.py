"""The proxy on standard input and output."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from fuseone.client.errors import FuseOneError
from fuseone.client.mcp import messages
from fuseone.client.mcp.gating import ProxySettings
from fuseone.client.mcp.messages import Message, ProtocolError
from fuseone.client.mcp.relay import Relay
from fuseone.client.mcp.upstream import Target

_DRAIN_S = 30


async def serve_stdio(target: Target, settings: ProxySettings) -> None:
    loop = asyncio.get_running_loop()
    relay = Relay(await target.open(), settings, _write)
    client_gone = loop.create_future()

    def receive(line: bytes) -> None:
        if not line:
            client_gone.set_result(None)
        elif line.strip():
            try:
                relay.receive(messages.from_client(line))
            except ProtocolError as error:
                _write(error.reply)

    async def converse() -> None:
        await asyncio.wait([client_gone, relay.server_gone], return_when=asyncio.FIRST_COMPLETED)
        await relay.drain(_DRAIN_S)

    threading.Thread(target=_read, args=(loop, receive), daemon=True).start()
    conversation = asyncio.create_task(converse())
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, conversation.cancel)
    await asyncio.wait([conversation])
    crashed = relay.server_gone.done() and not client_gone.done() and not conversation.cancelled()
    await relay.close()
    if crashed:
        raise FuseOneError("the MCP server ended while its client was still connected")


def _read(loop: asyncio.AbstractEventLoop, receive: Callable[[bytes], None]) -> None:
    # A thread, since asyncio cannot read a plain file; a reader of its own, since Python cannot
    # exit while a thread holds the lock of `sys.stdin`.
    with suppress(RuntimeError), os.fdopen(os.dup(0), "rb") as lines:
        while line := lines.readline(messages.MAX_MESSAGE_BYTES):
            loop.call_soon_threadsafe(receive, line)
        loop.call_soon_threadsafe(receive, b"")


def _write(message: Message) -> None:
    with suppress(BrokenPipeError):
        sys.stdout.buffer.write(messages.encode(message) + b"\n")
        sys.stdout.buffer.flush()
