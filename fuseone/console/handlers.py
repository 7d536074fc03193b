"""Declaring the console's handlers. Each function takes a `Visit` and its path's parameters."""

from collections.abc import Awaitable, Callable
from hashlib import sha256
from typing import Any

from litestar import Response
from litestar.handlers import HTTPRouteHandler
from msgspec import json

from fuseone.console import access
from fuseone.console.access import AnyRequest
from fuseone.console.visit import Visit, begin_visit, read_form, service_of
from fuseone.service import submissions
from fuseone.store.pacing import Lane

View = Callable[..., Awaitable[Response[Any]]]
Decorator = Callable[[View], HTTPRouteHandler]


def public(method: Any, path: str) -> Decorator:
    """For somebody who is not signed in. Its function takes the request."""
    return HTTPRouteHandler(path, http_method=method, status_code=200)


def screen(path: str, *, lane: Lane = "reports") -> Decorator:
    """`lane` is where it waits while the Gate is busy."""

    def decorate(view: View) -> HTTPRouteHandler:
        async def handle(request: AnyRequest) -> Response[Any]:
            visit = await begin_visit(request)
            await visit.service.pacer.admit(lane, visit.who.id)
            return await view(visit, **request.path_params)

        return public("GET", path)(handle)

    return decorate


def action(path: str, *, once: bool = True, lane: Lane | None = None) -> Decorator:
    """A form's POST. However often it is sent, it acts once, and each time says what it did.

    Its function reports an effect through `visit.done` or `visit.record`. One that reads much
    has a `lane`, as a screen does.
    """

    def decorate(view: View) -> HTTPRouteHandler:
        async def handle(request: AnyRequest) -> Response[Any]:
            access.require_same_origin(request, service_of(request))
            request.state.form = form = await read_form(request)
            visit = await begin_visit(request)
            access.require_csrf_token(request, form)
            if lane:
                await visit.service.pacer.admit(lane, visit.who.id)
            if once and form.get("form_id"):
                return await _once(visit, view)
            return await view(visit, **request.path_params)

        return public("POST", path)(handle)

    return decorate


async def _once(visit: Visit, view: View) -> Response[Any]:
    """The random `form_id` is not stored, so nobody can test a guess at the other fields."""
    fields = visit.form | {"csrf_token": ""}
    key = sha256(json.encode([visit.who.id, visit.path, fields], order="sorted")).hexdigest()
    if earlier := await submissions.begin(visit.service, key):
        return visit.done(*earlier)
    try:
        return await view(visit, **visit.request.path_params)
    finally:
        await submissions.end(visit.service, key, visit.outcome)
