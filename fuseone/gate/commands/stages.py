"""Moving a run through its agent's stages."""

from typing import Literal

from fuseone.gate.checks.rules import situation_of
from fuseone.gate.commands.ending import fail, require_active, took_no_turn
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import ConflictError, NotFoundError
from fuseone.gate.records import RunContent
from fuseone.gate.requests import EndStage
from fuseone.policy.conditions import Condition
from fuseone.trail import kinds

Cause = Literal["reported", "stops_when", "skip_when", "condition_error"]


def advance(run: Draft, world: World) -> None:
    """Ends the current stage if its condition holds, and starts the next one that is due."""
    state = run.state
    while state.stages and not state.ended:
        pending = next((each.name for each in state.stages if each.status == "pending"), None)
        stage = run.agent.stage(state.stage or pending)
        if stage is None:
            return
        holds = _holds(run, stage.stops_when if state.stage else stage.skip_when)
        if holds is None:
            _end(run, stage.name, "failed", "condition_error", world)
        elif holds and state.stage:
            _end(run, stage.name, "done", "stops_when", world)
        elif holds:
            _end(run, stage.name, "skipped", "skip_when", world)
        elif state.stage:
            return
        else:
            run.seal(kinds.StageStarted(stage.name))


def _holds(run: Draft, condition: Condition | None) -> bool | None:
    if condition is None:
        return False
    content = RunContent(run.state, run.facts, run.digests)
    return condition.holds(situation_of(run.state, content, run.actor, run.now_ms))


def _end(
    run: Draft,
    name: str,
    status: Literal["done", "failed", "skipped"],
    cause: Cause,
    world: World,
    note: str | None = None,
) -> None:
    empty = status == "done" and took_no_turn(run, name)
    step = run.seal(kinds.StageEnded(name, status, cause, run.keep_text("note", note), empty))
    stage = run.agent.stage(name)
    if status == "failed" and not (stage and stage.optional):
        fail(run, "stage_failed", world, because=(step,))


def close_stage(
    run: Draft,
    name: str,
    status: Literal["done", "failed"],
    world: World,
    note: str | None = None,
) -> None:
    _end(run, name, status, "reported", world, note)
    advance(run, world)


def end_stage(run: Draft, name: str, request: EndStage, world: World) -> None:
    statuses = {stage.name: stage.status for stage in run.state.stages}
    if name not in statuses:
        known = ", ".join(statuses) or "none"
        raise NotFoundError("stage_not_found", f"The run has no such stage. Its stages: {known}.")
    if statuses[name] == request.status:
        return
    if name != run.state.stage:
        raise ConflictError("stage_not_current", f"The stage {name} is {statuses[name]}.")
    require_active(run, parked=request.status == "failed")
    close_stage(run, name, request.status, world, request.note)
