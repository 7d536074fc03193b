"""How a run stops: it parks, or it ends in one of three ways."""

from typing import Literal

from msgspec.structs import replace

from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import ConflictError
from fuseone.gate.state import Approval
from fuseone.trail import kinds
from fuseone.trail.acts import SERVICE
from fuseone.trail.parts import Cause
from fuseone.trail.values import Json


def require_active(run: Draft, *, parked: bool = False) -> None:
    """Refuses a run that has ended, and a parked one unless `parked` allows it."""
    state = run.state
    if state.ended:
        raise ConflictError(f"run_{state.ended}", f"Run {state.id} is already {state.ended}.")
    if state.stop and not parked:
        act = "Retry" if state.stop.code == "continuations_used" else "Resume"
        raise ConflictError(
            "run_parked", f"Run {state.id} is parked ({state.stop.code}). {act} or cancel it."
        )


def finish(run: Draft, answer: Json | None, world: World) -> None:
    state = run.state
    if state.ended == "finished":
        if answer and run.digests and run.digests.content(answer.raw) != state.answer:
            run.seal(kinds.AnswerGiven(run.keep("answer", answer)))
        return
    require_active(run)
    unreached = {stage.name for stage in state.stages if stage.status == "pending"}
    skipped = any(stage.name in unreached and not stage.optional for stage in run.agent.stages)
    _close(run, "done", world)
    doubts = ("outcome_unknown",) if state.unknown or state.open_calls or state.open_turns else ()
    warnings = (*state.warnings, *("stage_skipped",) * skipped, *doubts)
    run.seal(kinds.RunFinished(run.keep("answer", answer), warnings))
    _wake_parent(run, world)


def fail(
    run: Draft,
    code: Literal["stage_failed", "agent_failed"],
    world: World,
    because: tuple[int, ...] = (),
    reason: str | None = None,
) -> None:
    if run.state.ended == "failed":
        return
    require_active(run, parked=True)
    _close(run, "failed", world)
    run.seal(kinds.RunFailed(code, because, run.keep_text("reason", reason)))
    _cancel_children(run, world)
    _wake_parent(run, world)


def cancel(
    run: Draft,
    code: Literal["cancelled", "parent_cancelled", "succeeded", "erased"],
    world: World,
    reason: str | None = None,
) -> None:
    """Open calls keep their holds until their results or their deadlines come."""
    if run.state.ended == "cancelled":
        return
    require_active(run, parked=True)
    _close(run, "failed", world)
    run.seal(kinds.RunCancelled(code, run.keep_text("reason", reason)))
    _cancel_children(run, world)
    _wake_parent(run, world)


def _cancel_children(run: Draft, world: World) -> None:
    for each in world.descendants(run):
        if not each.state.ended:
            cancel(each, "parent_cancelled", world)


def _close(run: Draft, current_stage: Literal["done", "failed"], world: World) -> None:
    for each in (run, *world.descendants(run)):  # they may be closed next
        each.facts.prefetch(Approval, each.state.pending)
    for approval in run.state.pending:
        run.seal(kinds.ApprovalDecided(approval, "withdraw"), SERVICE)
    for stage in run.state.stages:
        if stage.status == "running":
            empty = current_stage == "done" and took_no_turn(run, stage.name)
            run.seal(kinds.StageEnded(stage.name, current_stage, "run_ended", empty=empty))
        elif stage.status == "pending":
            run.seal(kinds.StageEnded(stage.name, "skipped", "run_ended"))


def took_no_turn(run: Draft, name: str) -> bool:
    """Whether the stage is a required one in which the model was never asked."""
    stage = run.agent.stage(name)
    turns = sum(each.turns for each in run.state.stages if each.name == name)
    return bool(stage and not stage.optional and not turns)


def park(run: Draft, parked: kinds.RunParked) -> None:
    state = run.state
    if not (state.stop or state.ended):
        cause = replace(parked.cause or Cause(), stage=state.stage) if state.stage else parked.cause
        run.seal(replace(parked, cause=cause))


def _wake_parent(run: Draft, world: World) -> None:
    parent = next(world.ancestors(run), None)
    if parent and parent.state.sleep and parent.state.sleep.child == run.state.id:
        parent.seal(kinds.RunWoke("child"), SERVICE)
