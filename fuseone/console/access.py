"""Who is behind a request to the console, and whether a form really came from its pages."""

import hmac
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from litestar import Request
from litestar.datastructures import Cookie

from fuseone.api.handlers import authenticate
from fuseone.gate.errors import ForbiddenError, UnauthenticatedError
from fuseone.service.access import sessions
from fuseone.service.callers import Caller
from fuseone.service.core import Service

AnyRequest = Request[Any, Any, Any]

SESSION = "fuseone_session"
# Browsers take a cookie so named only from this very host over HTTPS, never from a sibling domain.
_HOST_ONLY = "__Host-"


async def caller(request: AnyRequest, service: Service) -> Caller:
    """A session may do anything that its roles allow. A bearer token may only look."""
    looking = request.method in ("GET", "HEAD")
    if looking and request.headers.get("authorization", "").lower().startswith("bearer"):
        return await authenticate(service, dict(request.scope["headers"]))
    await service.ledger.refresh()
    secret = read_cookie(request, service, SESSION)
    if not secret:
        raise UnauthenticatedError("unauthenticated", "Sign in first.")
    who = await sessions.caller_of(service, secret)
    request.state.csrf_token = hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()
    return who


def csrf_token(request: AnyRequest) -> str:
    """For the field `csrf_token` of each form. Empty unless `caller` has found a session."""
    return str(request.state.get("csrf_token", ""))


def require_csrf_token(request: AnyRequest, form: Mapping[str, str]) -> None:
    sent = request.headers.get("x-csrf-token") or form.get("csrf_token", "")
    if not hmac.compare_digest(sent.encode(), csrf_token(request).encode()):
        raise ForbiddenError(
            "other_session", "That form is not from this session. Load the page and send it again."
        )


def require_same_origin(request: AnyRequest, service: Service) -> None:
    """Over plain HTTP, browsers send `Origin` but not `Sec-Fetch-Site`. Programs send neither."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    hosts = (request.headers.get("host"), urlsplit(service.settings.public_url).netloc)
    ours = site == "same-origin" if site else not origin or origin.partition("://")[2] in hosts
    if not ours:
        raise ForbiddenError("cross_site", "That form was sent from another site.")


def sign_in_url(request: AnyRequest) -> str:
    """Where to sign in, so as to come back to the page that was asked for."""
    if request.method != "GET" or "hx-request" in request.headers:
        return "/sign-in"
    query = request.url.query
    return "/sign-in?" + urlencode({"next": request.url.path + (f"?{query}" if query else "")})


def read_cookie(request: AnyRequest, service: Service, name: str) -> str:
    return request.cookies.get(_HOST_ONLY + name if _is_secure(service) else name, "")


def cookie(service: Service, name: str, value: str, lifetime_s: int) -> Cookie:
    """Lax, so that a link in a chat message opens signed in. A lifetime of 0 removes it."""
    secure = _is_secure(service)
    key = _HOST_ONLY + name if secure else name
    return Cookie(
        key, value=value, max_age=lifetime_s, secure=secure, httponly=True, samesite="lax"
    )


def _is_secure(service: Service) -> bool:
    return service.settings.public_url.startswith("https://")
