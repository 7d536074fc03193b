"""Where memory notes are kept. They are content, found by agent and by data subject."""

from fuseone.gate.commands.asking import Ruling
from fuseone.gate.commands.memory import (
    OPENING_LOOKUP,
    ask_memory,
    begins_with_lookup,
    opening_lookup,
)
from fuseone.gate.draft import Draft, Note, World
from fuseone.gate.requests import AskCall, StartRun
from fuseone.gate.state import Question
from fuseone.policy.model import MEMORY_FIND
from fuseone.service.erasure.copies import index_copies
from fuseone.service.runs.subjects import subject_digest, subjects_of
from fuseone.store.append.lookups import newest_notes
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import read_content
from fuseone.trail.seal import to_time
from fuseone.trail.values import Json

MOST_SEARCHED = 500


async def _notes(work: UnitOfWork, run: Draft, subjects: list[str]) -> tuple[Note, ...]:
    return await newest_notes(work, run.state.agent, subjects, MOST_SEARCHED)


async def begin_with_lookup(
    work: UnitOfWork, run: Draft, request: StartRun, world: World
) -> Json | None:
    if not (request.input and begins_with_lookup(run, request)):
        return None
    world.notes = await _notes(work, run, await subjects_of(work, run.state.id))
    found = opening_lookup(run, request.input, world)
    index_copies(work, run, found)
    return found


async def opening_result(work: UnitOfWork, run: Draft) -> bytes | None:
    """For a start that is sent again because its answer was lost."""
    question = run.facts.find(Question, OPENING_LOOKUP) if run.agent.memory else None
    return await read_content(work, question.result) if question and question.result else None


async def answer_memory(work: UnitOfWork, run: Draft, request: AskCall, world: World) -> Ruling:
    state = run.state
    given = {subject_digest(work.ledger.keys, subject) for subject in request.subjects}
    subjects = sorted(given.union(await subjects_of(work, state.id)))
    if request.tool == MEMORY_FIND.name:
        world.notes = await _notes(work, run, subjects)
    ruling = ask_memory(run, request, world)
    index_copies(work, run, ruling.result)
    if ruling.result and request.tool != MEMORY_FIND.name:
        place = {"run_id": state.id, "seq": ruling.step, "at": to_time(run.now_ms)}
        marks = {"tainted_by": state.tainted_by, "labels": state.labels}
        work.more.append(("notes", {**place, **marks, "agent": state.agent, "subjects": subjects}))
    return ruling
