"""Every error's response: a page for a browser in the console, and otherwise a problem document."""

from typing import Any

from litestar import Request, Response
from litestar.exceptions import HTTPException

from fuseone.api.handlers import is_api
from fuseone.api.responses import as_problem, problem_document
from fuseone.console.problems import problem_page
from fuseone.gate.errors import BadRequestError, NotFoundError, ProblemError, TooLargeError


class WrongMethodError(ProblemError):
    status = 405


def report_error(request: Request[Any, Any, Any], error: Exception) -> Response[Any]:
    api = is_api(request.scope["path"])
    refused = isinstance(error, HTTPException) and _from_litestar(error, api)
    problem = refused or as_problem(error)
    if not api and (page := problem_page(request, problem)):
        return page
    headers, body = problem_document(problem)
    return Response(body, status_code=problem.status, headers=headers)


def _from_litestar(error: HTTPException, api: bool) -> ProblemError | None:
    match error.status_code:
        case 404 if api:
            detail = "There is no such route. /openapi.json lists them."
            return NotFoundError("route_not_found", detail)
        case 404:
            return NotFoundError("page_not_found", "There is no page at this address.")
        case 405:
            methods = set((error.headers or {})["allow"].split(", ")) - {"OPTIONS", "HEAD"}
            allow = ", ".join(sorted(methods))
            return WrongMethodError("method_not_allowed", f"This route takes {allow}.", allow=allow)
        case 413:
            return TooLargeError("too_large", "The form holds more than the console takes.")
        case status if status < 500:
            return BadRequestError("bad_request", "The address or the form could not be read.")
    return None
