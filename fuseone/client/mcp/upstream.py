"""Requests to the server, matched with their answers."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fuseone.client.connection import fresh_id
from fuseone.client.errors import FuseOneError
from fuseone.client.mcp import messages
from fuseone.client.mcp.messages import Message, NewSession, Undelivered, member
from fuseone.client.mcp.servers import ChildServer, Server, gone

_MAX_PAGES = 1000
_UNADDRESSED_GRACE_S = 1


class Target(NamedTuple):
    """A command to start, or one URL and the headers that it needs."""

    command: Sequence[str]
    headers: Mapping[str, str] = {}

    @property
    def is_remote(self) -> bool:
        return self.command[0].lower().startswith(("http://", "https://"))

    async def open(self) -> Server:
        if not self.is_remote:
            return await ChildServer.start(self.command)
        from fuseone.client.mcp.remote import RemoteServer  # httpx is slow to import

        return RemoteServer(self.command[0], self.headers)


class Upstream:
    """`on_unsolicited` gets the server's notifications and its own requests."""

    def __init__(self, server: Server, on_unsolicited: Callable[[Message], None]) -> None:
        self.send = server.send
        self._server, self._on_unsolicited = server, on_unsolicited
        self._waiting: dict[str, asyncio.Future[Message | None]] = {}
        self._revisions_served: set[str] = set()
        self._unaddressed: list[Message] = []  # errors with no id
        self._suspects: set[asyncio.Future[Message | None]] = set()  # the requests they may mean
        self.listening = asyncio.create_task(self._listen())

    async def request(self, request: Message) -> Message:
        """The server's answer. Cancelling this cancels the request."""
        if self.listening.done():
            return Undelivered(gone(request))
        key = str(request["id"])
        self._waiting[key] = asyncio.get_running_loop().create_future()
        self.send(request)
        try:
            answer = await self._waiting[key] or gone(request)
        except asyncio.CancelledError:
            self.send(messages.cancellation(request["id"]))
            raise
        finally:
            del self._waiting[key]
        answer["id"] = request["id"]
        return Undelivered(answer) if self._refuses_revision(request, answer) else answer

    def _refuses_revision(self, request: Message, answer: Message) -> bool:
        """A tool can fail with any error code after it has acted. This one is believed only of a
        revision that the server has never answered in."""
        revision = str(messages.meta(request).get(messages.VERSION_KEY))
        if "result" in answer and messages.is_stateless(request):
            self._revisions_served.add(revision)
        error = member(answer, "error")
        return (
            error.get("code") == messages.UNSUPPORTED_VERSION
            and member(error, "data").get("requested") == revision
            and revision not in self._revisions_served
        )

    async def ask(self, method: str, params: Message) -> Message:
        """The result of a request of the proxy's own."""
        request = {"jsonrpc": "2.0", "id": fresh_id(), "method": method, "params": params}
        answer = await self.request(request)
        if "result" not in answer:
            said = member(answer, "error").get("message")
            raise FuseOneError(f"the MCP server did not answer {method}: {said!a}")
        return member(answer, "result")

    async def list_tools(self, meta: Message) -> list[Message]:
        tools: list[Message] = []
        params: Message = {"_meta": meta} if meta else {}
        for _ in range(_MAX_PAGES):
            result = await self.ask("tools/list", params)
            tools += messages.tools_of(result)
            if not result.get("nextCursor"):
                return tools
            params = {**params, "cursor": result["nextCursor"]}
        raise FuseOneError(f"the MCP server's tool list has more than {_MAX_PAGES} pages")

    async def close(self) -> None:
        await self._server.close()
        self.listening.cancel()

    async def _listen(self) -> None:
        try:
            await self._server.listen(self._deliver)
        finally:
            for waiting in self._waiting.values():
                if not waiting.done():
                    waiting.set_result(None)

    def _deliver(self, message: Message) -> None:
        if "method" in message or isinstance(message, NewSession):
            self._on_unsolicited(message)
        elif message.get("id") is None:
            self._note_unaddressed(message)
        # Any other answer is dropped: it would reach the client unrecorded.
        elif (waiting := self._waiting.get(str(message["id"]))) and not waiting.done():
            waiting.set_result(message)

    def _note_unaddressed(self, answer: Message) -> None:
        """An error with no id is for whichever of the open requests gets no other answer. But
        "method not found" is how some servers answer a notification."""
        code = member(answer, "error").get("code")
        if code not in (None, messages.METHOD_NOT_FOUND) and self._waiting:
            if not self._unaddressed:
                asyncio.get_running_loop().call_later(_UNADDRESSED_GRACE_S, self._address)
            self._unaddressed = [*self._unaddressed[-len(self._waiting) :], answer]
            self._suspects |= set(self._waiting.values())

    def _address(self) -> None:
        self._suspects = {each for each in self._suspects if not each.done()}
        if len(self._suspects) > len(self._unaddressed):
            asyncio.get_running_loop().call_later(_UNADDRESSED_GRACE_S, self._address)
            return
        for waiting, answer in zip(self._suspects, self._unaddressed, strict=False):
            waiting.set_result(answer)
        self._suspects, self._unaddressed = set(), []
