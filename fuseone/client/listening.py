"""No client keeps a connection, or memory, by being slow. For the service, gateway and proxy."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, Literal

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

# What a connection waits for its client to send, or to take.
Awaited = Literal["request", "headers", "body", "reading"]

LIMITS_S: dict[Awaited, float] = {"request": 75, "headers": 10, "body": 35, "reading": 60}
SLOWEST_BYTES_PER_S = 8 * 1024  # what is sent or taken wins time back at this rate
CHECK_EVERY_S = 2.5
MAX_CONNECTIONS = 20_000
MAX_UNREAD_BYTES = 128 * 2**20  # of answers, for all clients together
_LOOKED_AT = 64

_watches: dict["Watch", None] = {}  # the oldest first
_unread: dict["Watch", None] = {}


@cache
def most_connections() -> int:
    """Raises the limit on open files, and leaves a quarter of it for the process's own use."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_CONNECTIONS if hard < 0 else min(hard, 2 * MAX_CONNECTIONS)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return MAX_CONNECTIONS if soft < 0 else min(soft * 3 // 4, MAX_CONNECTIONS)


class Watch:
    """Closes one connection if its client takes too long. A timer for each period costs less than
    one for each request."""

    def __init__(self, transport: asyncio.Transport, awaited: Callable[[], Awaited | None]) -> None:
        """`awaited` gives None while it is the server's turn."""
        self.answered = False  # since the last check
        self.moved_bytes = 0
        self._transport, self._ask = transport, awaited
        self._is_new = True
        self._awaited: Awaited | None = "headers"
        self._waited_s = 0.0
        self._unread_bytes = 0
        self._timer = asyncio.get_running_loop().call_later(CHECK_EVERY_S, self._check)
        is_full = len(_watches) >= most_connections()
        _watches[self] = None
        if is_full:
            (_least_deserving(self) or self).abort()

    def end(self) -> None:
        self._timer.cancel()
        _watches.pop(self, None)
        _unread.pop(self, None)

    def abort(self) -> None:
        self.end()
        self._transport.abort()

    def fell_behind(self) -> None:
        """The client has more to read than its socket holds."""
        _unread[self] = None
        while sum(each._transport.get_write_buffer_size() for each in _unread) > MAX_UNREAD_BYTES:
            next(iter(_unread)).abort()

    def caught_up(self) -> None:
        _unread.pop(self, None)
        self.moved_bytes += 2**16

    def awaited(self) -> Awaited | None:
        if self._transport.get_write_buffer_size():
            return "reading"
        awaited, self._is_new = self._ask(), self._is_new and not self.answered
        return "headers" if awaited == "request" and self._is_new else awaited

    def _check(self) -> None:
        awaited, unread = self.awaited(), self._transport.get_write_buffer_size()
        self._waited_s += CHECK_EVERY_S
        if self.answered or awaited != self._awaited:
            self._waited_s = 0
        elif awaited in ("body", "reading"):
            moved = self.moved_bytes + max(self._unread_bytes - unread, 0)
            self._waited_s = max(self._waited_s - moved / SLOWEST_BYTES_PER_S, 0)
        self._is_new = self._is_new and not self.answered
        self._awaited, self._unread_bytes = awaited, unread
        self.answered, self.moved_bytes = False, 0
        if awaited and self._waited_s >= LIMITS_S[awaited]:
            self.abort()
        else:
            self._timer = asyncio.get_running_loop().call_later(CHECK_EVERY_S, self._check)

    def claim(self) -> tuple[bool, bool, bool, float]:
        """To its place, when there are too many connections. The least goes first."""
        awaited = self.awaited()
        return awaited is None, not self._is_new, self.answered, -self._waited_s


def _least_deserving(newcomer: Watch) -> Watch | None:
    """Of the oldest few, one that waits for its client. The others go to the back."""
    oldest = [each for each in islice(_watches, _LOOKED_AT) if each is not newcomer]
    least = min(oldest, key=Watch.claim, default=None)
    for each in oldest:
        if each.claim()[:2] != (False, False):
            _watches[each] = _watches.pop(each)
    return least if least and least.awaited() else None


class WatchedProtocol(H11Protocol):
    """uvicorn's other protocol, httptools, drops the body of a request that offers HTTP/2."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.watch = Watch(transport, self.awaited)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.watch.end()

    def data_received(self, data: bytes) -> None:
        self.watch.moved_bytes += len(data)
        super().data_received(data)

    def pause_writing(self) -> None:
        super().pause_writing()
        self.watch.fell_behind()

    def resume_writing(self) -> None:
        super().resume_writing()
        self.watch.caught_up()

    def on_response_complete(self) -> None:
        self.watch.answered = True
        super().on_response_complete()
        self._unset_keepalive_if_required()  # the watch does this job

    def awaited(self) -> Awaited | None:
        if self.conn.their_state is h11.SEND_BODY:
            return None if self.flow.read_paused else "body"
        if self.cycle and not self.cycle.response_complete:
            return None
        return "headers" if self.conn.trailing_data[0] else "request"
