"""One client's conversation with one server."""

import asyncio
from collections.abc import Callable

from fuseone.client.mcp import messages
from fuseone.client.mcp.gating import Gating, ProxySettings
from fuseone.client.mcp.messages import Message, NewSession, ProtocolError, member
from fuseone.client.mcp.servers import Server
from fuseone.client.mcp.upstream import Upstream

MAX_OPEN_REQUESTS = 1000


class Relay:
    """Each request is a task of its own, so one that waits for a person holds up no other."""

    def __init__(
        self, server: Server, settings: ProxySettings, to_client: Callable[[Message], None]
    ) -> None:
        self._to_client = to_client
        self._upstream = Upstream(server, self._from_server)
        self._gating = Gating(settings, self._upstream, to_client)
        self._open: dict[str, asyncio.Task[None]] = {}
        self.server_gone = self._upstream.listening

    def receive(self, message: Message) -> None:
        if messages.is_request(message):
            self._start(message)
            return
        method = message.get("method")
        if method == "notifications/cancelled":
            if task := self._open.get(str(member(message, "params").get("requestId"))):
                task.cancel()
        # Without an id, `tools/call` could still run on a lax server, and could not be gated.
        elif method is None or method.startswith("notifications/"):
            # Behind the requests that came before it, whose tasks have yet to take a first step.
            asyncio.get_running_loop().call_soon(self._upstream.send, message)

    async def drain(self, timeout_s: float) -> None:
        """Lets open requests finish, except subscriptions and those that wait for a person."""
        until = asyncio.get_running_loop().time() + timeout_s
        while asyncio.get_running_loop().time() < until and (working := self._working()):
            await asyncio.wait(working, timeout=0.1)

    async def close(self) -> None:
        tasks = list(self._open.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._gating.close()
        await self._upstream.close()

    def _working(self) -> list[asyncio.Task[None]]:
        return [
            task
            for key, task in self._open.items()
            if key not in self._gating.waiting and task.get_name() != "subscriptions/listen"
        ]

    def _start(self, request: Message) -> None:
        id, key = request["id"], str(request["id"])
        if key in self._open:
            # Its answer could be taken for that of the open request, so it gets none of its own.
            self._to_client(
                messages.error(None, messages.INVALID_REQUEST, f"The id {id!r} is in use.")
            )
        elif len(self._open) >= MAX_OPEN_REQUESTS:
            text = f"{MAX_OPEN_REQUESTS} requests are open already."
            self._to_client(messages.error(id, messages.INTERNAL_ERROR, text))
        else:
            self._open[key] = asyncio.create_task(self._answer(request), name=request["method"])
            self._open[key].add_done_callback(lambda task: self._forget(key, task))

    def _forget(self, key: str, task: object) -> None:
        if self._open.get(key) is task:
            del self._open[key]

    async def _answer(self, request: Message) -> None:
        try:
            answer = await self._gating.answer(request)
        except ProtocolError as error:
            answer = error.reply
        except Exception as error:  # the client must not be left waiting, whatever went wrong
            text = f"The FuseOne proxy failed ({type(error).__name__})."
            answer = messages.error(request["id"], messages.INTERNAL_ERROR, text)
        # First, since the client may use the id again as soon as it has the answer.
        self._forget(str(request["id"]), asyncio.current_task())
        self._to_client(answer)

    def _from_server(self, message: Message) -> None:
        if isinstance(message, NewSession):
            self._gating.forget_definitions()
            return
        if message["method"] == "notifications/tools/list_changed":
            self._gating.forget_definitions()
        # Answers reach the client through tasks, which this must not overtake.
        asyncio.get_running_loop().call_soon(self._to_client, message)
