"""One run as a person reads it: how it stands, and a page of its steps.

Nothing here uses the Gate's connections. Only finding calls in doubt grows with the run's length.
"""

from collections.abc import Iterable, Sequence
from time import time

from msgspec import Struct

from fuseone.gate.draft import Draft, World, split_ref
from fuseone.gate.errors import NotFoundError
from fuseone.gate.explain import explain, explain_stop
from fuseone.gate.state import Facts, Question, Stop
from fuseone.gate.views import ApprovalView, RunView
from fuseone.policy.model import Policy
from fuseone.service.callers import READERS, Caller
from fuseone.service.core import Service, is_run_id, no_such_run
from fuseone.service.evidence.damage import broken, read_checked, sound_steps
from fuseone.service.evidence.log import require_visible
from fuseone.service.reports.listing import RunLine, describe_line
from fuseone.service.visibility import run_view
from fuseone.store.queries import runs as run_queries
from fuseone.store.queries import steps as step_queries
from fuseone.store.queries.content import kept_reasons, still_stored
from fuseone.store.queries.facts import facts_after, read_facts
from fuseone.trail import kinds
from fuseone.trail.parts import Content, Link, contents_in
from fuseone.trail.seal import Step

MOST_HOPS = 16  # from a tainted run back towards the first outside read
FACTS_A_PAGE = 1000


class Overview(Struct):
    run: Draft  # only for reading: it has no key and no facts
    view: RunView
    children: list[RunLine]


class Entry(Struct):
    """A step as it is stored, with what later steps say of it."""

    seq: int
    body: bytes  # empty where the row was deleted
    seal: bytes
    step: Step | None  # absent where it is damaged
    corrections: list[Step] = []
    erasures: dict[str, Step] = {}  # by the ref of each of its contents that is gone
    reason: str = ""  # of a decision or a stop, in words
    rule_version: str = ""  # of a decision: the policy in which its rule stands

    @property
    def contents(self) -> list[Content]:
        return list(contents_in(self.step.data)) if self.step else []


async def _drafts(service: Service, ids: Iterable[str]) -> list[Draft]:
    found = await run_queries.read_states(service.reports, ids)
    now_ms, policies = int(time() * 1000), service.ledger.policies
    states = sorted(found.values(), key=lambda state: (state.started_ms, state.id))
    return [
        Draft(each, Facts({}), None, await policies.get(each.policy), "", now_ms) for each in states
    ]


async def read_runs(service: Service, who: Caller, ids: Iterable[str]) -> dict[str, Draft]:
    """Those of the runs that exist and that the caller may see."""
    who.require(*READERS)
    runs = await _drafts(service, filter(is_run_id, ids))
    return {run.state.id: run for run in runs if who.sees_run(run.state)}


async def read_overview(service: Service, who: Caller, id: str) -> Overview:
    runs = await read_runs(service, who, [id])
    if not runs:
        raise no_such_run()
    run, linked = runs[id], list(runs.values())
    while ids := {relative for each in linked for relative in each.state.relatives} - runs.keys():
        linked = await _drafts(service, ids)
        runs |= {each.state.id: each for each in linked}
    children = [runs[child].state for child in run.state.children]
    return Overview(
        run,
        run_view(who, run, World(runs, service.ledger.latest)),
        [describe_line(child, run.now_ms) for child in children if who.sees_run(child)],
    )


async def _entries(service: Service, id: str, first: int, count: int) -> list[Entry]:
    steps = await read_checked(service, [(id, first, first + count - 1)])
    entries = {each.seq: Entry(each.seq, each.body, each.seal, each.read()) for each in steps}
    remarks = (kinds.Correction, kinds.ContentErased)
    later = await step_queries.notable_steps(service.reports, id, *remarks, after=first)
    for remark in (await sound_steps(service, [(id, row.seq) for row in later])).values():
        _attach(remark, entries)
    await _show_kept_reasons(service, entries.values())
    return list(entries.values())


async def _show_kept_reasons(service: Service, entries: Iterable[Entry]) -> None:
    """The reason for an opening outlives its run, on the installation's chain."""
    gone = {ref: entry for entry in entries for ref in entry.erasures if ref.endswith(".reason")}
    kept = await kept_reasons(service.reports, gone) if gone else {}
    stored = await still_stored(service.reports, kept.values())
    for ref in (ref for ref, moved in kept.items() if moved in stored):
        del gone[ref].erasures[ref]


def _attach(remark: Step, entries: dict[int, Entry]) -> None:
    data = remark.data
    if isinstance(data, kinds.Correction) and data.step in entries:
        entries[data.step].corrections.append(remark)
    elif isinstance(data, kinds.ContentErased):
        for entry in entries.values():
            for content in entry.contents:
                if data.ref in (content.ref, None):
                    entry.erasures.setdefault(content.ref, remark)


