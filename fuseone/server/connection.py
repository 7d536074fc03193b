"""One HTTP connection. Each of its requests takes the fast path if it can, and uvicorn's if not."""

import asyncio
from typing import Any

import h11
from uvicorn.protocols.http.flow_control import FlowControl

from fuseone.api import fast
from fuseone.client.listening import Awaited, WatchedProtocol

# h11 takes as long over a chunk of one byte as over one of a thousand.
MOST_LINES_AT_ONCE = 500


class _Flow(FlowControl):
    is_behind = False  # what has arrived is still being parsed

    def resume_reading(self) -> None:
        if not self.is_behind:
            super().resume_reading()


class Connection(WatchedProtocol):
    flow: _Flow

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._api = self.app.state.api
        self._received = bytearray()  # what neither path has taken yet
        self._answering: asyncio.Task[None] | None = None  # a request on the fast path
        self._stopping = False
        self.flow = _Flow(transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._read()

    def resume_writing(self) -> None:
        super().resume_writing()
        self.loop.call_soon(self._read)

    def awaited(self) -> Awaited | None:
        if self._answering:
            return None
        awaited = super().awaited()
        return "body" if awaited == "request" and self._received else awaited

    def shutdown(self) -> None:
        """The service is stopping. A request that has begun to arrive is still answered."""
        self._stopping = True
        if not self._answering:
            self._pass_to_uvicorn()
            super().shutdown()

    def _read(self) -> None:
        if not self._received or self.transport.is_closing() or self.flow.is_behind:
            return
        if self._answering:
            self.flow.pause_reading()
        elif self.conn.their_state is not h11.IDLE or self.conn.trailing_data[0]:
            self._pass_to_uvicorn()  # which is part of the way through a request
        elif self.flow.write_paused:  # the client is not reading its responses
            self.flow.pause_reading()
        else:
            self.flow.resume_reading()
            if not (found := fast.read_request(self._received)):
                self._pass_to_uvicorn()
            elif len(self._received) >= found[1]:
                del self._received[: found[1]]
                self._answering = self.loop.create_task(self._answer(found[0]))
                self.tasks.add(self._answering)

    def _pass_to_uvicorn(self) -> None:
        if self.flow.is_behind:
            return
        if self._received.count(b"\r\n") > MOST_LINES_AT_ONCE:
            self.flow.pause_reading()
            self.flow.is_behind = True
            self._pass_a_slice()
        elif received := bytes(self._received):
            self._received.clear()
            super().data_received(received)

    def _pass_a_slice(self) -> None:
        received = bytes(self._received[: 4 * MOST_LINES_AT_ONCE])
        del self._received[: len(received)]
        if not self.transport.is_closing():
            super().data_received(received)
        if self._received and not self.transport.is_closing():
            self.loop.call_soon(self._pass_a_slice)
        else:
            self.flow.is_behind = False
            self.flow.resume_reading()

    async def _answer(self, request: fast.FastRequest) -> None:
        try:
            head, body = await fast.respond(self._api, request)
            await self._api.service.ledger.yield_to_batch()
        finally:
            self.tasks.discard(self._answering)
            self._answering, self.watch.answered = None, True
        if self.transport.is_closing():
            return
        for header in self.server_state.default_headers:
            head += b"%b: %b\r\n" % header
        if self._stopping:
            self.transport.write(b"%bconnection: close\r\n\r\n%b" % (head, body))
            self.transport.close()
        else:
            self.transport.write(b"%b\r\n%b" % (head, body))
            self._read()
