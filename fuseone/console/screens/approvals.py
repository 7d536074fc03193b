"""The queue of approvals, and reviewing it: a request, its arguments, an answer, then the next."""

from typing import Any, NamedTuple

from litestar import Response
from litestar_htmx import HTMXDetails

from fuseone.console import values
from fuseone.console.cards import for_cards, may_approve
from fuseone.console.formats import address
from fuseone.console.forms import Form, filled, in_labels, submit
from fuseone.console.handlers import action, screen
from fuseone.console.options import agent_options
from fuseone.console.visit import Visit
from fuseone.gate.errors import ConflictError, GoneError, InvalidError
from fuseone.gate.quorum import describe_needs
from fuseone.gate.requests import Answer, Open
from fuseone.gate.views import ApprovalView
from fuseone.service.reports.trails import find_content, read_runs
from fuseone.service.runs import approvals
from fuseone.service.runs.content import open_content
from fuseone.service.runs.reading import Wait

APPROVALS_A_PAGE = 20
MOST_SKIPPED = 100  # in looking for the next request that this person can approve

# A button's value -> the decision, its scope, and what the next page says.
_ANSWERS = {
    "approve": ("approve", "call", "Approved"),
    "approve_tool": ("approve", "tool", "Approved for the whole tool, until the next outside read"),
    "refuse": ("refuse", "call", "Refused"),
}


class Origin(NamedTuple):
    """Where a reviewer came from, which each link and form carries on."""

    back: str  # `queue`, `run`, or nothing for a request that was opened by itself
    agent: str
    run: str
    after: str  # the page of the queue

    @property
    def queue(self) -> str:
        return address("/approvals", agent=self.agent, run=self.run, after=self.after)

    def to(self, approval: str) -> str:
        return address(f"/approvals/{approval}", **self._asdict())


def _origin(visit: Visit) -> Origin:
    return Origin(*(visit.form.get(name) or visit.query(name) for name in Origin._fields))


def _filter(origin: Origin, **more: object) -> approvals.ApprovalFilter:
    return filled(approvals.ApprovalFilter, {"agent": origin.agent, "run": origin.run}, **more)


@screen("/approvals", lane="urgent")
async def queue(visit: Visit) -> Response[str]:
    service, who, status = visit.service, visit.who, visit.query("status")
    origin = _origin(visit)._replace(back="queue")
    query = _filter(origin, status=status, after=origin.after, limit=APPROVALS_A_PAGE)
    page = await approvals.list_approvals(service, who, query)
    runs = await read_runs(service, who, {each.run for each in page.approvals})
    return visit.page(
        "approvals/queue.html",
        page=page,
        origin=origin,
        wanted=status,
        waiting=await approvals.pending_ids(service, who, _filter(origin)),
        agents=agent_options(visit),
        **await for_cards(visit, page.approvals, runs.values()),
    )


@screen("/approvals/{id:str}", lane="urgent")
async def approval_page(visit: Visit, id: str) -> Response[str]:
    return await _show(visit, id, 200, {})


async def _show(
    visit: Visit, id: str, status: int, typed: Form, error: str = "", **opened: object
) -> Response[str]:
    service, who, origin = visit.service, visit.who, _origin(visit)
    approval = await approvals.get_approval(service, who, id, Wait())
    runs = await read_runs(service, who, [approval.run])
    return visit.page(
        "approvals/approval.html",
        status,
        approval=approval,
        origin=origin,
        waiting=await approvals.pending_ids(service, who, _filter(origin)),
        typed=typed,
        error=error,
        **opened,
        **await for_cards(visit, [approval], runs.values()),
    )


@action("/approvals/{id:str}/review")
async def review(visit: Visit, id: str) -> Response[Any]:
    """Opens the arguments. Only the page that shows them offers to approve."""
    service, who, form = visit.service, visit.who, visit.form
    approval = await approvals.get_approval(service, who, id, Wait())
    try:
        if approval.arguments is None:
            raise InvalidError("invalid_request", "This request has no arguments.")
        shown = await _open(visit, approval.arguments.ref)
        # A relative path means nothing without the folder that it starts from.
        local = approval.local and await _open(visit, approval.local.ref)
    except (ConflictError, GoneError, InvalidError) as error:
        # htmx puts only a success in the form's place.
        status = 200 if HTMXDetails(visit.request) else error.status
        return await _show(visit, id, status, form, unopened=in_labels(error.detail, form))
    visit.record(
        _origin(visit).to(id), "Your opening is sealed. Show the arguments again to go on."
    )
    return await _show(visit, id, 200, form, shown=shown, shown_local=local)


async def _open(visit: Visit, ref: str) -> values.Shown:
    await find_content(visit.service, visit.who, ref)  # which refuses a damaged step
    opened = await open_content(visit.service, visit.who, ref, filled(Open, visit.form))
    return await values.shown(bytes(opened.value))


@action("/approvals/{id:str}")
async def answer(visit: Visit, id: str) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        if form.get("answer") not in _ANSWERS:
            raise InvalidError("invalid_request", "Choose Approve or Refuse.")
        decision, scope, said = _ANSWERS[form["answer"]]
        request = filled(Answer, form, decision=decision, scope=scope)
        approval = await approvals.answer_approval(visit.service, visit.who, id, request)
        what = f"{approval.tool if approval.effect else 'more spend'} in run {approval.run}."
        notice = f"{said}: {what}"
        if approval.status == "pending":
            notice = f"Your approval is counted: {what} {describe_needs(approval.needs)}"
        visit.record(f"/approvals/{approval.id}", notice)  # in case finding the next one fails
        return visit.done(await _next_page(visit, approval), notice)

    async def refused(visit: Visit, status: int, typed: Form, error: str) -> Response[str]:
        return await _show(visit, id, status, typed, f"{error} Your answer was not recorded.")

    _filter(_origin(visit))  # a bad one is refused before anything is answered
    return await submit(visit, act, refused)


async def _next_page(visit: Visit, answered: ApprovalView) -> str:
    """From the queue: the next request that this person can approve, or else an earlier one."""
    service, who, origin = visit.service, visit.who, _origin(visit)
    if origin.back != "queue":
        return f"/runs/{answered.run}" if origin.back == "run" else f"/approvals/{answered.id}"
    for after in (answered.id, ""):
        query = _filter(origin, after=after, limit=MOST_SKIPPED)
        found = (await approvals.list_approvals(service, who, query)).approvals
        runs = await read_runs(service, who, {each.run for each in found})
        for each in found:
            if may_approve(who, each, runs[each.run]):
                return origin.to(each.id)
    return origin._replace(after="").queue


HANDLERS = [queue, approval_page, review, answer]