async def read_entries(service: Service, run: Draft, first: int, count: int) -> list[Entry]:
    """`run` comes from `read_overview`, which has checked that the caller may see it."""
    entries = await _entries(service, run.state.id, first, count)
    for entry in entries:
        data = entry.step.data if entry.step else None
        if isinstance(data, kinds.GateDecided):
            version = await _deciding_policy(service, data)
            entry.rule_version = version.digest
            entry.reason = explain(data, run.state, run.policy, version)
        elif isinstance(data, kinds.RunParked):
            stop = Stop(
                data.code, entry.seq, ceiling=data.ceiling, stall=data.stall, cause=data.cause
            )
            entry.reason = explain_stop(stop, run.state.id)
        elif isinstance(data, kinds.RunFailed | kinds.RunCancelled):
            entry.reason = explain_stop(Stop(data.code, entry.seq), run.state.id)
    return entries


async def _deciding_policy(service: Service, decided: kinds.GateDecided) -> Policy:
    """The policy whose rule decided: the run's own, unless a later one's immediate rule did."""
    if decided.tightened_by:
        later = await service.ledger.policies.get(decided.tightened_by)
        rule = later.rules.get(decided.rule)
        if decided.rule in later.limits or (rule and rule.immediate):
            return later
    return await service.ledger.policies.get(decided.policy)


async def rule_versions(service: Service, approvals: Sequence[ApprovalView]) -> dict[str, str]:
    """By approval, the digest of the policy whose rule asked."""
    places = [(approval.run, approval.call) for approval in approvals]
    questions = await read_facts(service.reports, Question, places) if places else []
    return {
        approval.id: (await _deciding_policy(service, question.decided)).digest
        for approval, (question, _) in zip(approvals, questions, strict=True)
        if question.decided
    }


async def find_content(service: Service, who: Caller, ref: str) -> tuple[Entry, Content]:
    """The step that holds an item, on a run's chain or the installation's. Nothing is opened."""
    missing = NotFoundError("content_not_found", "There is no such content among what you may see.")
    try:
        id, seq, _ = split_ref(ref)
    except ValueError:
        raise missing from None
    await require_visible(service, who, id)
    for entry in await _entries(service, id, seq, 1) if 0 < seq < 2**31 else ():
        if not entry.step:
            raise broken(f"step {seq}, which holds this content,")
        for content in entry.contents:
            if content.ref == ref:
                return entry, content
    raise missing


async def steps_at(service: Service, who: Caller, places: Iterable[Link]) -> dict[Link, Step]:
    """Leaves out those that are damaged, and those of runs that the caller may not see."""
    rows = await step_queries.steps_at(service.reports, who, [(p.run, p.step) for p in places])
    return await _linked_steps(service, [Link(row.run, row.seq) for row in rows])


async def _linked_steps(service: Service, places: Iterable[Link]) -> dict[Link, Step]:
    steps = await sound_steps(service, [(place.run, place.step) for place in places])
    return {Link(*place): step for place, step in steps.items()}


async def trace_taints(
    service: Service, who: Caller, runs: Iterable[Draft]
) -> dict[str, list[Step]]:
    """For each tainted run, the steps from its taint back to the first outside read.

    The caller may see `runs`. A path ends where it leaves those that it may see.
    """
    heads = {
        run.state.id: Link(run.state.id, run.state.tainted_by)
        for run in runs
        if run.state.tainted_by
    }
    paths: dict[str, list[Step]] = {id: [] for id in heads}
    for hop in range(MOST_HOPS):
        if not heads:
            break
        places = heads.values()
        found = await (steps_at(service, who, places) if hop else _linked_steps(service, places))
        reached = {id: found[head] for id, head in heads.items() if head in found}
        heads = {}
        for id, step in reached.items():
            paths[id].append(step)
            if isinstance(step.data, kinds.RunTainted):
                heads[id] = Link(step.data.source.run, step.data.source.step)
    return paths


async def calls_in_doubt(service: Service, run: Draft) -> dict[str, Question]:
    """By id, in order: calls that may or may not have happened, until a person says which."""
    calls: list[tuple[str, Question]] = []
    after = ""
    while run.state.unknown and (
        page := await facts_after(service.reports, run.state.id, Question, after, FACTS_A_PAGE)
    ):
        calls += [(id, each) for id, each in page.items() if each.effect and each.in_doubt]
        after = next(reversed(page))
    return dict(sorted(calls, key=lambda call: call[1].step))
