"""Sending each of a server's messages down the HTTP response that it belongs to."""

import asyncio
import time
from collections import deque
from typing import NamedTuple

from fuseone.client.connection import fresh_id
from fuseone.client.mcp import messages
from fuseone.client.mcp.gating import ProxySettings
from fuseone.client.mcp.messages import Id, Message, member
from fuseone.client.mcp.relay import Relay
from fuseone.client.mcp.servers import Server

Stream = asyncio.Queue[Message | None]
_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
_MAX_UNDELIVERED = 100


class _Open(NamedTuple):
    stream: Stream
    id: Id
    token: object  # the client's progress token


class Session:
    """One server process. Stateless clients all share one, and their ids may collide, so the
    server sees each request under an id of the proxy's own."""

    def __init__(
        self, server: Server, settings: ProxySettings, *, shared: bool, own_run: bool
    ) -> None:
        self.run = settings.run
        self._own_run = own_run
        self.relay = Relay(server, settings, self._route)
        self.used_at = time.monotonic()
        self._shared = shared
        self._open: dict[str, _Open] = {}
        self._listener: Stream | None = None
        self._undelivered: deque[Message] = deque(maxlen=_MAX_UNDELIVERED)

    @property
    def is_idle(self) -> bool:
        return not self._open and self._listener is None

    def request(self, request: Message, stream: Stream) -> str:
        key, token = fresh_id(), messages.meta(request).get("progressToken")
        self._open[key] = _Open(stream, request["id"], token)
        self.used_at = time.monotonic()
        if token is not None:
            request["params"]["_meta"]["progressToken"] = key
        self.relay.receive({**request, "id": key})
        return key

    def notify(self, message: Message) -> None:
        if message.get("method") != "notifications/cancelled":
            self.relay.receive(message)
        elif not self._shared:  # there, one client could cancel another's request
            cancelled = member(message, "params").get("requestId")
            for key in [key for key, open in self._open.items() if open.id == cancelled]:
                self.cancel(key)

    def cancel(self, key: str) -> None:
        if open := self._open.pop(key, None):
            self.relay.receive(messages.cancellation(key))
            open.stream.put_nowait(None)

    def listen(self, stream: Stream) -> None:
        if self._listener:
            self._listener.put_nowait(None)
        self._listener = stream
        while self._undelivered:
            stream.put_nowait(self._undelivered.popleft())

    def stop_listening(self, stream: Stream) -> None:
        if self._listener is stream:
            self._listener = None

    async def close(self) -> None:
        await self.relay.close()
        for stream in (self._listener, *(open.stream for open in self._open.values())):
            if stream:
                stream.put_nowait(None)
        if self._own_run:
            await self.run.leave()

    def _route(self, message: Message) -> None:
        params = member(message, "params")
        if "method" not in message:
            if open := self._open.pop(message["id"], None):
                _rename_subscription(member(member(message, "result"), "_meta"), open)
                open.stream.put_nowait({**message, "id": open.id})
                open.stream.put_nowait(None)
        elif open := self._open.get(str(params.get("progressToken"))):
            params["progressToken"] = open.token
            open.stream.put_nowait(message)
        elif open := self._open.get(str(messages.meta(message).get(_SUBSCRIPTION))):
            _rename_subscription(messages.meta(message), open)
            open.stream.put_nowait(message)
        elif not self._shared:
            self._route_unowned(message)

    def _route_unowned(self, message: Message) -> None:
        newest = next(reversed(self._open.values()), None)
        if stream := self._listener or (newest.stream if newest else None):
            stream.put_nowait(message)
        else:
            self._undelivered.append(message)


def _rename_subscription(meta: Message, open: _Open) -> None:
    if _SUBSCRIPTION in meta:
        meta[_SUBSCRIPTION] = open.id
