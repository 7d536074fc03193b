"""Legal holds."""

from typing import Any

from litestar import Response

from fuseone.console.formats import counted
from fuseone.console.forms import Form, filled, submit
from fuseone.console.handlers import action, screen
from fuseone.console.visit import Visit
from fuseone.gate.errors import ConflictError
from fuseone.service.access.tokens import names_of
from fuseone.service.erasure.access import subject_runs
from fuseone.service.erasure.holds import list_holds, place_hold, release_hold
from fuseone.service.erasure.views import HoldFilter, NewLegalHold, Release
from fuseone.service.runs.content import open_listed


async def _page(
    visit: Visit, status: int, typed: Form, error: str = "", opening: bool = False
) -> Response[str]:
    service, who, released = visit.service, visit.who, bool(visit.query("released"))
    found = (await list_holds(service, who, HoldFilter(released=released))).holds
    refs = [ref for hold in found for ref in (hold.subject, hold.reason) if ref]
    return visit.page(
        "audit/holds.html",
        status,
        holds=found,
        values=await open_listed(service, who, refs) if opening else None,
        names=await names_of(service, {hold.placed_by for hold in found}),
        released=released,
        typed=typed,
        error=error,
    )


@screen("/audit/holds")
async def holds(visit: Visit) -> Response[str]:
    return await _page(visit, 200, {"run": visit.query("run")})


@action("/audit/holds/open")
async def open_holds(visit: Visit) -> Response[str]:
    page = await _page(visit, 200, {}, opening=True)
    visit.record("/audit/holds", "Your reading of the subjects and reasons is sealed.")
    return page


@action("/audit/holds")
async def place(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        service, who, request = visit.service, visit.who, filled(NewLegalHold, form)
        subject = None if request.run else request.subject
        if subject and not await subject_runs(service, who, subject):
            warning = f"No run is tagged with “{subject}”, so the hold would cover only later runs."
            visit.confirm(f"{warning} Check its spelling.", "Place the hold anyway", "/audit/holds")
        hold = await place_hold(service, who, request)
        covered = counted(hold.runs, "run")
        return visit.done("/audit/holds", f"Legal hold {hold.id} is in place. It covers {covered}.")

    visit.who.require_everywhere("admin")
    return await submit(visit, act, _page)


@action("/audit/holds/{id:str}/release")
async def release(visit: Visit, id: str) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        in_force = await list_holds(visit.service, visit.who, HoldFilter())
        hold = await release_hold(visit.service, visit.who, id, filled(Release, form))
        if id not in {each.id for each in in_force.holds}:
            raise ConflictError("hold_released", f"Legal hold {id} had already been released.")
        return visit.done("/audit/holds", f"Legal hold {hold.id} is released.")

    return await submit(visit, act, _page)


HANDLERS = [holds, open_holds, place, release]
