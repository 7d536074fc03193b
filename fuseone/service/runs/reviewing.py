"""What an approver may open: whatever a request or a stop asks them to judge, and no more."""

from collections.abc import Sequence

from fuseone.gate.draft import split_ref
from fuseone.gate.state import Approval, Question
from fuseone.gate.views import ApprovalView
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.damage import sound_steps
from fuseone.service.reports.trails import read_runs, trace_taints
from fuseone.store.queries.facts import pending_approvals, read_facts
from fuseone.store.queries.step_search import latest_outside_reads
from fuseone.trail import kinds
from fuseone.trail.parts import Content, Data
from fuseone.trail.seal import Step

MOST_APPROVALS_TRACED = 1000

WHAT_APPROVERS_OPEN = (
    "An approver opens the arguments of an approval, the outside content behind a pending one, "
    "what a run's stop points at, and a call whose outcome is in doubt. The rest takes an auditor."
)


async def may_open(service: Service, who: Caller, ref: str) -> bool:
    """By role. Whether the caller may see the item's run at all is checked where it is read."""
    if who.has_everywhere("auditor") or not who.has("auditor", "approver"):
        return who.has("auditor")
    id, seq, field = split_ref(ref)
    run = (await read_runs(service, who, [id])).get(id)
    own = who.on(run.state.agent) if run else who
    if run and (own.has("auditor") or not own.has("approver")):
        return own.has("auditor")
    steps = await sound_steps(service, [(id, seq)]) if run and seq <= run.state.seq else {}
    if not (run and (step := steps.get((id, seq)))):
        return False
    # An approval is requested in the step after the decision that holds the arguments.
    if await read_facts(service.reports, Approval, [(id, seq + 1)]):
        return True
    if field == "subjects":
        return False
    if (stop := run.state.stop) and seq in (stop.step, *stop.because):
        return True
    if isinstance(step.data, kinds.GateDecided | kinds.ToolAnswered) and run.state.unknown:
        questions = await read_facts(service.reports, Question, [(id, step.data.id)])
        if any(question.in_doubt for question, _ in questions):
            return True
    outside = _outside_content(step.data)
    if outside is None or outside.ref != ref:
        return False
    return bool(run.state.pending) or await _taints_a_waiting_run(
        service, who.acting_as("approver"), id
    )


def _outside_content(data: Data) -> Content | None:
    match data:
        case kinds.RunStarted(external=True):
            return data.input
        case kinds.MessageReceived(external=True):
            return data.content
        case kinds.ToolAnswered(external=True):
            return data.error.message if data.error else data.result
    return None


async def _taints_a_waiting_run(service: Service, who: Caller, id: str) -> bool:
    pending = await pending_approvals(service.reports, who, None, None, None, MOST_APPROVALS_TRACED)
    waiting = await read_runs(service, who, {run for run, _ in pending})
    paths = await trace_taints(service, who, waiting.values())
    return any(step.run == id for path in paths.values() for step in path)


async def add_outside(service: Service, who: Caller, views: Sequence[ApprovalView]) -> None:
    """Points each pending approval of a tainted run at the first outside content behind it."""
    wanted = [view for view in views if view.status == "pending" and view.tainted_by]
    if not wanted:
        return
    runs = await read_runs(service, who, {view.run for view in wanted})
    paths = await trace_taints(service, who, runs.values())
    origins = {id: path[-1] for id, path in paths.items() if path}
    refs = await _contents_of(service, list(origins.values()))
    for view in wanted:
        origin = origins.get(view.run)
        view.outside = refs.get((origin.run, origin.seq)) if origin else None


async def latest_outside(
    service: Service, views: Sequence[ApprovalView]
) -> dict[str, tuple[Step, str | None]]:
    """By approval, the last step before it that brought outside content in, and that content."""
    asked = {(view.run, view.step - 1): view.id for view in views if view.tainted_by}
    reads = await latest_outside_reads(service.reports, list(asked)) if asked else {}
    sound = await sound_steps(service, [(run, seq) for (run, _), seq in reads.items()])
    steps = {asked[place]: sound.get((place[0], seq)) for place, seq in reads.items()}
    refs = await _contents_of(service, [step for step in steps.values() if step])
    return {id: (step, refs[step.run, step.seq]) for id, step in steps.items() if step}


async def _contents_of(service: Service, steps: list[Step]) -> dict[tuple[str, int], str | None]:
    """A tool taints its run when it is released, so its content is in a later step."""
    refs = {
        (s.run, s.seq): found.ref if (found := _outside_content(s.data)) else None for s in steps
    }
    calls = [(s.run, s.data.id) for s in steps if isinstance(s.data, kinds.ToolCalled)]
    for question, state in await read_facts(service.reports, Question, calls) if calls else ():
        refs[state.id, question.released or 0] = question.result
    return refs
