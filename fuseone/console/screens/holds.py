"""Legal holds."""

from typing import Any

from litestar import Response

from fuseone.console.forms import Form, filled, submit
from fuseone.console.handlers import action, screen
from fuseone.console.visit import Visit
from fuseone.gate.errors import ConflictError
from fuseone.service.access.tokens import names_of
from fuseone.service.erasure.holds import list_holds, place_hold, release_hold
from fuseone.service.erasure.views import HoldFilter, NewLegalHold, Release


async def _page(visit: Visit, status: int, typed: Form, error: str = "") -> Response[str]:
    released = bool(visit.query("released"))
    found = (await list_holds(visit.service, visit.who, HoldFilter(released=released))).holds
    names = await names_of(visit.service, {hold.placed_by for hold in found})
    shown = {"holds": found, "names": names, "released": released}
    return visit.page("audit/holds.html", status, typed=typed, error=error, **shown)


@screen("/audit/holds")
async def holds(visit: Visit) -> Response[str]:
    return await _page(visit, 200, {"run": visit.query("run")})


@action("/audit/holds")
async def place(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        hold = await place_hold(visit.service, visit.who, filled(NewLegalHold, form))
        return visit.done("/audit/holds", f"Legal hold {hold.id} is in place.")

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


HANDLERS = [holds, place, release]
