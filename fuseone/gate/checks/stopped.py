"""A run that has stopped. `decide` asks this first, and then asks no other check."""

from fuseone.gate.findings import Check, Finding
from fuseone.gate.state import RunState

_RULES = {
    "ceiling_reached": "ceiling",
    "continuations_used": "ceiling",
    "spend_refused": "ceiling",
    "investigation_stalled": "stall",
}


def check_stopped(state: RunState) -> Finding | None:
    if state.ended:
        return Finding("block", "run", f"run_{state.ended}", (state.ended_by,))
    if stop := state.stop:
        rule = _RULES.get(stop.code, "run")
        return Finding("park", rule, stop.code, (stop.step,), ceiling=stop.ceiling)
    return None


CHECK = Check(
    name="run",
    purpose="Refuses everything in a run that has stopped.",
    reasons={
        "run_finished": "The run has finished. Further work needs a new run.",
        "run_failed": "The run has failed. Further work needs a successor or a new run.",
        "run_cancelled": "The run was cancelled. Further work needs a successor or a new run.",
    },
)
