"""Erasure, legal holds, retention and access requests."""

from typing import Any

from litestar import Response

from fuseone.api.responses import download
from fuseone.api.route import get, post
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure import access, holds, orders, receipts, retention, search, views
from fuseone.service.evidence.exports import BUNDLE_TYPE


async def fetch_receipt(service: Service, who: Caller, id: str) -> Response[Any]:
    bundle = await receipts.receipt_bundle(service, who, id)
    return download(bundle, f"erasure-{id}.jsonl", BUNDLE_TYPE)


async def export_subject(
    service: Service, who: Caller, request: views.AccessRequest
) -> Response[Any]:
    chunks = await access.export_subject(service, who, request)
    return download(chunks, "subject.json", "application/json")


ROUTES = [
    post(
        "/v1/erasures",
        orders.erase,
        "Erase a subject, a run or one item for good. A legal hold refuses it with 409.",
        {"subject": "customer-17", "reason": "Erasure request 2027-014."},
    ),
    post(
        "/v1/erasures/preview",
        orders.preview_erasure,
        "Learn what an erasure would take. Nothing is changed.",
        {"subject": "customer-17"},
        lane="reports",
    ),
    get("/v1/erasures", receipts.list_erasures, "List erasures, newest first."),
    get("/v1/erasures/{erasure}", receipts.get_erasure, "Read an erasure."),
    get(
        "/v1/erasures/{erasure}/receipt",
        fetch_receipt,
        "Fetch an erasure's receipt as a file that verifies offline.",
        answer=BUNDLE_TYPE,
    ),
    post(
        "/v1/content/search",
        search.search_content,
        "Find the runs whose content holds a value. The search is sealed, without the value.",
        {"value": "customer-17@example.com"},
        lane="reports",
    ),
    post(
        "/v1/subjects/export",
        export_subject,
        "Export a subject's content, for an access request. The export is sealed.",
        {"subject": "customer-17", "reason": "Access request 2027-015."},
        lane="reports",
        answer="application/json",
    ),
    get("/v1/legal-holds", holds.list_holds, "List legal holds, newest first."),
    post(
        "/v1/legal-holds",
        holds.place_hold,
        "Keep a run or a subject from retention and erasure.",
        {"subject": "customer-18", "reason": "Dispute 2027-003."},
        statuses=(201,),
    ),
    post(
        "/v1/legal-holds/{hold}/release",
        holds.release_hold,
        "Release a legal hold.",
        {"reason": "The dispute is settled."},
    ),
    get("/v1/retention", retention.get_backlog, "Read how much is waiting to be erased."),
]
