"""Opening content. Only a POST shows a value, so that each sight of it is sealed."""

from typing import Any

from litestar import Response
from litestar_htmx import HTMXDetails

from fuseone.api.responses import download
from fuseone.console import values
from fuseone.console.forms import Form, filled, in_labels
from fuseone.console.handlers import action, screen
from fuseone.console.visit import Visit
from fuseone.gate.errors import ForbiddenError, GoneError, InvalidError
from fuseone.gate.requests import Open
from fuseone.service.reports.trails import find_content
from fuseone.service.runs.content import open_content
from fuseone.service.runs.reviewing import may_open
from fuseone.trail.kinds import GateDecided


@screen("/content/{ref:str}")
async def closed(visit: Visit, ref: str) -> Response[str]:
    return await _show(visit, ref, {})


@action("/content/{ref:str}")
async def opened(visit: Visit, ref: str) -> Response[Any]:
    form = visit.form
    await find_content(visit.service, visit.who, ref)  # which refuses a damaged step
    try:
        raw = bytes((await open_content(visit.service, visit.who, ref, filled(Open, form))).value)
    except (ForbiddenError, GoneError, InvalidError) as error:
        # htmx puts only a success in the form's place.
        status = 200 if HTMXDetails(visit.request) else error.status
        return await _show(visit, ref, form, status, error=in_labels(error.detail, form))
    visit.record(visit.path, "Your opening is sealed. To see the value again, open it again.")
    if form.get("download"):
        return download(raw, f"{ref}.json", "application/octet-stream")
    return await _show(visit, ref, form, shown=await values.shown(raw))


async def _show(
    visit: Visit,
    ref: str,
    form: Form,
    status: int = 200,
    shown: values.Shown | None = None,
    error: str = "",
) -> Response[str]:
    entry, content = await find_content(visit.service, visit.who, ref)
    data = entry.step.data if entry.step else None
    return visit.page(
        "content/content.html",
        status,
        entry=entry,
        content=content,
        shown=shown,
        error=error,
        reason=form.get("reason", ""),
        flagged=[data.argument]
        if isinstance(data, GateDecided) and ref.endswith(".arguments")
        else [],
        may_open=await may_open(visit.service, visit.who, ref),
    )


HANDLERS = [closed, opened]
