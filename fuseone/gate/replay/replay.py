"""Replay: recorded decisions made again, under a draft or under each run's own policy."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from heapq import merge

from msgspec import Struct, field

from fuseone.gate.draft import World
from fuseone.gate.findings import Decision, Finding
from fuseone.gate.interpreting import content_for_conditions, content_read
from fuseone.gate.limits import CountsInMemory
from fuseone.gate.replay.draft_replay import DraftReplay
from fuseone.gate.replay.history import ErasedError, History, Reading
from fuseone.gate.revisions import FIRST_REVISION, REVISION, Upgrades, revision_at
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
    earlier: list[Change] = []  # in an audit: an earlier release's, which this one would not repeat
    monitored: Counter[str] = field(default_factory=Counter)  # how often each rule would answer

    @property
    def unchanged(self) -> int:
        return self.decisions - self.unknown - len(self.changes) - len(self.earlier)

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
        upgrades: Upgrades = ((0, REVISION),),
    ) -> None:
        self.counts = counts  # other runs are followed only for what they pass to these
        self.draft = draft
        self.since_ms = since_ms
        self.upgrades = upgrades
        self.report = Report()
        self._shares = CountsInMemory()

    def needs(self, steps: Sequence[Step]) -> Iterator[Content]:
        """The only content that is read."""
        for step in steps:
            data = step.data
            if isinstance(data, kinds.GateDecided):
                yield from filter(None, (data.arguments, data.local, data.undeclared))
            else:
                drafted = content_read(self.draft, data) if self.draft else None
                yield from filter(None, {drafted, content_for_conditions(data)})

    def following(
        self, family: Sequence[History], versions: Mapping[str, Policy]
    ) -> Iterator[Step]:
        """Adds to the report, and gives each step just before it needs that step's content.

        `family` is all the runs that are linked; `versions`, all the policies that they name.
        """
        runs = self._readings(family, versions)
        counted = set()
        reached = dict.fromkeys(runs, FIRST_REVISION)  # by each run's decisions so far
        for step in _in_order(family):
            yield step
            run, asked, decision = runs[step.run], step.data, None
            run.actor, run.now_ms = step.actor, step.at_ms
            in_force = max(revision_at(self.upgrades, step.at_ms), reached[step.run])
            run.revision = in_force
            if isinstance(asked, kinds.GateDecided):
                reached[step.run] = max(reached[step.run], asked.revision)
                decision = _judged(run, asked, asked.revision if self.draft else REVISION)
                if step.at_ms >= self.since_ms and self.counts(run.state):
                    counted.add(step.run)
                    self._count(step, asked, run, decision, in_force)
            run.take(step, decision)
        self.report.runs += len(counted)

    def _readings(
        self, family: Sequence[History], versions: Mapping[str, Policy]
    ) -> Mapping[str, Reading]:
        if self.draft is None:
            own = (Reading(each, versions[each.started.policy], versions) for each in family)
            return {run.state.id: run for run in own}
        world = World({}, self.draft)
        runs = {
            each.steps[0].run: DraftReplay(
                each, world, versions, self._shares, linked=len(family) > 1
            )
            for each in family
        }
        world.runs.update(runs)
        return runs

    def _count(
        self,
        step: Step,
        asked: kinds.GateDecided,
        run: Reading,
        decision: Decision | None,
        in_force: int,
    ) -> None:
        report = self.report
        report.decisions += 1
        if decision is None:
            report.unknown += 1
            return
        for would in decision.would:
            report.monitored[would.rule] += 1
        recorded, replayed = _answer(asked), _answer(decision.finding)
        if replayed == recorded or (self.draft and replayed.verdict == recorded.verdict):
            return
        name = f"{asked.provider}/{asked.model}" if asked.model else _tool_name(run, asked)
        change = Change(step.run, step.seq, run.state.agent, name, recorded, replayed)
        is_old = self.draft is None and _is_an_earlier_releases(run, asked, in_force)
        (report.earlier if is_old else report.changes).append(change)


def _tool_name(run: Reading, asked: kinds.GateDecided) -> str:
    """A name that the run's own policy lacked is content, unless the draft declares it."""
    with suppress(ErasedError):
        if tool := run.policy.tools.get(run.tool_of(asked)):
            return asked.tool or tool.name
    return asked.tool or "(undeclared)"


def _judged(run: Reading, asked: kinds.GateDecided, revision: int) -> Decision | None:
    run.revision = revision
    try:
        return run.judge(asked)
    except ErasedError:
        return None


def _answer(given: kinds.GateDecided | Finding) -> Answer:
    return Answer(given.verdict, given.rule, given.code, given.because)


def _is_an_earlier_releases(run: Reading, asked: kinds.GateDecided, in_force: int) -> bool:
    """To name an old revision proves nothing. That revision must still have been in force, for the
    installation and for the run, and its logic must give exactly the answer on record."""
    if not in_force <= asked.revision < REVISION:
        return False
    then = _judged(run, asked, asked.revision)
    return then is not None and _answer(then.finding) == _answer(asked)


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
            if started := _started_by(step.data):  # before its source can read anything more
                yield from up_to(started, 1)

    for step in merge(*steps.values(), key=lambda each: each.at_ms):
        yield from up_to(step.run, step.seq)


def _started_by(data: object) -> str | None:
    if isinstance(data, kinds.ChildStarted):
        return data.child
    return data.successor if isinstance(data, kinds.SuccessorStarted) else None


def _links(data: object) -> tuple[Link, ...]:
    if isinstance(data, kinds.RunStarted):
        return tuple(filter(None, (data.predecessor, data.parent)))
    return (data.source,) if isinstance(data, kinds.RunTainted | kinds.RunLabelled) else ()
