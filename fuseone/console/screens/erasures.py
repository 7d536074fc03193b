"""Erasures: always previewed first. A subject travels only in a form's body, never in a URL."""

from typing import Any

import msgspec
from blake3 import blake3
from litestar import Response

from fuseone.api.responses import download
from fuseone.console.forms import Form, filled, submit
from fuseone.console.handlers import action, screen
from fuseone.console.subjects import runs_marked, search
from fuseone.console.visit import Visit
from fuseone.gate.errors import ConflictError
from fuseone.service.access.tokens import names_of
from fuseone.service.erasure import orders, receipts
from fuseone.service.erasure.views import ErasureFilter, NewErasure, Preview, Selection
from fuseone.service.evidence.exports import BUNDLE_TYPE


async def _page(visit: Visit, status: int, typed: Form, error: str = "") -> Response[str]:
    wanted = filled(ErasureFilter, {"before": visit.query("before")})
    listed = await receipts.list_erasures(visit.service, visit.who, wanted)
    names = await names_of(visit.service, {each.ordered_by for each in listed.erasures})
    shown = {"listed": listed, "names": names, "typed": typed, "error": error}
    return visit.page("audit/erasures.html", status, **shown)


async def _preview_page(visit: Visit, status: int, typed: Form, error: str = "") -> Response[str]:
    service, who, selection = visit.service, visit.who, _selection(typed)
    preview = await orders.preview_erasure(service, who, selection)
    found = None
    if typed.get("action") == "search" and selection.subject and not error:
        found = await search(visit, typed, selection.subject, {run.id for run in preview.runs})
    return visit.page(
        "audit/erasure_preview.html",
        status,
        selection=selection,
        preview=preview,
        seen=_fingerprint(preview),
        found=found,
        typed=typed,
        error=error,
    )


def _selection(form: Form, marks: tuple[str, ...] = ("also", "tick")) -> Selection:
    return filled(Selection, form, also_runs=[run for m in marks for run in runs_marked(form, m)])


def _fingerprint(preview: Preview) -> str:
    return blake3(msgspec.json.encode([[run.id for run in preview.runs], preview.refs])).hexdigest()


@screen("/audit/erasures")
async def erasures(visit: Visit) -> Response[str]:
    return await _page(visit, 200, {name: visit.query(name) for name in ("run", "content")})


@action("/audit/erasures/preview", lane="reports")
async def preview_erasure(visit: Visit) -> Response[Any]:
    visit.who.require_everywhere("admin")
    again = _preview_page if "seen" in visit.form else _page
    return await submit(visit, lambda form: _preview_page(visit, 200, form), again)


@action("/audit/erasures")
async def erase(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        service, who, selection = visit.service, visit.who, _selection(form)
        request = filled(NewErasure, form, also_runs=selection.also_runs)
        shown = await orders.preview_erasure(service, who, _selection(form, ("also",)))
        taken = await orders.preview_erasure(service, who, selection)
        expected = {run.id for run in shown.runs}.union(runs_marked(form, "tick"))
        if form.get("seen") != _fingerprint(shown) or {run.id for run in taken.runs} - expected:
            detail = "This takes other runs than the page showed, so nothing was erased."
            raise ConflictError("preview_changed", f"{detail} Look again, then confirm.")
        if not (taken.runs or taken.refs):
            warning = "Nothing is stored that this would erase. Check the spelling."
            visit.confirm(warning, "Record an empty erasure", "/audit/erasures")
        receipt = await orders.erase(service, who, request)
        said = "Erased." if taken.runs or taken.refs else "There was nothing to erase."
        return visit.done(f"/audit/erasures/{receipt.id}", f"{said} Keep the receipt.")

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
