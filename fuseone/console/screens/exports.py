"""Exports for auditors, and for a data subject's access request."""

from typing import Any

from litestar import Response

from fuseone.api.responses import download
from fuseone.console.forms import Form, filled, submit
from fuseone.console.handlers import action, screen
from fuseone.console.visit import Visit
from fuseone.gate.errors import InvalidError
from fuseone.service.erasure.access import export_subject
from fuseone.service.erasure.views import AccessRequest
from fuseone.service.evidence.exports import NewExport, export, export_decisions
from fuseone.service.reports.audit_events import list_acts
from fuseone.trail.acts import ExportMade

_MADE = "The export is made and sealed. If your browser did not save it, export again."


async def _page(visit: Visit, status: int, typed: Form, error: str = "") -> Response[str]:
    listed = await list_acts(visit.service, visit.who, ExportMade.kind, visit.query("before"))
    return visit.page("audit/exports.html", status, listed=listed, typed=typed, error=error)


@screen("/audit/exports")
async def exports(visit: Visit) -> Response[str]:
    return await _page(visit, 200, {"run": visit.query("run")})


@action("/audit/exports")
async def make_export(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        request, as_csv = filled(NewExport, form), form.get("form") == "csv"
        if as_csv and request.content:
            raise InvalidError("invalid_export", "The CSV holds no content. A bundle can.")
        made = await (export_decisions if as_csv else export)(visit.service, visit.who, request)
        visit.record("/audit/exports", _MADE)
        return download(made.chunks, made.filename, made.content_type)

    visit.who.require_everywhere("auditor")
    return await submit(visit, act, _page)


@action("/audit/exports/subject")
async def answer_access_request(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        chunks = await export_subject(visit.service, visit.who, filled(AccessRequest, form))
        visit.record("/audit/exports", _MADE)
        return download(chunks, "access-request.json", "application/json")

    visit.who.require_everywhere("auditor")
    return await submit(visit, act, _page)


HANDLERS = [exports, make_export, answer_access_request]
