"""Recording where memory notes are copied to, so that erasure can follow them."""

from fuseone.gate.draft import Draft
from fuseone.policy.model import MEMORY_FIND
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.kinds import ToolAnswered
from fuseone.trail.values import Json


def index_copies(work: UnitOfWork, run: Draft, found: Json | None) -> None:
    """`found` is the result of a memory lookup, if this work sealed one."""
    for step in run.steps:
        if found and isinstance(step.data, ToolAnswered) and step.data.tool == MEMORY_FIND.name:
            copy = {"run_id": step.run, "seq": step.seq}
            work.more += [
                ("note_copies", {"note_run_id": note["run"], "note_seq": note["step"], **copy})
                for note in found.value["notes"]
            ]
