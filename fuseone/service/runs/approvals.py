"""Approvals: the queue, waiting for one, and answering it."""

from collections.abc import Callable, Sequence
from time import monotonic
from typing import Annotated, Literal

from msgspec import Meta, Struct

from fuseone.gate.commands import approving
from fuseone.gate.describe import describe_approval
from fuseone.gate.draft import Draft
from fuseone.gate.errors import NotFoundError
from fuseone.gate.requests import Answer, Id, Name, Request
from fuseone.gate.state import Approval, Question, RunState
from fuseone.gate.views import ApprovalView
from fuseone.service.callers import READERS, Caller
from fuseone.service.core import Service, is_run_id, visible_run
from fuseone.service.evidence.damage import sound_steps
from fuseone.service.runs.lifecycle import require_approver
from fuseone.service.runs.reading import Wait
from fuseone.service.runs.reviewing import add_outside
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.policies import PolicyCache
from fuseone.store.queries.facts import decided_approvals, pending_approvals, read_facts
from fuseone.store.queries.steps import At
from fuseone.trail.seal import to_time

MOST_PAGES_SEARCHED = 10
MOST_COUNTED = 10_000
AT_ONCE = 100  # describing more would hold up the Gate


class ApprovalFilter(Request):
    status: Literal["pending", "decided", "approved", "refused", "expired", "withdrawn"] = "pending"
    run: Id | None = None
    agent: Name | None = None
    after: Annotated[str, Meta(max_length=160)] | None = None  # the `next` of the page before
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class ApprovalPage(Struct):
    """Pending approvals come oldest first, and decided ones newest first."""

    approvals: list[ApprovalView]
    next: str | None


def _split(id: str) -> tuple[str, int]:
    run, _, step = id.rpartition(".")
    if not (is_run_id(run) and step.isascii() and step.isdecimal() and len(step) < 10):
        raise approving.no_such_approval()
    return run, int(step)


async def _run(work: UnitOfWork, who: Caller, id: str) -> Draft:
    try:
        return await visible_run(work, who, id)
    except NotFoundError:
        raise approving.no_such_approval() from None


async def _describe(work: UnitOfWork, run: Draft, step: int) -> ApprovalView:
    approval = approving.find_approval(run, step)
    return await _view(
        work.ledger.policies, approval, run.facts.need(Question, approval.call), run.state
    )


async def _view(
    policies: PolicyCache, approval: Approval, question: Question, state: RunState
) -> ApprovalView:
    digest = question.decided.tightened_by if question.decided else None
    later = await policies.get(digest) if digest else None
    return describe_approval(approval, question, state, await policies.get(state.policy), later)


async def _read(service: Service, who: Caller, run_id: str, step: int) -> tuple[ApprovalView, int]:
    async def operation(work: UnitOfWork) -> tuple[ApprovalView, int]:
        run = await _run(work, who, run_id)
        return await _describe(work, run, step), run.state.seq

    return await service.ledger.read(operation)


async def get_approval(service: Service, who: Caller, id: str, query: Wait) -> ApprovalView:
    who.require(*READERS)
    run_id, step = _split(id)
    give_up_at = monotonic() + query.seconds
    while True:
        view, seq = await _read(service, who, run_id, step)
        left_s = give_up_at - monotonic()
        if view.status != "pending" or left_s <= 0 or service.watcher.draining:
            await _complete(service, who, [view])
            return view
        await service.watcher.until_moved(run_id, seq, left_s)


async def list_approvals(service: Service, who: Caller, query: ApprovalFilter) -> ApprovalPage:
    """A search for one outcome may give a short page. Only a missing `next` means the end."""
    who.require(*READERS)
    find = pending_approvals if query.status == "pending" else decided_approvals
    page = ApprovalPage([], query.after)
    for _ in range(MOST_PAGES_SEARCHED):
        after = At(*_split(page.next)) if page.next else None
        rows = await find(service.reports, who, query.run, query.agent, after, query.limit + 1)
        views: list[ApprovalView] = []
        for start in range(0, min(len(rows), query.limit), AT_ONCE):
            views += await describe_approvals(service, rows[: query.limit][start : start + AT_ONCE])
        page.next = views[-1].id if len(rows) > query.limit else None
        page.approvals = [v for v in views if query.status in ("pending", "decided", v.status)]
        if page.approvals or page.next is None:
            break
    for start in range(0, len(page.approvals), AT_ONCE):
        await _complete(service, who, page.approvals[start : start + AT_ONCE])
    return page


async def pending_ids(service: Service, who: Caller, query: ApprovalFilter) -> list[str]:
    """The queue in order, for a count and a place in it."""
    who.require(*READERS)
    rows = await pending_approvals(service.reports, who, query.run, query.agent, None, MOST_COUNTED)
    return [f"{run}.{step}" for run, step in rows]


async def _complete(service: Service, who: Caller, views: list[ApprovalView]) -> None:
    """Adds what only other steps can say."""
    await add_outside(service, who, views)
    decided = {(view.run, view.decided_step): view for view in views if view.decided_step}
    for place, step in (await sound_steps(service, decided)).items():
        decided[place].decided_at = to_time(step.at_ms)


async def describe_approvals(
    service: Service, places: Sequence[tuple[str, int]]
) -> list[ApprovalView]:
    """Two queries, however many there are."""
    approvals = await read_facts(service.reports, Approval, places)
    calls = [
        (run, approval.call) for (run, _), (approval, _) in zip(places, approvals, strict=True)
    ]
    questions = await read_facts(service.reports, Question, calls)
    return [
        await _view(service.ledger.policies, approval, question, state)
        for (approval, state), (question, _) in zip(approvals, questions, strict=True)
    ]


async def _change(
    service: Service, who: Caller, id: str, command: Callable[[Draft, int], None]
) -> ApprovalView:
    run_id, step = _split(id)

    async def operation(work: UnitOfWork) -> ApprovalView:
        run = await _run(work, who, run_id)
        command(run, step)
        return await _describe(work, run, step)

    return await service.ledger.change(run_id, who.id, operation)


async def answer_approval(service: Service, who: Caller, id: str, request: Answer) -> ApprovalView:
    if not who.has("integrator"):  # who may answer only under `self_approval`
        who.require("approver")

    def command(run: Draft, step: int) -> None:
        require_approver(who, run)
        approving.answer(run, step, request, who.groups)

    return await _change(service, who, id, command)


async def withdraw_approval(service: Service, who: Caller, id: str) -> ApprovalView:
    who.require("integrator")
    return await _change(service, who, id, approving.withdraw)
