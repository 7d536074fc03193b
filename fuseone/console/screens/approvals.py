"""The queue of approvals, and answering one."""

from typing import Any

from litestar import Response

from fuseone.console.cards import for_cards
from fuseone.console.forms import Form, filled
from fuseone.console.handlers import action, screen
from fuseone.console.options import agent_options
from fuseone.console.visit import Visit
from fuseone.gate.errors import ConflictError, InvalidError
from fuseone.gate.requests import Answer
from fuseone.service.access.tokens import names_of
from fuseone.service.reports.trails import read_runs
from fuseone.service.runs import approvals
from fuseone.service.runs.reading import Wait

APPROVALS_A_PAGE = 20

# A button's value -> the decision, its scope, and what the next page says.
_ANSWERS = {
    "approve": ("approve", "call", "Approved. The agent can go on."),
    "approve_tool": ("approve", "tool", "Approved for the tool, until the next outside read."),
    "refuse": ("refuse", "call", "Refused."),
}


@screen("/approvals")
async def queue(visit: Visit) -> Response[str]:
    asked, after = {name: visit.query(name) for name in ("agent", "run")}, visit.query("after")
    query = filled(approvals.ApprovalFilter, asked, after=after, limit=APPROVALS_A_PAGE)
    page = await approvals.list_approvals(visit.service, visit.who, query)
    runs = await read_runs(visit.service, visit.who, {each.run for each in page.approvals})
    deciders = {each.decided_by for each in page.approvals if each.decided_by}
    return visit.page(
        "approvals/queue.html",
        page=page,
        asked=asked,
        after=after,
        agents=agent_options(visit),
        names=await names_of(visit.service, deciders),
        **await for_cards(visit, page.approvals, runs.values()),
    )


@screen("/approvals/{id:str}")
async def approval_page(visit: Visit, id: str) -> Response[str]:
    return await _show(visit, id)


async def _show(
    visit: Visit, id: str, status: int = 200, note: str = "", error: str = ""
) -> Response[str]:
    approval = await approvals.get_approval(visit.service, visit.who, id, Wait())
    runs = await read_runs(visit.service, visit.who, [approval.run])
    return visit.page(
        "approvals/approval.html",
        status,
        approval=approval,
        note=note,
        error=error,
        names=await names_of(visit.service, {approval.decided_by or ""}),
        **await for_cards(visit, [approval], runs.values()),
    )


@action("/approvals/{id:str}")
async def answer(visit: Visit, id: str) -> Response[Any]:
    form = visit.form
    try:
        return await _answer(visit, id, form)
    except (ConflictError, InvalidError) as error:
        said = f"{error.detail} Your answer was not recorded."
        return await _show(visit, id, error.status, form.get("note", ""), said)


async def _answer(visit: Visit, id: str, form: Form) -> Response[Any]:
    if form.get("answer") not in _ANSWERS:
        raise InvalidError("invalid_request", "Choose Approve or Refuse.")
    decision, scope, notice = _ANSWERS[form["answer"]]
    request = filled(Answer, form, decision=decision, scope=scope)
    approval = await approvals.answer_approval(visit.service, visit.who, id, request)
    places = {"run": f"/runs/{approval.run}", "queue": "/approvals"}
    return visit.done(places.get(form.get("back", ""), f"/approvals/{approval.id}"), notice)


HANDLERS = [queue, approval_page, answer]
