"""Replay: recorded decisions made again, under a draft or under each run's own policy."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from heapq import merge

from msgspec import Struct, field

from fuseone.gate.draft import World
from fuseone.gate.findings import Decision
from fuseone.gate.replay.draft_replay import DraftReplay, vouches_by
from fuseone.gate.replay.history import History, Reading
from fuseone.gate.state import RunState
from fuseone.policy.model import Policy
from fuseone.trail import kinds
from fuseone.trail.parts import Content, Link, Verdict
from fuseone.trail.seal import Step

_ORDER = ("allow", "ask", "park", "skip", "block")


class Answer(Struct, frozen=True, gc=False):
    verdict: Verdict
    rule: str
    code: str
    because: tuple[int, ...]


class Change(Struct, frozen=True, gc=False):
    run: str
    step: int
    agent: str
    name: str  # the tool, or `provider/model`
    recorded: Answer
    replayed: Answer

    @property
    def rule(self) -> str:
        """The rule behind the change: that of the stricter of the two answers."""
        return max(self.replayed, self.recorded, key=lambda each: _ORDER.index(each.verdict)).rule


class Report(Struct):
    """It holds ids and declared names only, never content."""

    runs: int = 0
    decisions: int = 0
    unknown: int = 0  # those whose content is erased
    complete: bool = True  # false where a preview stopped early
    changes: list[Change] = []
    monitored: Counter[str] = field(default_factory=Counter)  # how often each rule would answer

    @property
    def unchanged(self) -> int:
        return self.decisions - self.unknown - len(self.changes)

    def by_rule(self) -> dict[str, list[Change]]:
        """The largest group first."""
        groups: dict[str, list[Change]] = {}
        for change in self.changes:
            groups.setdefault(change.rule, []).append(change)
        return dict(sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])))


class Replay:
    """Without a draft, each run is judged by its own policy, and any change is a fault."""

    def __init__(
        self,
        draft: Policy | None,
        since_ms: int = 0,
        counts: Callable[[RunState], bool] = lambda state: True,
    ) -> None:
        self.counts = counts  # other runs are followed only for what they pass to these
        self.draft = draft
        self.since_ms = since_ms
        self.report = Report()
        self._vouches = bool(draft and any(tool.vouching for tool in draft.tools.values()))

    def needs(self, steps: Sequence[Step]) -> Iterator[Content]:
        """The only content that is read."""
        for step in steps:
            data = step.data
            if isinstance(data, kinds.GateDecided):
                yield from filter(None, (data.arguments, data.local, data.undeclared))
            elif self._vouches and (content := self._vouching(data)):
                yield content

    def _vouching(self, data: object) -> Content | None:
        if isinstance(data, kinds.ToolAnswered) and self.draft:
            tool = self.draft.tools.get(data.tool)
            return data.result if tool is None or vouches_by(tool) else None
        if isinstance(data, kinds.RunStarted):
            return data.input
        return data.content if isinstance(data, kinds.MessageReceived) else None

    def following(
        self, family: Sequence[History], versions: Mapping[str, Policy]
    ) -> Iterator[Step]:
        """Adds to the report, and gives each step just before it needs that step's content.

        `family` is all the runs that are linked; `versions`, all the policies that they name.
        """
        runs = self._readings(family, versions)
        counted = set()
        for step in _in_order(family):
            yield step
            run, asked = runs[step.run], step.data
            decision = run.follow(step)
            due = step.at_ms >= self.since_ms
            if isinstance(asked, kinds.GateDecided) and due and self.counts(run.state):
                counted.add(step.run)
                self._count(step, asked, run, decision)
        self.report.runs += len(counted)

    def _readings(
        self, family: Sequence[History], versions: Mapping[str, Policy]
    ) -> Mapping[str, Reading]:
        if self.draft is None:
            own = (Reading(each, versions[each.started.policy], versions) for each in family)
            return {run.state.id: run for run in own}
        world = World({}, self.draft)
        runs = {each.steps[0].run: DraftReplay(each, world, versions) for each in family}
        world.runs.update(runs)
        return runs

    def _count(
        self, step: Step, asked: kinds.GateDecided, run: Reading, decision: Decision | None
    ) -> None:
        report = self.report
        report.decisions += 1
        if decision is None:
            report.unknown += 1
            return
        for would in decision.would:
            report.monitored[would.rule] += 1
        found = decision.finding
        recorded = Answer(asked.verdict, asked.rule, asked.code, asked.because)
        replayed = Answer(found.verdict, found.rule, found.code, found.because)
        if replayed.verdict != recorded.verdict or (self.draft is None and replayed != recorded):
            name = (
                f"{asked.provider}/{asked.model}" if asked.model else asked.tool or "(undeclared)"
            )
            change = Change(step.run, step.seq, run.state.agent, name, recorded, replayed)
            report.changes.append(change)


def policies_named(steps: Sequence[Step]) -> set[str]:
    named = {step.data.policy for step in steps if isinstance(step.data, kinds.RunStarted)}
    asked = (step.data for step in steps if isinstance(step.data, kinds.GateDecided))
    return named | {each.tightened_by for each in asked if each.tightened_by}


def _in_order(family: Sequence[History]) -> Iterator[Step]:
    """By time, but never a step before one that it links to: a millisecond holds many."""
    if len(family) == 1:
        yield from family[0].steps
        return
    steps = {history.steps[0].run: history.steps for history in family}
    given = dict.fromkeys(steps, 0)

    def up_to(run: str, seq: int) -> Iterator[Step]:
        while run in steps and given[run] < min(seq, len(steps[run])):
            step = steps[run][given[run]]
            given[run] += 1
            for link in _links(step.data):
                yield from up_to(link.run, link.step)
            yield step

    for step in merge(*steps.values(), key=lambda each: each.at_ms):
        yield from up_to(step.run, step.seq)


def _links(data: object) -> tuple[Link, ...]:
    if isinstance(data, kinds.RunStarted):
        return tuple(filter(None, (data.predecessor, data.parent)))
    return (data.source,) if isinstance(data, kinds.RunTainted | kinds.RunLabelled) else ()
