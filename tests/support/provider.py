"""A scripted stand-in for model providers, on loopback.

It speaks OpenAI Chat Completions, OpenAI Responses and Anthropic Messages, streaming and not.

    with Provider() as provider:
        provider.script(Reply(calls=[Call("get_order", {"id": 7})]), Reply("Done."), Failure(429))
        client = openai.OpenAI(base_url=provider.openai_url, api_key="test")

When the script has run out, `provider.answer(request)` gives each reply.
"""

import asyncio
import json
import os
import threading
from collections import deque
from dataclasses import dataclass, field
from http import HTTPStatus

import httptools
import uvloop

from tests.support.provider_formats import FORMATS, Call, Reply

__all__ = ["Call", "Failure", "Provider", "Reply", "Request", "environment_without_providers"]


def environment_without_providers(**added):
    """This process's environment without any provider's key, base URL or proxy."""
    prefixes = ("OPENAI", "ANTHROPIC", "CLAUDE", "AZURE", "AWS", "GOOGLE", "GEMINI", "FUSEONE_")
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(prefixes) and not name.upper().endswith("_PROXY")
    } | added


@dataclass
class Failure:
    """An HTTP error, in the provider's shape unless `body` gives other bytes."""

    status: int = 500
    message: str = "The stand-in failed."
    headers: dict = field(default_factory=dict)
    body: bytes | None = None


@dataclass
class Request:
    method: str
    path: str  # with its query
    headers: dict  # by lower-case name
    raw: bytes
    hung_up: bool = False  # the client left before the answer's end

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def api(self):
        """'chat', 'responses', 'messages', or None for a route that does not generate."""
        last = self.path.partition("?")[0].rpartition("/")[2]
        apis = {"completions": "chat", "responses": "responses", "messages": "messages"}
        return apis.get(last) if self.method == "POST" else None


class Provider:
    def __init__(self, answer=None, port=0, remember=True):
        self.answer = answer or (lambda request: Reply("Done."))
        self.requests = []  # those that generate
        self.other_requests = []
        self._script = deque()
        self._port, self._remember = port, remember
        self._connections = set()

    def script(self, *replies):
        """Replaces the script, and forgets earlier requests. A reply may be a function of one."""
        self._script = deque(replies)
        self.requests.clear()
        self.other_requests.clear()

    def __enter__(self):
        self._loop = uvloop.new_event_loop()
        listening = self._loop.create_server(
            lambda: _Connection(self), "127.0.0.1", self._port, backlog=2048
        )
        self._server = self._loop.run_until_complete(listening)
        self.anthropic_url = self.url = "http://{}:{}".format(
            *self._server.sockets[0].getsockname()
        )
        self.openai_url = f"{self.url}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _close(self):
        self._server.close()
        for connection in list(self._connections):
            connection.transport.abort()
        await asyncio.sleep(0.01)

    def _next_reply(self, request):
        if self._remember:
            self.requests.append(request)
        reply = self._script.popleft() if self._script else self.answer
        return reply(request) if callable(reply) else reply


class _Connection(asyncio.Protocol):
    def __init__(self, provider):
        self.provider, self.parser, self.task = provider, httptools.HttpRequestParser(self), None

    def connection_made(self, transport):
        self.transport = transport
        self.provider._connections.add(self)

    def connection_lost(self, error):
        self.provider._connections.discard(self)
        if self.task and self.task.cancel():
            self.request.hung_up = True

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_message_begin(self):
        self.path, self.headers, self.pieces = b"", {}, []

    def on_url(self, url):
        self.path += url

    def on_header(self, name, value):
        self.headers[name.decode().lower()] = value.decode("latin-1")

    def on_body(self, body):
        self.pieces.append(body)

    def on_message_complete(self):
        method = self.parser.get_method().decode()
        self.request = Request(method, self.path.decode(), self.headers, b"".join(self.pieces))
        self.task = asyncio.ensure_future(self.respond(self.request))
        self.task.add_done_callback(self.finished)

    def finished(self, task):
        if not task.cancelled() and task.exception():  # a broken script must not look like a hang
            self.send(500, {}, repr(task.exception()).encode())
            self.transport.close()

    def head(self, status, headers):
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase if status != 529 else 'Busy'}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([*lines, "", ""]).encode()

    def send(self, status, headers, body, cut=False):
        headers = {"content-type": "application/json", "content-length": len(body), **headers}
        sent = b"" if self.request.method == "HEAD" else body[: len(body) // 2] if cut else body
        self.transport.write(self.head(status, headers) + sent)

    async def respond(self, request):
        if request.api is None:
            self.provider.other_requests.append(request)
            counting = "count_tokens" in request.path or "input_tokens" in request.path
            answer = {"input_tokens": 10} if counting else {"object": "list", "data": []}
            return self.send(200, {}, json.dumps(answer).encode())
        reply, wire, body = self.provider._next_reply(request), FORMATS[request.api], request.body
        if isinstance(reply, Failure):
            error = json.dumps(wire.error(reply.status, reply.message)).encode()
            return self.send(reply.status, reply.headers, reply.body or error)
        if body.get("stream"):
            await self.stream(wire, reply, body)
        else:
            await _pause(reply)
            whole = json.dumps(wire.whole(reply, body)).encode()
            self.send(200, reply.headers, whole, cut=reply.cut_after is not None)
        if reply.cut_after is not None:
            self.transport.close()
        return None

    async def stream(self, wire, reply, body):
        headers = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        self.transport.write(self.head(200, headers | reply.headers))
        events = list(wire.events(reply, body))[: reply.cut_after]
        if reply.error_after is not None:
            events = [*events[: reply.error_after], wire.error_event("The stand-in failed.")]
        for number, event in enumerate(events):
            if number == reply.pause_after:
                await _pause(reply)
            named = isinstance(event, dict) and "type" in event
            data = event if isinstance(event, str) else json.dumps(event)
            text = ((f"event: {event['type']}\n" if named else "") + f"data: {data}\n\n").encode()
            self.transport.write(b"%x\r\n%s\r\n" % (len(text), text))
        if reply.cut_after is None:
            self.transport.write(b"0\r\n\r\n")


async def _pause(reply):
    while reply.until is not None and not reply.until.is_set():
        await asyncio.sleep(0.02)
    if reply.delay_s:
        await asyncio.sleep(reply.delay_s)
