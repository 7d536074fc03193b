"""Signing in and out."""

import re
import secrets
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from litestar import Response
from litestar.response import Redirect

from fuseone.console import access
from fuseone.console.access import AnyRequest
from fuseone.console.handlers import action, public
from fuseone.console.rendering import render
from fuseone.console.visit import Visit, read_form, service_of
from fuseone.gate.errors import NotFoundError, ProblemError, UnauthenticatedError
from fuseone.service.access import sessions
from fuseone.service.access.identity_provider import Provider
from fuseone.service.core import Service

_ATTEMPT = "fuseone_sign_in"  # a cookie: the seed of one trip to the provider, and where to go next
_ATTEMPT_S = 900

# Browsers read `//host` and `/\host` as another site, and drop tabs and line breaks before they do.
_is_own_page = re.compile(r"/(?![/\\])[!-~]{0,1000}").fullmatch


@public("GET", "/sign-in")
async def sign_in_page(request: AnyRequest) -> Response[str]:
    """Opening a link spends nothing, so a mail scanner that fetches it first does no harm."""
    return _page(service_of(request), request.query_params.get("next", ""))


@public("POST", "/sign-in")
async def sign_in(request: AnyRequest) -> Response[Any]:
    service = service_of(request)
    access.require_same_origin(request, service)
    form = await read_form(request)
    secret, next = form.get("secret", "").rpartition("#")[2].strip(), form.get("next", "")
    is_link = secret.startswith(sessions.LINK_PREFIX)
    start = sessions.sign_in_with_link if is_link else sessions.sign_in_with_token
    try:
        return await _signed_in(request, await start(service, secret), next)
    except UnauthenticatedError as error:
        unknown = "That is neither a sign-in link nor a token that is still good."
        return _page(service, next, error.status, error.detail if is_link else unknown)


@public("GET", "/sign-in/oidc")
async def go_to_provider(request: AnyRequest) -> Response[Any]:
    service = service_of(request)
    seed, next = secrets.token_urlsafe(32), _own(request.query_params.get("next", ""))
    try:
        address = await _provider().address(seed, _callback(service))
    except ProblemError as error:
        return _page(service, next, error.status, error.detail)
    attempt = access.cookie(service, _ATTEMPT, f"{seed}.{quote(next, safe='')}", _ATTEMPT_S)
    return Redirect(address, status_code=303, cookies=[attempt])


@public("GET", "/sign-in/oidc/callback")
async def back_from_provider(request: AnyRequest) -> Response[Any]:
    service = service_of(request)
    seed, _, next = unquote(access.read_cookie(request, service, _ATTEMPT)).partition(".")
    try:
        person = await _provider().identify(seed, _callback(service), request.query_params)
        response = await _signed_in(request, await sessions.sign_in_person(service, person), next)
    except ProblemError as error:
        response = _page(service, next, error.status, error.detail)
    response.set_cookie(access.cookie(service, _ATTEMPT, "", 0))
    return response


@action("/sign-out")
async def sign_out(visit: Visit) -> Redirect:
    await _end_session(visit.request)
    gone = access.cookie(visit.service, access.SESSION, "", 0)
    return Redirect("/sign-in", status_code=303, cookies=[gone])


def _page(service: Service, next: str, status: int = 200, error: str = "") -> Response[str]:
    # The attempt's cookie must be set on the host that the provider sends the browser back to.
    provider = Provider.from_environment() and f"{service.settings.public_url}/sign-in/oidc"
    return render("sign_in/page.html", status, next=_own(next), error=error, provider=provider)


async def _end_session(request: AnyRequest) -> None:
    service = service_of(request)
    if secret := access.read_cookie(request, service, access.SESSION):
        with suppress(UnauthenticatedError):
            await sessions.sign_out(service, await sessions.caller_of(service, secret), secret)


async def _signed_in(request: AnyRequest, opened: sessions.Opened, next: str) -> Response[Any]:
    """The browser's earlier session ends, since nobody could sign out of it afterwards."""
    await _end_session(request)
    service = service_of(request)
    session = access.cookie(service, access.SESSION, opened.secret, opened.lifetime_s)
    return Redirect(_own(next), status_code=303, cookies=[session])


def _own(page: str) -> str:
    return page if _is_own_page(page) else "/"


def _provider() -> Provider:
    if provider := Provider.from_environment():
        return provider
    raise NotFoundError("no_provider", "This installation has no identity provider.")


def _callback(service: Service) -> str:
    return f"{service.settings.public_url}/sign-in/oidc/callback"


HANDLERS = [sign_in_page, sign_in, go_to_provider, back_from_provider, sign_out]
