"""An error, as a page."""

from functools import partial
from typing import Any

from litestar import Response
from litestar.response import Redirect
from litestar_htmx import HTMXDetails

from fuseone.console.access import AnyRequest, sign_in_url
from fuseone.console.forms import in_labels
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
    """None unless a browser is asking. A live page shows the problem document's detail itself."""
    if HTMXDetails(request) or "text/html" not in request.headers.get("accept", ""):
        return None
    visit, form = request.state.get("visit"), request.state.get("form", {})
    page = partial(visit.page if visit else render, code=error.code, detail=error.detail)
    # A form that outlived its session is given back whole, to be sent again.
    outlived = error.code in ("unauthenticated", "other_session") and form.get("csrf_token")
    if error.code == "unconfirmed" or (outlived and (visit or request.url.path != "/sign-out")):
        return page("resend.html", error.status, path=request.url.path, form=form, **error.more)
    if error.status == 401 and "authorization" not in request.headers:
        return Redirect(sign_in_url(request), status_code=303)
    heading = _HEADINGS.get(error.status, "That could not be done")
    return page("problem.html", error.status, heading=heading, detail=in_labels(error.detail, form))
