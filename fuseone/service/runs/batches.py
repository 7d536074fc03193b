"""Results and the next questions in one request, answered as if each had been sent alone."""

from collections.abc import Iterator
from functools import partial
from time import perf_counter
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field
from msgspec.structs import replace

from fuseone.gate.commands.memory import MEMORY_TOOLS
from fuseone.gate.errors import ProblemError
from fuseone.gate.requests import AskCall, AskTurn, CallResult, Id, Request, TurnResult
from fuseone.gate.state import Question
from fuseone.gate.views import DecisionView, View
from fuseone.service.callers import Caller
from fuseone.service.core import Service, visible_run
from fuseone.service.runs import calls
from fuseone.service.runs.together import Change, commit_together, takes_shares
from fuseone.store.append.unit_of_work import UnitOfWork

MAX_ITEMS = 128  # of each kind
MAX_HANDED_BACK_BYTES = 16 * 2**20  # earlier results in one answer, past which no more is asked
NOT_ASKED = 424
_BOUNDED = Meta(max_length=MAX_ITEMS)
_OF_THE_WHOLE_REQUEST = ("unauthenticated", "role_required", "run_not_found")


class Batch(Request):
    """The items are taken in the order of these fields. Each is the body of its own route."""

    turn_results: Annotated[dict[Id, TurnResult], _BOUNDED] = field(default_factory=dict)
    call_results: Annotated[dict[Id, CallResult], _BOUNDED] = field(default_factory=dict)
    calls: Annotated[tuple[AskCall, ...], _BOUNDED] = ()
    turn: AskTurn | None = None


class ItemView(View):
    """A question's `decision`, or why an item was refused. A recorded result has only `status`."""

    status: int
    decision: DecisionView | None = None
    code: str | None = None
    detail: str | None = None


class BatchView(View):
    answers: tuple[ItemView, ...]


class _Progress(Struct, frozen=True):
    answers: tuple[ItemView, ...] = ()
    why_not_ask: str | None = None
    handed_back_bytes: int = 0
    newly_unpriced: bool = False

    def answered(self, answer: ItemView, **more: Any) -> "_Progress":
        return replace(self, answers=(*self.answers, answer), **more)


async def answer_batch(service: Service, who: Caller, id: str, request: Batch) -> BatchView:
    """In `request`, an item that could not be read is the error that says why."""
    who.require("integrator")
    began = perf_counter()
    changes = list(_changes(who, id, request))
    progress = await commit_together(service, who, id, changes, _Progress())
    for answer in progress.answers:
        if answer.decision:
            service.meter.decided(answer.decision.verdict, perf_counter() - began)
    if progress.newly_unpriced:
        calls.warn_of_unpriced(id)
    return BatchView(progress.answers)


def _changes(who: Caller, id: str, request: Batch) -> Iterator[Change[_Progress]]:
    results: list[tuple[str, TurnResult | CallResult]] = [*request.turn_results.items()]
    results += request.call_results.items()
    questions: list[AskCall | AskTurn | None] = [*request.calls, request.turn]
    ids = [question for question, _ in results]
    ids += [each.id for each in questions if isinstance(each, AskCall | AskTurn) and each.id]
    yield Change(partial(_load, who, id, ids))
    for question, result in results:
        yield Change(partial(_report, who, id, question, result), _never, _result_refused)
    for asked in filter(None, questions):
        ask = partial(_ask, who, id, asked)
        yield Change(ask, partial(_reads_tables, asked), _refused, _is_repeatable(asked))


def _is_repeatable(question: AskCall | AskTurn | ProblemError) -> bool:
    """A memory tool is run by the service, so the same call is skipped the second time."""
    if isinstance(question, ProblemError):
        return True
    return bool(question.id) and not (
        isinstance(question, AskCall) and question.tool in MEMORY_TOOLS
    )


async def _load(
    who: Caller, id: str, questions: list[str], work: UnitOfWork, progress: _Progress
) -> _Progress:
    (await visible_run(work, who, id)).facts.prefetch(Question, questions)
    return progress


async def _report(
    who: Caller,
    id: str,
    question: str,
    result: TurnResult | CallResult | ProblemError,
    work: UnitOfWork,
    progress: _Progress,
) -> _Progress:
    if isinstance(result, ProblemError):
        return _result_refused(result, progress)
    await calls.record(who, id, question, result, work)
    unpriced = progress.newly_unpriced or calls.is_newly_unpriced(work.drafts[id])
    return progress.answered(ItemView(200), newly_unpriced=unpriced)


async def _ask(
    who: Caller,
    id: str,
    question: AskCall | AskTurn | ProblemError,
    work: UnitOfWork,
    progress: _Progress,
) -> _Progress:
    if isinstance(question, ProblemError):
        return _refused(question, progress)
    if progress.why_not_ask:
        return progress.answered(ItemView(NOT_ASKED, code="not_asked", detail=progress.why_not_ask))
    decision = await calls.decide(who, id, question, work)
    answer = ItemView(200, decision=decision)
    if not isinstance(decision.result, Raw):
        return progress.answered(answer)
    size = progress.handed_back_bytes + len(decision.result)
    full = "The answer is full of earlier results. Ask again."
    why_not_ask = full if size > MAX_HANDED_BACK_BYTES else None
    return progress.answered(answer, handed_back_bytes=size, why_not_ask=why_not_ask)


def _never(work: UnitOfWork) -> bool:
    return False


def _reads_tables(question: AskCall | AskTurn, work: UnitOfWork) -> bool:
    """Whether its decision reads from the database what this work may be about to write there."""
    if not isinstance(question, AskCall):
        return False
    if question.tool in MEMORY_TOOLS:
        return work.seals_anything
    claimed = question.key and any(table == "claims" for table, _ in work.more)
    return bool(claimed) or takes_shares(work)


def _refused(error: ProblemError, progress: _Progress, **more: Any) -> _Progress:
    if error.code in _OF_THE_WHOLE_REQUEST:
        raise error
    detail = error.detail.encode(errors="backslashreplace").decode()
    return progress.answered(ItemView(error.status, code=error.code, detail=detail), **more)


def _result_refused(error: ProblemError, progress: _Progress) -> _Progress:
    """The result might have tainted the run, so no question may be decided without it."""
    reason = "A result before it was refused. Mend or drop that, and ask again."
    return _refused(error, progress, why_not_ask=reason)
