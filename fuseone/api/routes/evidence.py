"""Checkpoints, proofs, exports, and the verification of one run."""

from typing import Any

from litestar import Response

from fuseone.api.responses import download
from fuseone.api.route import get, post
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence import exports, log, verification
from fuseone.service.evidence.audit_report.making import CONTENT_TYPE, make_report


async def get_checkpoint(service: Service, who: Caller) -> Response[Any]:
    checkpoint = await log.get_checkpoint(service, who)
    return Response(checkpoint.note.encode(), media_type="text/plain")


async def export(service: Service, who: Caller, request: exports.NewExport) -> Response[Any]:
    made = await exports.export(service, who, request)
    return download(made.chunks, made.filename, made.content_type)


async def export_decisions(service: Service, who: Caller, request: exports.Extent) -> Response[Any]:
    made = await exports.export_decisions(service, who, request)
    return download(made.chunks, made.filename, made.content_type)


async def report(service: Service, who: Caller, request: exports.NewReport) -> Response[Any]:
    made = await make_report(service, who, request)
    return download(made.html, made.filename, CONTENT_TYPE)


ROUTES = [
    get("/v1/checkpoint", get_checkpoint, "Read the latest signed note.", answer="text/plain"),
    get("/v1/log", log.log_status, "Read the log's keys and backlog."),
    get("/v1/log/checkpoints", log.list_checkpoints, "List checkpoints, newest first."),
    get(
        "/v1/log/consistency",
        log.prove_consistency,
        "Prove that the log at one size begins the log at another.",
    ),
    get("/v1/log/restores", exports.list_restores, "Read a receipt for each restore on record."),
    get(
        "/v1/runs/{run}/inclusion",
        log.prove_inclusion,
        "Prove that a head of the run is in the log.",
    ),
    get(
        "/v1/runs/{run}/verification",
        verification.verify_one_run,
        "Have the service verify one run.",
    ),
    post(
        "/v1/exports",
        export,
        "Export a run, a period or everything as a bundle. The export is sealed.",
        {"from": "2026-10-01", "to": "2026-12-31"},
        lane="reports",
        answer=exports.BUNDLE_TYPE,
    ),
    post(
        "/v1/exports/decisions",
        export_decisions,
        "Export the Gate's decisions as CSV. The export is sealed.",
        {"from": "2026-10-01", "to": "2026-12-31"},
        lane="reports",
        answer="text/csv",
    ),
    post(
        "/v1/exports/report",
        report,
        "Make a period's report for an auditor, as one HTML file. It is sealed like an export.",
        {"from": "2026-10-01", "to": "2026-12-31"},
        lane="reports",
        answer="text/html",
    ),
]
