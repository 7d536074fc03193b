"""Decisions and stops in plain words. The words are never sealed; only their codes are."""

from fuseone.gate.checks.ceiling import explain_limit
from fuseone.gate.checks.registry import REASONS
from fuseone.gate.findings import Explained
from fuseone.gate.state import RunState, Stop
from fuseone.policy.model import Policy
from fuseone.trail.kinds import GateDecided
from fuseone.trail.parts import Cause

# Stop code -> what happened, and what to do next.
STOPS = {
    "ceiling_reached": (
        "{ceiling}",
        "An approver can resume the run with a higher {axis} ceiling, or cancel it.",
    ),
    "investigation_stalled": (
        "{stall}",
        "An approver can read the repeated result, then resume the run and `tell` the model what "
        "to do instead, or cancel it.",
    ),
    "no_action": (
        "The model answered with text where an action was due.",
        "An approver can read its output. Then resume the run, with a `tell` for the model if it "
        "needs one, or cancel it.",
    ),
    "provider_failed": (
        "The model's provider failed{failure}, and the caller is not retrying.",
        "Resume the run when the provider is back, or after mending its key or model name.",
    ),
    "spend_refused": (
        "Going on past the spending threshold was refused, or nobody answered in time.",
        "An approver can resume the run to let it go on up to its ceilings, or cancel it.",
    ),
    "continuations_used": (
        "The run has used all its automatic continuations.",
        "An approver can retry the run to start a new attempt, or cancel it.",
    ),
    "stage_failed": ("A required stage failed.", "Mend the cause, then start a successor."),
    "agent_failed": (
        "The agent reported that it failed.",
        "Mend the cause, then start a successor.",
    ),
    "cancelled": ("The run was cancelled.", "Start a successor to take up its work."),
    "parent_cancelled": (
        "Its parent was cancelled or failed.",
        "See the parent run, whose successor can start a new child for this work.",
    ),
    "succeeded": ("A successor took over from this run.", "See the successor."),
    "erased": ("The run was cancelled in order to be erased.", "Start a new run."),
}

WARNINGS = {
    "unpriced_model": "a model with no rate was counted as free",
    "estimated_cost": "the cost of a turn is an estimate",
    "cost_differs": "the runtime's charge differs from ours",
    "partial_turn": "a turn was cut short",
    "stage_failed": "a stage failed",
    "stage_empty": "a required stage ended without a model turn",
    "stage_skipped": "a required stage was never reached",
    "outcome_unknown": "the outcome of a call or turn is unknown",
}


def explain_stop(stop: Stop, run: str) -> str:
    stall = stop.stall and (
        f"{stop.stall.tool} gave the same result {stop.stall.calls} times "
        f"({stop.stall.size} bytes, {stop.stall.cache_hits} from a cache)."
    )
    ceiling = stop.ceiling and explain_limit(stop.ceiling, run)
    cause = stop.cause or Cause()
    sentence = STOPS[stop.code][0].format(
        ceiling=ceiling,
        stall=stall or "A tool kept repeating itself.",
        failure=f" ({cause.model}: {cause.error})" if cause.model else "",
    )
    return f"{sentence} It stopped in the stage {cause.stage}." if cause.stage else sentence


def explain(
    decided: GateDecided, state: RunState, policy: Policy, later: Policy | None = None
) -> str:
    """Why the Gate answered so. `later` is the policy that `tightened_by` names."""
    if decided.verdict == "park":
        stop = state.stop
        causes_it = stop and stop.ceiling and stop.ceiling == decided.ceiling
        if not (stop and (causes_it or stop.step in decided.because)):  # the run has gone on since
            stop = Stop(decided.code, 0, ceiling=decided.ceiling)
        acts = "retries" if stop.code == "continuations_used" else "resumes"
        return f"{explain_stop(stop, state.id)} The run is parked until a person {acts} it."
    reason, it = REASONS.get(decided.code, decided.code), Explained(decided, state, policy, later)
    return it.fill(reason) if isinstance(reason, str) else reason(it)
