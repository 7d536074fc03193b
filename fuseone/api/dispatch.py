"""Serves the route table as a bare ASGI application.

A framework's handler costs about as much as a whole decision, and this is all that the API needs.
"""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from http import HTTPStatus
from types import AsyncGeneratorType
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from msgspec.structs import replace

from fuseone.api.bodies import convert, read_body
from fuseone.api.intake import Intake, Receive
from fuseone.api.route import Reply, Route
from fuseone.api.routes import all_routes
from fuseone.gate.errors import NotFoundError, ProblemError, UnavailableError
from fuseone.service.access.authentication import refused
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.process.batching import yield_to_batch
from fuseone.service.process.logs import log_crash

Scope = Mapping[str, Any]
Send = Callable[[dict[str, Any]], Awaitable[None]]
Given = Mapping[bytes, bytes]  # a request's headers, by their names in lower case
Headers = list[tuple[bytes, bytes]]

MAX_IN_HAND = 2000

_TRACE = re.compile(rb"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}(?:-.*)?")
_encode = msgspec.json.Encoder().encode
_JSON = (b"content-type", b"application/json")
_UNCACHED = (b"cache-control", b"no-store")


class WrongMethodError(ProblemError):
    status = 405


class Api:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._intake = Intake()
        self._in_hand = 0
        # By the path's last part where that is fixed, so that few patterns are ever tried.
        self._routes: dict[str, list[tuple[re.Pattern[str], Route]]] = {}
        self._paths = {route.path for route in all_routes()}
        for route in all_routes():
            pattern = re.compile(re.sub(r"\\{\w+\\}", "([^/\0]+)", re.escape(route.path)))
            last = route.path.rpartition("/")[2]
            self._routes.setdefault("" if "{" in last else last, []).append((pattern, route))

    def close(self) -> None:
        self._intake.close()

    def serves(self, path: str) -> bool:
        return path.startswith("/v1/") or path in self._paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = scope["method"], scope["path"], scope["query_string"], dict(scope["headers"])
        status, headers, content = await self.respond(*request, receive)
        start = {"type": "http.response.start", "status": status, "headers": headers}
        if isinstance(content, bytes):
            await send(start)
            await send({"type": "http.response.body", "body": content})
        else:
            await _stream(content, start, send)

    async def respond(
        self, method: str, path: str, query: bytes, headers: Given, body: bytes | Receive
    ) -> tuple[int, Headers, bytes | AsyncGenerator[bytes]]:
        """`body` is a small one that has arrived, or the way to receive one."""
        try:
            route, parts = self._find(method, path)
            answer = await self._answer(route, parts, query, headers, body)
            status, fields = route.statuses[0], [_JSON]
            if type(answer) is Reply:
                status, fields, answer = answer.status, _headers(answer), answer.body
        except Exception as error:
            status, fields, answer = _problem(error)
        self._service.meter.answered(status)
        fields.append(_UNCACHED)
        if type(answer) is AsyncGeneratorType:
            return status, fields, answer
        content = answer if type(answer) is bytes else _encode(answer)
        fields.append((b"content-length", b"%d" % len(content)))
        return status, fields, content

    def _find(self, method: str, path: str) -> tuple[Route, tuple[str, ...]]:
        allowed = []
        for last in (path.rpartition("/")[2], ""):
            for pattern, route in self._routes.get(last, ()):
                if found := pattern.fullmatch(path):
                    if route.method == method or (method == "HEAD" and route.public):
                        return route, found.groups()
                    allowed.append(route.method)
        if allowed:
            allow = ", ".join(sorted(set(allowed)))
            raise WrongMethodError("method_not_allowed", f"This route takes {allow}.", allow=allow)
        raise NotFoundError("route_not_found", "There is no such route. /openapi.json lists them.")

    async def _answer(
        self,
        route: Route,
        parts: tuple[str, ...],
        query: bytes,
        headers: Given,
        body: bytes | Receive,
    ) -> Any:
        service = self._service
        if route.public:
            return await route.operation(service, None)
        if self._in_hand >= MAX_IN_HAND:
            raise UnavailableError("overloaded", "The service is at capacity. Try again.")
        counted = route.method == "POST"  # long polls have a bound of their own
        self._in_hand += counted
        try:
            who = await self._authenticate(route, headers)
            arguments: list[Any] = [service, who, *parts]
            if route.query:
                pairs = parse_qsl(query.decode("latin-1"))
                arguments.append(convert(dict(pairs), route.query, from_text=True))
            if route.body is None:
                return await route.operation(*arguments)
            if not isinstance(body, bytes):
                size = int(headers.get(b"content-length", 0))
                async with self._intake.receiving(who.id, size, body, route.body) as request:
                    return await route.operation(*arguments, request)
            request = read_body(body, route.body)
            await yield_to_batch()
            return await route.operation(*arguments, request)
        finally:
            self._in_hand -= counted

    async def _authenticate(self, route: Route, headers: Given) -> Caller:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise refused()
        if not route.commits:
            await self._service.ledger.refresh()
        who = await self._service.authenticator.authenticate(token.strip())
        if b"traceparent" in headers and (trace := _TRACE.fullmatch(headers[b"traceparent"])):
            return replace(who, trace=trace[1].decode())
        return who


def _headers(reply: Reply) -> Headers:
    headers = [(b"content-type", reply.content_type.encode())]
    if reply.filename:
        name = re.sub(r"[^A-Za-z0-9._-]", "_", reply.filename)
        headers.append((b"content-disposition", f'attachment; filename="{name}"'.encode()))
    return headers


async def _stream(chunks: AsyncGenerator[bytes], start: dict[str, Any], send: Send) -> None:
    """An error half-way breaks the connection, so that a cut file cannot pass for a whole one."""
    async with aclosing(chunks):
        await send(start)
        async for chunk in chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body", "body": b""})


def _problem(error: Exception) -> tuple[int, Headers, object]:
    if not isinstance(error, ProblemError):
        log_crash("request_failed", error)
        error = ProblemError("internal_error", "The service failed. Its log says where.")
    status = error.status
    headers = [(b"content-type", b"application/problem+json")]
    if status in (429, 503):
        headers.append((b"retry-after", b"1"))
    elif status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    elif status == 405:
        headers.append((b"allow", str(error.more["allow"]).encode()))
    detail = error.detail.encode(errors="backslashreplace").decode()
    document = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    return status, headers, document | {"code": error.code, "detail": detail} | error.more
