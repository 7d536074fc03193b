"""Exports for auditors, and for a data subject's access request."""

from typing import Any

from litestar import Response

from fuseone.api.responses import download
from fuseone.console.forms import Form, filled, submit
from fuseone.console.handlers import action, screen
from fuseone.console.subjects import runs_marked, search
from fuseone.console.visit import Visit
from fuseone.gate.errors import InvalidError
from fuseone.service.erasure.access import export_subject, subject_runs
from fuseone.service.erasure.views import AccessRequest
from fuseone.service.evidence.audit_report.making import CONTENT_TYPE, make_report
from fuseone.service.evidence.exports import NewExport, NewReport, export, export_decisions
from fuseone.service.reports.audit_events import list_acts
from fuseone.trail.acts import ExportMade

_MADE = "The export is made and sealed. If your browser did not save it, export again."


async def _page(visit: Visit, status: int, typed: Form, error: str = "") -> Response[str]:
    agents, before = sorted(visit.who.acting_as("auditor").agents), visit.query("before")
    listed = None if agents else await list_acts(visit.service, visit.who, ExportMade.kind, before)
    return visit.page(
        "audit/exports.html", status, listed=listed, agents=agents, typed=typed, error=error
    )


@screen("/audit/exports")
async def exports(visit: Visit) -> Response[str]:
    return await _page(visit, 200, {"run": visit.query("run")})


@action("/audit/exports", lane="reports")
async def make_export(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        request, as_csv = filled(NewExport, form), form.get("form") == "csv"
        if as_csv and request.content:
            raise InvalidError("invalid_export", "The CSV holds no content. A bundle can.")
        made = await (export_decisions if as_csv else export)(visit.service, visit.who, request)
        visit.record("/audit/exports", _MADE)
        return download(made.chunks, made.filename, made.content_type)

    visit.who.require("auditor")
    return await submit(visit, act, _page)


@action("/audit/exports/report", lane="reports")
async def report(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        made = await make_report(visit.service, visit.who, filled(NewReport, form))
        notice = "The report is made and sealed. If your browser did not save it, make it again."
        visit.record("/audit/exports", notice)
        return download(made.html, made.filename, CONTENT_TYPE)

    visit.who.require("auditor")
    return await submit(visit, act, _page)


@action("/audit/exports/subject", lane="reports")
async def answer_access_request(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        request = filled(AccessRequest, form, also_runs=runs_marked(form, "tick"))
        runs = await subject_runs(visit.service, visit.who, request.subject)
        if form.get("action") in ("preview", "search"):
            searching = form["action"] == "search"
            found = await search(visit, form, request.subject, runs) if searching else None
            return visit.page("audit/access_request.html", runs=runs, found=found, typed=form)
        if not (runs or request.also_runs):
            detail = f"No run is tagged with “{request.subject}”, so the export would be empty."
            visit.confirm(f"{detail} Check its spelling.", "Export anyway", "/audit/exports")
        chunks = await export_subject(visit.service, visit.who, request)
        visit.record("/audit/exports", _MADE)
        return download(chunks, "access-request.json", "application/json")

    visit.who.require_everywhere("auditor")
    return await submit(visit, act, _page)


HANDLERS = [exports, make_export, report, answer_access_request]
