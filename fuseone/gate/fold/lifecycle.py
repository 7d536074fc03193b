"""A run's life: its start, its stages, its pauses and its end."""

from msgspec.structs import replace

from fuseone.gate.fold.calls import note_vouches
from fuseone.gate.fold.core import Fold, folds, with_item
from fuseone.gate.state import Alarm, Invocation, StageState, Stop
from fuseone.trail import kinds
from fuseone.trail.parts import StageStatus
from fuseone.trail.seal import Step, from_time


@folds(kinds.RunStarted)
def _started(fold: Fold, step: Step, data: kinds.RunStarted) -> None:
    state = fold.state
    state.agent, state.policy, state.currency = data.agent, data.policy, data.currency
    state.request, state.ceilings, state.workspace = data.request, data.ceilings, data.workspace
    state.started_ms = step.at_ms
    state.starters = data.starters or (step.actor,)
    state.stages = tuple(StageState(name) for name in data.stages)
    state.parent = data.parent.run if data.parent else None
    state.predecessor = data.predecessor.run if data.predecessor else None
    if data.items and data.allowance_micros:
        state.items = (data.items, data.allowance_micros)
    state.context_bytes = data.context.size if data.context else 0
    state.context_unreadable = data.context_unreadable
    if data.continues:
        state.invocation = Invocation(items=data.continues_for or 1)
    if data.external:
        fold.taint("$input")
    note_vouches(fold, data.vouches)


def _reset_stalls(fold: Fold) -> None:
    state = fold.state
    state.series, state.stalled, state.era_since = None, None, state.seq


@folds(kinds.MessageReceived)
def _message(fold: Fold, step: Step, data: kinds.MessageReceived) -> None:
    _reset_stalls(fold)
    note_vouches(fold, data.vouches)
    if data.external:
        fold.taint("$message")


@folds(kinds.RunTainted)
def _tainted(fold: Fold, step: Step, data: kinds.RunTainted) -> None:
    fold.taint(f"${data.through}")


@folds(kinds.RunLabelled)
def _labelled(fold: Fold, step: Step, data: kinds.RunLabelled) -> None:
    for label in data.labels:
        fold.state.labels = with_item(fold.state.labels, label)


@folds(kinds.RunBranched)
def _branched(fold: Fold, step: Step, data: kinds.RunBranched) -> None:
    fold.state.origins = data.origins


@folds(kinds.ChildStarted)
def _child_started(fold: Fold, step: Step, data: kinds.ChildStarted) -> None:
    fold.state.children += (data.child,)


def _set_stage(fold: Fold, name: str, status: StageStatus) -> None:
    state = fold.state
    state.stage = name if status == "running" else None
    state.stages = tuple(
        replace(stage, status=status) if stage.name == name else stage for stage in state.stages
    )


@folds(kinds.StageStarted)
def _stage_started(fold: Fold, step: Step, data: kinds.StageStarted) -> None:
    _set_stage(fold, data.stage, "running")


@folds(kinds.StageEnded)
def _stage_ended(fold: Fold, step: Step, data: kinds.StageEnded) -> None:
    _set_stage(fold, data.stage, data.status)
    if data.status == "failed" and data.cause != "run_ended":
        fold.warn("stage_failed")
    if data.empty:
        fold.warn("stage_empty")


@folds(kinds.RunSlept)
def _slept(fold: Fold, step: Step, data: kinds.RunSlept) -> None:
    fold.state.sleep = data
    fold.facts.put("", Alarm(from_time(data.until) if data.until else None))


@folds(kinds.RunWoke)
def _woke(fold: Fold, step: Step, data: kinds.RunWoke) -> None:
    _wake(fold)


def _wake(fold: Fold) -> None:
    if fold.state.sleep:
        fold.state.sleep = None
        fold.facts.put("", Alarm(None))


@folds(kinds.RunContinued)
def _continued(fold: Fold, step: Step, data: kinds.RunContinued) -> None:
    before = fold.state.invocation or Invocation()
    fold.state.invocation = Invocation(before.attempt, data.continuation, items=before.items)


@folds(kinds.RunParked)
def _parked(fold: Fold, step: Step, data: kinds.RunParked) -> None:
    fold.state.stop = Stop(data.code, step.seq, data.because, data.ceiling, data.stall, data.cause)


@folds(kinds.RunResumed)
def _resumed(fold: Fold, step: Step, data: kinds.RunResumed) -> None:
    state = fold.state
    state.stop = None
    _reset_stalls(fold)
    if data.ceilings:
        if data.ceilings.cost_micros != state.ceilings.cost_micros:
            state.items = None
        state.ceilings = data.ceilings
    if data.attempt:
        state.invocation = Invocation(data.attempt, items=(state.invocation or Invocation()).items)
    fold.tell(data.tell)


@folds(kinds.RunFinished)
def _finished(fold: Fold, step: Step, data: kinds.RunFinished) -> None:
    fold.state.ended, fold.state.stop = "finished", None
    fold.state.ended_by = step.seq
    fold.state.answer = data.answer.digest if data.answer else None
    if "stage_skipped" in data.warnings:
        fold.warn("stage_skipped")
    _wake(fold)


@folds(kinds.AnswerGiven)
def _answer_given(fold: Fold, step: Step, data: kinds.AnswerGiven) -> None:
    fold.state.answer = data.answer.digest if data.answer else None


@folds(kinds.RunFailed)
def _failed(fold: Fold, step: Step, data: kinds.RunFailed) -> None:
    fold.state.ended, fold.state.stop = "failed", Stop(data.code, step.seq, data.because)
    fold.state.ended_by = step.seq
    _wake(fold)


@folds(kinds.RunCancelled)
def _cancelled(fold: Fold, step: Step, data: kinds.RunCancelled) -> None:
    fold.state.ended, fold.state.stop = "cancelled", Stop(data.code, step.seq)
    fold.state.ended_by = step.seq
    _wake(fold)


@folds(kinds.SuccessorStarted, activity=False)
def _successor_started(fold: Fold, step: Step, data: kinds.SuccessorStarted) -> None:
    fold.state.successor = data.successor


@folds(kinds.ContentErased, activity=False)
def _erased(fold: Fold, step: Step, data: kinds.ContentErased) -> None:
    if data.ref is None:
        fold.state.erased = step.seq
        return
    fold.facts.contents[data.ref] = None
    if fold.state.context_bytes or fold.state.record_kinds:
        fold.state.erasures += 1
