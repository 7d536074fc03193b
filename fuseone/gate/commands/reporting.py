"""What became of a released call or turn. A result is accepted in any state of the run."""

import re
from typing import Literal

from fuseone.gate import interpreting
from fuseone.gate.commands.asking import halt_on
from fuseone.gate.commands.ending import finish, park
from fuseone.gate.commands.family import propagate_to_ancestors
from fuseone.gate.commands.fingerprints import fingerprint
from fuseone.gate.commands.stages import advance, close_stage
from fuseone.gate.decide import UNDECLARED_TOOL
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import ConflictError, InvalidError, NotFoundError
from fuseone.gate.pricing import settle
from fuseone.gate.requests import CallResult, ProviderError, RecordOutcome, ToolError, TurnResult
from fuseone.gate.state import Question
from fuseone.gate.views import HeartbeatView
from fuseone.trail import kinds
from fuseone.trail.parts import Cause, Content, Failure, Stall, Usage
from fuseone.trail.seal import to_time
from fuseone.trail.values import Json

What = Literal["call", "turn"]

MAX_REPORTS = 100

_PROVIDER_FAULTS = ("overloaded", "rate_limited", "rejected_key", "unknown_model", "timeout")
_CANCELLATIONS = ("cancelled", "canceled", "cancellederror", "aborted", "halted", "not_sent")
_CODE = re.compile(r"[A-Za-z0-9_.:-]{1,64}")


def _released(run: Draft, id: str, what: What) -> Question:
    question = run.facts.find(Question, id)
    if question is None or (question.identity is None) != (what == "turn"):
        raise NotFoundError(f"{what}_not_found", f"Run {run.state.id} has no {what} {id}.")
    if question.released is None:
        raise ConflictError(
            "not_released", f"The {what} {id} was not allowed, so it can have no result."
        )
    return question


def _is_news(question: Question, id: str, report: str) -> bool:
    """A report counts once. Only a failure can be followed by another: it may have been wrong."""
    if question.reports and report in (*question.reports, ""):  # an erased run cannot tell
        return False
    if question.result or (question.outcome == "done" and question.effect is None):
        raise ConflictError(
            "result_conflict", f"{id} already has another result. Add a correction to say more."
        )
    if len(question.reports) >= MAX_REPORTS:
        raise ConflictError("result_conflict", f"{id} has been reported {MAX_REPORTS} times.")
    return True


def report_call(run: Draft, id: str, request: CallResult, world: World) -> None:
    if (request.result is None) == (request.error is None):
        raise InvalidError("invalid_result", "Give exactly one of `result` and `error`.")
    question = _released(run, id, "call")
    report = fingerprint(run, request)
    if not _is_news(question, id, report):
        return
    tool = run.policy.tools.get(question.name, UNDECLARED_TOOL)
    result, error = request.result, request.error
    contradicts = _contradicted(question, error)
    cost = 0 if error and error.no_effect else question.held_micros
    if contradicts == "done":
        cost = question.cost_micros
    reported = kinds.ToolAnswered(
        id,
        tool.name,
        cost if request.cost is None else int(request.cost),
        report,
        result=run.keep("result", result, reread=bool(tool.records)),
        error=_failure(run, error) if error else None,
        external=request.external,
        truncated=request.truncated,
        converted=request.converted,
        cache_hit=request.cache_hit,
        late=question.outcome != "open",
        subjects=run.keep_text("subjects", request.subjects),
        contradicts=contradicts,
    )
    answered = interpreting.answer(run, tool, reported, result)
    run.seal(answered)
    if answered.external:
        propagate_to_ancestors(run, world)
    _park_if_stalled(run, answered)
    advance(run, world)


def _contradicted(
    question: Question, error: ToolError | None
) -> Literal["no_effect", "done"] | None:
    """The outcome on record that a report goes against. Only a person's word can have made a call
    done that still takes a report, and no error undoes that."""
    if question.outcome == "done" and error:
        return "done"
    had_effect = not (error and error.no_effect)
    return "no_effect" if question.outcome == "no_effect" and had_effect else None


def _failure(run: Draft, error: ToolError) -> Failure:
    return Failure(*_code_and_message(run, error), error.no_effect)


def _code_and_message(run: Draft, error: ToolError | ProviderError) -> tuple[str, Content | None]:
    """A code that is no plain identifier is free text, so it is kept with the message."""
    if _CODE.fullmatch(code := str(error.code)):
        return code, run.keep("message", error.message)
    both = (Json.of(code).raw, error.message.raw if error.message else b"null")
    return "error", run.keep("message", Json(b'{"code":%b,"message":%b}' % both))


