"""One HTTP connection. Each of its requests takes the fast path if it can, and uvicorn's if not."""

import asyncio
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from fuseone.api import fast
from fuseone.service.process.batching import yield_to_batch


class Connection(H11Protocol):
    """uvicorn's other protocol, httptools, drops the body of a request that offers HTTP/2."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._api = self.app.state.api
        self._received = bytearray()  # what neither path has taken yet
        self._answering: asyncio.Task[None] | None = None  # a request on the fast path
        self._stopping = False
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._read()

    def resume_writing(self) -> None:
        super().resume_writing()
        self.loop.call_soon(self._read)

    def on_response_complete(self) -> None:
        self._used = True
        super().on_response_complete()
        self._unset_keepalive_if_required()  # `_watch` does this job for both paths

    def shutdown(self) -> None:
        """The service is stopping. A request that has begun to arrive is still answered."""
        self._stopping = True
        if not self._answering:
            self._pass_to_uvicorn()
            super().shutdown()

    def _read(self) -> None:
        if not self._received or self.transport.is_closing():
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
        if received := bytes(self._received):
            self._received.clear()
            super().data_received(received)

    async def _answer(self, request: fast.FastRequest) -> None:
        try:
            head, body = await fast.respond(self._api, request)
            await yield_to_batch()
        finally:
            self.tasks.discard(self._answering)
            self._answering, self._used = None, True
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

    def _watch(self) -> None:
        """One timer for each period costs less than uvicorn's one for each response."""
        self._used = False
        self._timer = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._used or self._answering or (self.cycle and not self.cycle.response_complete):
            self._watch()
        else:
            self.transport.abort()
