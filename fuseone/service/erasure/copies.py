"""The copies that the service itself makes of an item of content."""

from collections.abc import Iterable, Sequence

from fuseone.gate.commands.memory import OPENING_LOOKUP
from fuseone.gate.draft import Draft, split_ref
from fuseone.gate.state import Question
from fuseone.policy.model import MEMORY_FIND
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Source
from fuseone.store.queries.content import kept_reasons, steps_with_fields
from fuseone.store.queries.erasure import Target
from fuseone.store.queries.facts import read_facts
from fuseone.store.queries.steps import step_at
from fuseone.store.queries.subjects import note_copies
from fuseone.trail.acts import INSTALLATION, ReasonKept
from fuseone.trail.kinds import GateDecided, ModelProposed, RunStarted, ToolAnswered
from fuseone.trail.parts import contents_in
from fuseone.trail.values import Json

_ANSWERS = ("answer", "output")


def index_copies(work: UnitOfWork, run: Draft, found: Json | None) -> None:
    """`found` is the result of a memory lookup, if this work sealed one."""
    for step in run.steps:
        if found and isinstance(step.data, ToolAnswered) and step.data.tool == MEMORY_FIND.name:
            copy = {"run_id": step.run, "seq": step.seq}
            work.more += [
                ("note_copies", {"note_run_id": note["run"], "note_seq": note["step"], **copy})
                for note in found.value["notes"]
            ]


async def copies_of_notes(
    source: Source, targets: Sequence[Target], within: Iterable[str] | None = None
) -> list[Target]:
    """The results of the lookups that found a memory note among the targets."""
    whole = {each.run for each in targets if not each.ref}
    found = await note_copies(source, [each[:2] for each in targets], within)
    return [Target(run, f"{run}.{seq}.result", "copy") for run, seq in found if run not in whole]


async def copies_in_same_run(source: Source, ref: str) -> list[str]:
    """An input is the query of the opening memory lookup, and a turn's output is the run's answer.

    A call that is asked again, as after an approval, stores all its content again.
    """
    run, seq, field = split_ref(ref)
    step = await step_at(source, run, seq)
    if step and isinstance(step.data, RunStarted) and field == "input":
        lookups = await read_facts(source, Question, [(run, OPENING_LOOKUP)])
        queries = [f"{run}.{lookup.step}.arguments" for lookup, _ in lookups]
        return queries + [
            copy for each in queries for copy in await copies_in_same_run(source, each)
        ]
    if not (step and (field in _ANSWERS or isinstance(step.data, GateDecided))):
        return []
    digests = {each.digest for each in contents_in(step.data) if each.ref == ref}
    fields = _ANSWERS if field in _ANSWERS else (field,)
    equal = [
        each.ref
        for other in await steps_with_fields(source, run, fields)
        if getattr(other.data, "identity", None) == getattr(step.data, "identity", None)
        for each in contents_in(other.data)
        if each.digest in digests and split_ref(each.ref)[2] in fields
    ]
    return equal + await _within_answers(source, run, field, equal)


async def _within_answers(source: Source, run: str, field: str, refs: list[str]) -> list[str]:
    """The model gateway keeps a turn's whole answer, calls included, as its output. It gives each
    call the turn's id, a dot and more, so either leads to the other."""
    if field not in ("arguments", "output"):
        return []
    steps = [step.data for step in await steps_with_fields(source, run, ("arguments", "output"))]
    outputs = {s.id: s.output.ref for s in steps if isinstance(s, ModelProposed) and s.output}
    pairs = [
        (call.arguments.ref, outputs[turn])
        for call in steps
        if isinstance(call, GateDecided) and call.arguments and "." in call.id
        if (turn := call.id.partition(".")[0]) in outputs
    ]
    wanted = set(refs)
    return [ref for pair in pairs if wanted & set(pair) for ref in pair if ref not in wanted]


async def moved_reasons(source: Source, refs: Sequence[str]) -> list[str]:
    """The reason for an opening that outlived its run has two refs. Each of them leads to both."""
    reasons = [ref for ref in refs if ref.endswith(".reason")]
    others = list((await kept_reasons(source, reasons)).values()) if reasons else []
    for run, seq, _ in map(split_ref, reasons):
        step = await step_at(source, run, seq) if run == INSTALLATION else None
        others += [step.data.ref] if step and isinstance(step.data, ReasonKept) else []
    return others
