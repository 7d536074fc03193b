"""One request by somebody who is signed in."""

from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from litestar import Response
from litestar.response import Redirect
from litestar_htmx import HTMXDetails

from fuseone.api.intake import require_unencoded
from fuseone.console import access
from fuseone.console.access import AnyRequest
from fuseone.console.navigation import sections_of
from fuseone.console.rendering import render
from fuseone.gate.errors import ProblemError, TooLargeError
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.process.subprocesses import EDITING
from fuseone.service.submissions import Outcome

SMALL_FORM_BYTES = 32 * 1024  # a larger one is read in a helper process
STRANGERS_FORM_BYTES = 2**20
MAX_FIELDS = 5000

_NOTICE = "fuseone_notice"


class UnconfirmedError(ProblemError):
    """The person is shown the warning, and can send the same form again to go ahead."""

    status = 409


class Visit:
    def __init__(self, request: AnyRequest, service: Service, who: Caller) -> None:
        self.request = request
        self.service = service
        self.who = who
        self.path = request.url.path
        self.form: dict[str, str] = request.state.get("form", {})
        self.outcome: Outcome | None = None

    def query(self, name: str) -> str:
        return _text(self.request.query_params.get(name, "")).strip()

    def page(self, template: str, status: int = 200, **context: object) -> Response[str]:
        # A live update, perhaps of another tab, must not use the notice up.
        notice = "" if HTMXDetails(self.request) else unquote(self.request.cookies.get(_NOTICE, ""))
        frame = {
            "who": self.who,
            "sections": sections_of(self.who),
            "path": self.path,
            "csrf_token": access.csrf_token(self.request),
            "notice": notice,
        }
        response = render(template, status, **frame | context)
        if notice:
            response.delete_cookie(_NOTICE)
        return response

    def confirm(self, warning: str, button: str, back: str) -> None:
        """Stops the action, unless the person has read this very warning and pressed `button`."""
        mark = sha256(warning.encode()).hexdigest()[:16]
        if self.form.get("confirmed") != mark:
            raise UnconfirmedError("unconfirmed", warning, mark=mark, button=button, back=back)

    def record(self, url: str, notice: str) -> None:
        """The form has had its effect. If it is sent again, it leads to `url` and says `notice`."""
        self.outcome = Outcome(url, notice)

    def done(self, url: str, notice: str) -> Response[Any]:
        """Ends a form's action. The next page shows `notice` once; it must hold no content."""
        self.record(url, notice)
        response = Redirect(url, status_code=303)
        response.set_cookie(_NOTICE, quote(notice), max_age=30, httponly=True)
        return response


def _text(value: object) -> str:
    """Postgres takes no NUL in text."""
    return str(value).replace("\0", "\ufffd")


async def read_form(request: AnyRequest) -> dict[str, str]:
    """The form is read before its sender is known, so that it can outlive its session."""
    require_unencoded(request.headers.get("content-encoding", "").encode())
    size, sender = int(request.headers.get("content-length", 0)), ""
    if size > STRANGERS_FORM_BYTES or "transfer-encoding" in request.headers:
        sender = (await access.caller(request, service_of(request))).id
    async with request.app.state.api.intake.receiving(sender, size, request.receive) as chunks:
        if sum(map(len, chunks)) <= SMALL_FORM_BYTES:
            return _fields(chunks)
        return await EDITING.call(_fields, chunks)


def _fields(chunks: list[bytes]) -> dict[str, str]:
    """Browsers send every line break as CRLF, whatever was typed."""
    text = b"".join(chunks).decode(errors="replace")
    try:
        fields = parse_qsl(text, keep_blank_values=True, max_num_fields=MAX_FIELDS)
    except ValueError:
        raise TooLargeError("too_large", f"A form may have {MAX_FIELDS} fields.") from None
    return {name: _text(value).replace("\r\n", "\n") for name, value in fields}


def service_of(request: AnyRequest) -> Service:
    service: Service = request.app.state.api.service
    return service


async def begin_visit(request: AnyRequest) -> Visit:
    service = service_of(request)
    visit = Visit(request, service, await access.caller(request, service))
    request.state.visit = visit  # so that an error page keeps the navigation
    return visit
