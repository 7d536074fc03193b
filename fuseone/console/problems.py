"""An error, as a page."""

from typing import Any

from litestar import Response
from litestar.response import Redirect
from litestar_htmx import ClientRefresh, HTMXDetails

from fuseone.console.access import AnyRequest, sign_in_url
from fuseone.console.rendering import render
from fuseone.gate.errors import ProblemError

_HEADINGS = {
    403: "This is not open to you",
    404: "Not found",
    410: "No longer here",
    500: "Something went wrong",
    503: "Try again in a moment",
}


def problem_page(request: AnyRequest, error: ProblemError) -> Response[Any] | None:
    """None unless a browser is asking."""
    if error.status == 401 and HTMXDetails(request):
        return ClientRefresh()
    if "text/html" not in request.headers.get("accept", ""):
        return None
    if error.status == 401 and "authorization" not in request.headers:
        return Redirect(sign_in_url(request), status_code=303)
    heading = _HEADINGS.get(error.status, "That could not be done")
    visit = request.state.get("visit")
    page = visit.page if visit else render
    return page("problem.html", error.status, heading=heading, code=error.code, detail=error.detail)
