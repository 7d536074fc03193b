"""The two tools that the service answers itself."""

import re
from typing import Any

from fuseone.gate.commands.asking import Ruling, ask_call
from fuseone.gate.commands.family import inherit_taint_and_labels, propagate_to_ancestors
from fuseone.gate.commands.reporting import report_call
from fuseone.gate.draft import Draft, Note, World
from fuseone.gate.errors import InvalidError
from fuseone.gate.requests import AskCall, CallResult, StartRun
from fuseone.policy.model import MEMORY_FIND, MEMORY_SAVE
from fuseone.trail.acts import SERVICE
from fuseone.trail.effort import spend
from fuseone.trail.values import Json

MEMORY_TOOLS = (MEMORY_SAVE.name, MEMORY_FIND.name)
OPENING_LOOKUP = "$opening"  # its id, which no caller can take
MAX_NOTE_BYTES = 16_384
MAX_QUERY_CHARACTERS = 4096
MOST_FOUND = 10

_WORD = re.compile(r"\w{2,}")


def ask_memory(run: Draft, request: AskCall, world: World) -> Ruling:
    """A save's arguments are the note. A lookup's arguments are the words to look for."""
    if len(request.arguments.raw) > MAX_NOTE_BYTES * (1 if request.tool == MEMORY_SAVE.name else 4):
        raise InvalidError("note_too_large", f"A note may have {MAX_NOTE_BYTES} bytes.")
    ruling = ask_call(run, request, world)
    if ruling.decided.verdict != "allow" or ruling.decided.tool is None:
        return ruling
    found = _matching(world.notes, request.arguments) if request.tool == MEMORY_FIND.name else None
    ruling.result = Json(b'{"saved":true}') if found is None else _listed(found)
    asker, run.actor = run.actor, SERVICE
    report_call(run, ruling.decided.id, CallResult(result=ruling.result), world)
    run.actor = asker
    for note in found or ():
        inherit_taint_and_labels(run, note.saved, note.tainted_by, note.labels, "memory")
    if found:
        propagate_to_ancestors(run, world)
    return ruling


def begins_with_lookup(run: Draft, request: StartRun) -> bool:
    return run.agent.memory and request.input is not None and not request.external


def opening_lookup(run: Draft, input: Json, world: World) -> Json | None:
    """The lookup with which a run begins: the platform's own, sealed as an ordinary call."""
    query = Json.of({"query": _text(input.value)[:MAX_QUERY_CHARACTERS]})
    starter, run.actor = run.actor, SERVICE
    ruling = ask_memory(
        run, AskCall(tool=MEMORY_FIND.name, arguments=query, id=OPENING_LOOKUP), world
    )
    run.actor = starter
    return ruling.result


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        return " ".join(map(_text, value.values() if isinstance(value, dict) else value))
    return "" if value is None else str(value)


def _words(value: Json) -> set[str]:
    spend(len(value.raw) / 15)
    return set(_WORD.findall(_text(value.value).casefold()))


def _matching(notes: tuple[Note, ...], query: Json) -> list[Note]:
    """Those that share the most words with the query, the newest first among equals."""
    words = _words(query)
    if not words:
        return list(notes[:MOST_FOUND])
    scored = [(len(words & _words(note.value)), note) for note in notes]
    ranked = sorted(scored, key=lambda pair: -pair[0])
    return [note for shared, note in ranked if shared][:MOST_FOUND]


def _listed(notes: list[Note]) -> Json:
    entries = (
        b'{"run":"%b","step":%d,"note":%b}'
        % (note.saved.run.encode(), note.saved.step, note.value.raw)
        for note in notes
    )
    return Json(b'{"notes":[%b]}' % b",".join(entries))