def _park_if_stalled(run: Draft, answered: kinds.ToolAnswered) -> None:
    series, result = interpreting.stall_that_parks(run), answered.result
    if series and result:
        stall = Stall(series.tool, len(series.steps), result.size, series.cache_hits, result.digest)
        cause = Cause(content=result.ref)
        park(run, kinds.RunParked("investigation_stalled", series.steps, stall=stall, cause=cause))


def report_turn(run: Draft, id: str, request: TurnResult, world: World) -> None:
    if bool(request.error) == bool(request.action):
        raise InvalidError("invalid_result", "Give exactly one of `action` and `error`.")
    question = _released(run, id, "turn")
    report = fingerprint(run, request)
    if not _is_news(question, id, report):
        return
    if request.error:
        failed = _provider_failed(run, id, question, request.error, report)
        step = run.seal(settle(failed, request, question, run.policy.rates))
        if not (failed.retrying or failed.cancelled):
            message = failed.message.ref if failed.message else None
            cause = Cause(model=question.name, error=failed.code, content=message)
            park(run, kinds.RunParked("provider_failed", (step,), cause=cause))
        return
    proposed = _proposed(run, id, question, request, report)
    step = run.seal(settle(proposed, request, question, run.policy.rates))
    if request.action == "text":
        cause = Cause(content=proposed.output.ref if proposed.output else None)
        park(run, kinds.RunParked("no_action", (step,), cause=cause))
    elif request.action == "finish":
        _finish_by_turn(run, question, request.output, world)
    advance(run, world)


def _proposed(
    run: Draft, id: str, question: Question, request: TurnResult, report: str
) -> kinds.ModelProposed:
    """Before its usage is read and priced."""
    provider, model = question.name.split("/", 1)
    return kinds.ModelProposed(
        id,
        request.action or "text",
        provider,
        model,
        served_model=model,
        usage=Usage(),
        cost_micros=0,
        report=report,
        output=run.keep("output", request.output),
        reported_cost_micros=None if request.reported_cost is None else int(request.reported_cost),
        partial=request.partial,
        used_up=request.used_up,
        late=question.outcome == "unknown",
    )


def _provider_failed(
    run: Draft, id: str, question: Question, error: ProviderError, report: str
) -> kinds.ProviderFailed:
    provider, model = question.name.split("/", 1)
    (code, message), late = _code_and_message(run, error), question.outcome == "unknown"
    return kinds.ProviderFailed(
        id,
        provider,
        model,
        code,
        report,
        message,
        error.retrying,
        late=late,
        cancelled=_was_given_up(run, code),
    )


def _was_given_up(run: Draft, code: str) -> bool:
    """Once a run is cancelled, its workers abort their turns with whatever code their SDK has."""
    if run.state.ended in ("cancelled", "failed"):
        return code not in _PROVIDER_FAULTS
    return code.lower() in _CANCELLATIONS


def _finish_by_turn(run: Draft, question: Question, output: Json | None, world: World) -> None:
    """`finish` ends the stage that the turn belongs to, and the run when no stage is left."""
    state = run.state
    if state.stop or state.ended:
        return
    if state.stage and state.stage == question.stage:
        close_stage(run, state.stage, "done", world)
    if not (state.stage or state.ended):
        finish(run, output, world)


def heartbeat(run: Draft, id: str, what: What, world: World) -> HeartbeatView:
    question, agent = _released(run, id, what), run.agent
    tool = run.policy.tools.get(question.name, UNDECLARED_TOOL) if what == "call" else None
    due_ms = question.due_ms or 0
    if run.state.ended in ("cancelled", "failed"):
        return HeartbeatView("stop", code=run.state.ended)
    if halt_on(run, tool.name if tool else None, world):
        return HeartbeatView("stop", code="halted")
    if run.now_ms >= due_ms:
        overdue = question.outcome in ("open", "unknown")
        return HeartbeatView("stop", code="deadline_passed" if overdue else "closed")
    window_s = tool.deadline_s if tool else agent.turn_deadline_s
    cap_s = tool.max_deadline_s if tool else agent.max_turn_deadline_s
    left_s = min(window_s, cap_s - -(-(run.now_ms - question.released_ms) // 1000))
    gained_ms = run.now_ms + left_s * 1000 - due_ms
    # A heartbeat that would gain little seals nothing, so eager workers do not flood the trail.
    if gained_ms > 0 and (gained_ms * 8 >= window_s * 1000 or left_s < window_s):
        run.seal(kinds.DeadlineExtended(id, left_s))
        due_ms += gained_ms
    return HeartbeatView("continue", to_time(due_ms))


def record_outcome(run: Draft, id: str, request: RecordOutcome) -> None:
    """A person says what really happened to a call that was left in doubt."""
    if not _released(run, id, "call").in_doubt:
        raise ConflictError(
            "outcome_known", f"The call {id} is still open, or its outcome is already known."
        )
    run.seal(kinds.OutcomeRecorded(id, request.happened, run.keep_text("note", request.note)))
