"""Erasures: always previewed first. A subject travels only in a form's body, never in a URL."""

from typing import Any

import msgspec
from blake3 import blake3
from litestar import Response

from fuseone.api.responses import download
from fuseone.console.forms import Form, filled, submit
from fuseone.console.handlers import action, screen
from fuseone.console.visit import Visit
from fuseone.gate.errors import ConflictError, InvalidError
from fuseone.service.access.tokens import names_of
from fuseone.service.erasure import orders, receipts
from fuseone.service.erasure.search import search_content
from fuseone.service.erasure.views import ErasureFilter, NewErasure, Preview, Search, Selection
from fuseone.service.evidence.exports import BUNDLE_TYPE
from fuseone.service.process.subprocesses import SCANNING


async def _page(visit: Visit, status: int, typed: Form, error: str = "") -> Response[str]:
    wanted = filled(ErasureFilter, {"before": visit.query("before")})
    listed = await receipts.list_erasures(visit.service, visit.who, wanted)
    names = await names_of(visit.service, {each.ordered_by for each in listed.erasures})
    shown = {"listed": listed, "names": names, "typed": typed, "error": error}
    return visit.page("audit/erasures.html", status, **shown)


async def _preview_page(visit: Visit, status: int, typed: Form, error: str = "") -> Response[str]:
    service, who, selection = visit.service, visit.who, _selection(typed)
    preview = await orders.preview_erasure(service, who, selection)
    matches = None
    if typed.get("action") == "search" and not error:
        matches = await SCANNING.operate(service, search_content, who, _search(typed))
    return visit.page(
        "audit/erasure_preview.html",
        status,
        selection=selection,
        preview=preview,
        seen=_fingerprint(preview),
        matches=matches,
        typed=typed,
        error=error,
    )


def _selection(form: Form) -> Selection:
    also = [name.removeprefix("also:") for name in form if name.startswith("also:")]
    return filled(Selection, form, also_runs=also)


def _search(form: Form) -> Search:
    if len(form.get("value", "").strip()) < 3:
        raise InvalidError("invalid_request", "Search for three characters or more.")
    return filled(Search, form)


def _fingerprint(preview: Preview) -> str:
    return blake3(msgspec.json.encode([[run.id for run in preview.runs], preview.refs])).hexdigest()


@screen("/audit/erasures")
async def erasures(visit: Visit) -> Response[str]:
    return await _page(visit, 200, {name: visit.query(name) for name in ("run", "content")})


@action("/audit/erasures/preview")
async def preview_erasure(visit: Visit) -> Response[Any]:
    visit.who.require_everywhere("admin")
    again = _preview_page if "seen" in visit.form else _page
    return await submit(visit, lambda form: _preview_page(visit, 200, form), again)


@action("/audit/erasures")
async def erase(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        service, who, selection = visit.service, visit.who, _selection(form)
        request = filled(NewErasure, form, also_runs=selection.also_runs)
        if form.get("seen") != _fingerprint(await orders.preview_erasure(service, who, selection)):
            detail = "This now takes other runs than the preview showed. Nothing was erased."
            raise ConflictError("preview_changed", f"{detail} Look again, then confirm.")
        receipt = await orders.erase(service, who, request)
        return visit.done(f"/audit/erasures/{receipt.id}", "Erased. Keep the receipt.")

    visit.who.require_everywhere("admin")
    return await submit(visit, act, _preview_page)


@screen("/audit/erasures/{id:str}")
async def erasure(visit: Visit, id: str) -> Response[str]:
    found = await receipts.get_erasure(visit.service, visit.who, id)
    names = await names_of(visit.service, {found.ordered_by})
    return visit.page("audit/erasure.html", erasure=found, names=names)


@screen("/audit/erasures/{id:str}/receipt")
async def receipt(visit: Visit, id: str) -> Response[Any]:
    bundle = await receipts.receipt_bundle(visit.service, visit.who, id)
    return download(bundle, f"erasure-{id}.jsonl", BUNDLE_TYPE)


HANDLERS = [erasures, preview_erasure, erase, erasure, receipt]
