"""An MCP server that is reached over streamable HTTP."""

import asyncio
import base64
import json
import re
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import suppress
from typing import Any

import httpx

from fuseone.client.connection import fresh_id
from fuseone.client.mcp import messages, parsing
from fuseone.client.mcp.messages import Message, NewSession, Undelivered, member

_ACCEPT = "application/json, text/event-stream"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_CONNECT_TIMEOUT_S = 10
_REOPEN_S = 1
# A server gives these before it reads a request. A 5xx from a load balancer may come after.
_REFUSALS = (307, 308, 401, 403, 405, 406, 407, 411, 413, 414, 415, 421, 429, 431)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL, httpx.ProxyError)


class RemoteServer:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = url
        self._http = httpx.AsyncClient(
            headers={**headers, "Accept": _ACCEPT, "Content-Type": "application/json"},
            timeout=httpx.Timeout(None, connect=_CONNECT_TIMEOUT_S),
            limits=httpx.Limits(max_connections=None),
        )
        self._session: dict[str, str] = {}  # the headers that the handshake agreed
        self._schemas: dict[str, Message] = {}
        self._inbox: asyncio.Queue[Message | None] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()
        self._stateless: dict[str, asyncio.Task[None]] = {}
        self._handshake: asyncio.Task[None] | None = None
        self._following: asyncio.Task[None] | None = None
        self._greeting: Message = {}  # the client's `initialize`
        self._lost = False  # the server has ended the session
        self._renewing = asyncio.Lock()

    def send(self, message: Message) -> None:
        method = message.get("method")
        cancelled = str(member(message, "params").get("requestId"))
        if method == "notifications/cancelled" and cancelled in self._stateless:
            self._stateless[cancelled].cancel()  # there, closing the stream is the notice
            return
        task = self._spawn(self._post(message, self._handshake))
        if method in ("initialize", "notifications/initialized"):
            self._handshake = task
        elif messages.is_request(message) and messages.is_stateless(message):
            self._stateless[key := str(message["id"])] = task
            task.add_done_callback(lambda _: self._stateless.pop(key, None))

    async def listen(self, deliver: Callable[[Message], None]) -> None:
        while (message := await self._inbox.get()) is not None:
            deliver(message)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if "Mcp-Session-Id" in self._session:
            with suppress(httpx.HTTPError):
                await self._http.delete(self._url, headers=self._session, timeout=1)
        await self._http.aclose()
        self._inbox.put_nowait(None)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _post(self, message: Message, handshake: asyncio.Task[None] | None) -> None:
        if handshake:
            await asyncio.wait([handshake])
        method = message.get("method")
        if method == "initialize":
            self._greeting, self._session, self._lost = message, {}, False
        answer = await self._in_session(message)
        if self._lost and isinstance(answer, Undelivered) and method != "tools/call":
            # A call is not sent again, since the new session's tools have yet to be checked.
            answer = await self._in_session(message)
        if messages.is_request(message):
            self._inbox.put_nowait(answer)
        if method == "notifications/initialized":
            self._follow_anew()

    async def _in_session(self, message: Message) -> Message:
        if messages.is_request(message):
            async with self._renewing:
                if self._lost and "result" not in await self._renew():
                    return Undelivered(_failure(message, "ended the session, and began no other"))
        return await self._answer(message)

    async def _renew(self) -> Message:
        """Repeats the client's handshake, which a client on stdio would not know to do."""
        self._session = {}
        answer = await self._answer({**self._greeting, "id": fresh_id()})
        if "result" in answer:
            self._lost = False
            await self._answer(messages.notification("notifications/initialized", {}))
            self._follow_anew()
        return answer

    def _follow_anew(self) -> None:
        if self._following:
            self._following.cancel()
        self._following = self._spawn(self._follow())

    async def _answer(self, message: Message) -> Message:
        try:
            return await self._exchange(message)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            failure = _failure(message, f"could not be reached ({type(error).__name__})")
            return Undelivered(failure) if isinstance(error, _NEVER_SENT) else failure

    async def _exchange(self, message: Message) -> Message:
        headers, body = self._headers(message), messages.encode(message)
        async with self._http.stream("POST", self._url, content=body, headers=headers) as response:
            status, answer = response.status_code, None
            if message.get("method") == "initialize" and "Mcp-Session-Id" in response.headers:
                self._session["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
            async for received in _messages(response):
                if "method" in received:
                    self._inbox.put_nowait(received)
                elif messages.is_request(message):
                    answer = received
                    break
        turned_away = _turns_away(status, message, answer)
        answer = {**(answer or _failure(message, f"gave no answer (HTTP {status})"))}
        answer["id"] = message.get("id")
        self._learn(message.get("method"), member(answer, "result"))
        if not turned_away:
            return answer
        session = headers.get("Mcp-Session-Id")
        # The protocol says 404 for a session that is over. Many servers say 400, in words.
        over = status == 404 or (status == 400 and "session" in str(answer["error"]).lower())
        if over and session and session == self._session.get("Mcp-Session-Id") and not self._lost:
            self._lost = True
            self._inbox.put_nowait(NewSession())
        return Undelivered(answer)

    async def _follow(self) -> None:
        """What the server sends by itself, where it offers such a stream."""
        while True:
            with suppress(httpx.HTTPError, ValueError):
                async with self._http.stream("GET", self._url, headers=self._session) as response:
                    if not response.is_success:
                        return
                    async for received in _messages(response):
                        self._inbox.put_nowait(received)
            await asyncio.sleep(_REOPEN_S)

    def _learn(self, method: str | None, result: Message) -> None:
        if method == "initialize" and "protocolVersion" in result:
            self._session["MCP-Protocol-Version"] = str(result["protocolVersion"])
        elif method == "tools/list":
            for tool in messages.tools_of(result):
                self._schemas[tool["name"]] = member(tool, "inputSchema")

    def _headers(self, message: Message) -> dict[str, str]:
        if not messages.is_stateless(message):
            return dict(self._session)
        method, params = message["method"], message["params"]
        headers = {
            "MCP-Protocol-Version": params["_meta"][messages.VERSION_KEY],
            "Mcp-Method": method,
        }
        if (name := params.get(_NAMED_BY.get(method))) is not None:
            headers["Mcp-Name"] = name
        if method == "tools/call":
            headers |= _mirrored(self._schemas.get(str(name), {}), member(params, "arguments"))
        return {name: _header_value(value) for name, value in headers.items()}


def _failure(request: Message, cause: str) -> Message:
    return messages.error(request.get("id"), messages.INTERNAL_ERROR, f"The MCP server {cause}.")


def _turns_away(status: int, request: Message, answer: Message | None) -> bool:
    """Whether the request certainly reached no tool."""
    if answer and "result" in answer:
        return False
    if status not in (400, 404):
        return status in _REFUSALS
    # A server may give one of these two for an error that a tool raised, with the request's id.
    if answer is None or answer["id"] != request.get("id"):
        return True
    code, said = int(answer["error"]["code"]), str(answer["error"]["message"]).lower()
    if messages.is_stateless(request):
        return code == messages.HEADER_MISMATCH
    return code != messages.METHOD_NOT_FOUND if status == 404 else "session" in said


def _mirrored(schema: Message, arguments: Message) -> Iterator[tuple[str, object]]:
    """The arguments that the tool's schema wants repeated in headers."""
    properties = member(schema, "properties")
    for name, value in arguments.items():
        if isinstance(value, dict):
            yield from _mirrored(member(properties, name), value)
        elif value is not None and (header := member(properties, name).get("x-mcp-header")):
            yield f"Mcp-Param-{header}", value


def _header_value(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    if re.fullmatch("[ -~]*", text) and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


async def _messages(response: httpx.Response) -> AsyncIterator[Message]:
    streamed = response.headers.get("Content-Type", "").startswith("text/event-stream")
    data: list[bytes] = []
    async for line in _lines(response):
        if not streamed:
            data.append(line)
        elif line.startswith(b"data:"):
            data.append(line.removeprefix(b"data:"))
        elif not line:
            for message in _parsed(data):
                yield message
            data = []
    for message in _parsed(data):  # some servers leave out the empty line after the last event
        yield message


def _parsed(lines: list[bytes]) -> list[Message]:
    text = parsing.as_text(b"\n".join(lines))
    whole = parsing.parse_whole(text)
    return parsing.salvage(text, more_may_come=False)[0] if whole is None else whole


async def _lines(response: httpx.Response) -> AsyncIterator[bytes]:
    # httpx's own line reader also breaks at U+2028, which JSON strings may hold.
    line = bytearray()
    async for chunk in response.aiter_bytes():
        *ended, rest = chunk.split(b"\n")
        for end in ended:
            yield bytes(line + end).removesuffix(b"\r")
            line.clear()
        line += rest
        if len(line) > messages.MAX_MESSAGE_BYTES:
            raise ValueError("a message is too large")
    if line:
        yield bytes(line)
