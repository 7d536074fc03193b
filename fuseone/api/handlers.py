"""The API's Litestar handlers. Each admits a request, authenticates it, decodes it and calls."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl

from litestar import Request, Response
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.types import Receive
from msgspec.structs import replace

from fuseone.api.bodies import convert, read_body
from fuseone.api.intake import SMALL_BYTES, Intake, require_unencoded
from fuseone.api.offloading import ON_THE_LOOP_US, WORST_BYTES_PER_US, in_helper
from fuseone.api.route import Route
from fuseone.api.routes import all_routes
from fuseone.gate.errors import UnavailableError
from fuseone.service.access.authentication import refused
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.readiness import schema_too_new
from fuseone.trail.effort import UNLIMITED, TooHeavyError, allowance_us, spend_on_parsing

Headers = Mapping[bytes, bytes]  # by their names in lower case

MAX_IN_FLIGHT = 2000

_TRACE = re.compile(rb"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(?:-.*)?")
# Litestar ignores empty segments, so an id left empty would reach another route.
_BAD_SEGMENT = re.compile(rb"//|/$|%00|%2f", re.IGNORECASE)
_UNVERSIONED = {route.path for route in all_routes() if not route.path.startswith("/v1/")}


def is_api(path: str) -> bool:
    return path.startswith("/v1/") or path in _UNVERSIONED


async def authenticate(service: Service, headers: Headers, *, commits: bool = False) -> Caller:
    """The bearer token's caller, for the API and the console. `commits` is as in `Route`."""
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer":
        raise refused()
    if not commits:
        await service.ledger.refresh()
    who = await service.authenticator.authenticate(token.strip())
    if b"traceparent" in headers and (trace := _TRACE.fullmatch(headers[b"traceparent"])):
        span = trace[2].decode() if trace[2].strip(b"0") else None
        return replace(who, trace=trace[1].decode(), parent_span=span)
    return who


class Api:
    """A worker's service, and the requests that it has in flight."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.intake = Intake()
        self._in_flight = 0

    async def call(
        self,
        route: Route,
        parameters: Iterable[str],
        query: bytes,
        headers: Headers,
        body: bytes | Receive,
    ) -> Any:
        """`body` is a small one that has arrived, or the way to receive one."""
        service = self.service
        if route.public:
            return await route.operation(service, None)
        if self._in_flight >= MAX_IN_FLIGHT:
            raise UnavailableError("overloaded", "The service is at capacity. Try again.")
        counted = route.method == "POST"  # long polls have a limit of their own
        if counted and service.readiness.is_outdated:
            raise schema_too_new()
        self._in_flight += counted
        try:
            who = await authenticate(service, headers, commits=route.commits)
            if route.commits:
                service.pacer.gate_requests += 1
            elif route.lane:
                await service.pacer.admit(route.lane, who.id)
            arguments: list[Any] = [*parameters]
            if route.query:
                pairs = parse_qsl(query.decode("latin-1"))
                arguments.append(convert(dict(pairs), route.query, from_text=True))
            if route.body is None:
                return await route.operation(service, who, *arguments)
            if b"content-encoding" in headers:
                require_unencoded(headers[b"content-encoding"])
            if isinstance(body, bytes):
                return await self._with_small_body(route, who, arguments, body)
            size = int(headers.get(b"content-length", 0))
            async with self.intake.receiving(who.id, size, body) as chunks:
                if (size := sum(map(len, chunks))) <= SMALL_BYTES:
                    return await self._with_small_body(route, who, arguments, b"".join(chunks))
                needed_us = size // WORST_BYTES_PER_US
                return await in_helper(service, who, route, arguments, chunks, needed_us)
        except UnavailableError as error:
            if route.commits:
                service.readiness.note(error)
            raise
        finally:
            self._in_flight -= counted

    async def _with_small_body(
        self, route: Route, who: Caller, arguments: list[Any], body: bytes
    ) -> Any:
        assert route.body
        before = allowance_us.set(ON_THE_LOOP_US)
        try:
            spend_on_parsing(body)
            request = read_body(body, route.body)
            if not (route.commits or route.portable):
                allowance_us.set(UNLIMITED)
            await self.service.ledger.yield_to_batch()
            return await route.operation(self.service, who, *arguments, request)
        except TooHeavyError as error:
            needed_us = error.needed_us
        finally:
            allowance_us.reset(before)
        return await in_helper(self.service, who, route, arguments, [body], needed_us)


def handler_of(route: Route) -> HTTPRouteHandler:
    """Litestar does not decode the body, because callers' JSON must be kept byte for byte."""

    async def handle(request: Request[Any, Any, Any]) -> Response[Any]:
        scope, parameters = request.scope, request.path_params.values()
        if _BAD_SEGMENT.search(scope["raw_path"]):
            raise NotFoundException
        answer = await request.app.state.api.call(
            route, parameters, scope["query_string"], dict(scope["headers"]), request.receive
        )
        return answer if isinstance(answer, Response) else Response(answer)

    methods: Any = [route.method, "HEAD"] if route.public else [route.method]
    path = route.path.replace("}", ":str}")
    return HTTPRouteHandler(path, http_method=methods, status_code=route.statuses[0])(handle)
