"""A recorded run as a draft policy would have seen it.

What happened stays as it was: the same calls are released and the same results come back. What the
old policy made of those events (taint, labels, vouched values, costs, ceilings, stages, stalls) is
worked out again from the draft, by the functions that the live commands use.

What passes between linked runs follows the record, since the order in which they acted within one
millisecond is not known. Only what the draft adds is passed on at once.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from msgspec.structs import astuple, replace

from fuseone.gate import interpreting
from fuseone.gate.budgets import budgets_over
from fuseone.gate.checks.ceiling import own_figures
from fuseone.gate.commands.family import Through, earlier_outside, inherit, propagate_to_ancestors
from fuseone.gate.commands.stages import advance, close_stage
from fuseone.gate.default_ceilings import default_ceilings
from fuseone.gate.draft import Draft, World
from fuseone.gate.findings import Call, Decision, Finding
from fuseone.gate.limits import Counts, CountsInMemory
from fuseone.gate.pricing import Settlement, reprice
from fuseone.gate.replay.history import ErasedError, History, Reading
from fuseone.gate.replay.recount import Recount
from fuseone.gate.state import Question, RunState, Stop
from fuseone.policy.model import Agent, Policy, Tool
from fuseone.trail import kinds
from fuseone.trail.parts import Ceilings, Content, Data, Limit, Outside, Records
from fuseone.trail.seal import Step
from fuseone.trail.values import Json

_NO_AGENT = Decision(Finding("block", "reach", "agent_undeclared"))


class _Alone(World):
    """For commands that may end a run. What that did to its relatives is in their own records."""

    def ancestors(self, run: Draft) -> Iterator[Draft]:
        return iter(())

    def descendants(self, run: Draft) -> Iterator[Draft]:
        return iter(())


class DraftReplay(Reading):
    def __init__(
        self,
        history: History,
        world: World,
        versions: Mapping[str, Policy],
        replayed: CountsInMemory,
        *,
        linked: bool,
    ) -> None:
        super().__init__(history, world.latest, versions)
        self.world = world
        self._alone = _Alone({}, world.latest)
        self._replayed = replayed  # what the draft's limits have counted, over all runs
        self.old = versions[history.started.policy]
        self.declared = history.started.agent in self.policy.agents
        agent, items = self.old.agents[history.started.agent], history.started.items
        self._ceilings = default_ceilings(agent, items, self.old.rates)  # as last recorded
        self.recorded = Reading(history, self.old, versions) if linked else None
        self._last: Decision | None = None
        self._asked: tuple[kinds.GateDecided, Call] | None = None  # the call that `_last` is about
        self._tools: dict[str, str] = {}  # by call id, where the old policy did not declare it
        self._holds: dict[str, int] = {}  # as recorded, by call id
        self._external: set[str] = set()  # the calls that were released as external
        self._lost_vouches = False

    @property
    def agent(self) -> Agent:
        return (self.policy if self.declared else self.old).agents[self.history.started.agent]

    def seal(self, data: Data, actor: str | None = None) -> int:
        """What a command would seal takes no number of its own, so recorded steps keep theirs."""
        state = self.state
        self.apply(Step(state.id, state.seq, self.now_ms, self.actor, data, b"", state.seal))
        return state.seq

    def judge(self, asked: kinds.GateDecided) -> Decision:
        self._asked = None
        if not self.declared:
            return _NO_AGENT
        advance(self, self._alone)
        if self.lacked and self.state.stages:
            raise ErasedError  # from here on, the stage that the draft would be in is unknown
        if asked.undeclared:
            self._tools[asked.id] = self.tool_of(asked)
        call = self.call_of(asked)
        decision = self.decide(asked, call, self._outside(asked, call), None)
        self._asked = (asked, call) if call else None
        if decision.finding.unreadable == "record_erased" != asked.unreadable:
            raise ErasedError
        if self._lost_vouches and decision.finding.rule == "taint" and asked.identity:
            tool = self.policy.tools.get(self.tool_of(asked))
            if decision.finding.verdict != "allow" and tool and tool.vouching:
                raise ErasedError
        return decision

    def counts_for(self, asked: kinds.GateDecided) -> Counts:
        then = self.versions[asked.tightened_by] if asked.tightened_by else self.old
        return Recount(self._replayed, asked, then, self.now_ms)

    def share(self, call: Question, sign: int) -> None:
        for count in call.decided.counts if call.decided else ():
            self._replayed.add(count.counter, call.released_ms, sign * count.amount_micros)

    def _outside(self, asked: kinds.GateDecided, call: Call | None) -> Outside:
        outside = asked.outside or Outside()
        if outside.limits:
            limits = tuple(filter(None, map(self._limit, outside.limits)))
            outside = replace(outside, limits=limits)
        if call and call.tool and not call.keyed and self.recorded:
            old = self.old.tools.get(call.tool.name)
            if old is None or _repeating(old) != _repeating(call.tool):
                outside = replace(outside, earlier=earlier_outside(self, call, self.world))
        return outside

    def _limit(self, limit: Limit) -> Limit | None:
        """A family's ceiling or a shared budget, with its recorded spend and the draft's limit."""
        if limit.run in self.world.runs:
            return self._family_limit(limit, self.world.runs[limit.run])
        if limit.budget is None:
            return limit
        most = budgets_over(self, self.world).get(limit.budget)
        return None if most is None else replace(limit, limit=most)

    def _family_limit(self, limit: Limit, head: Draft) -> Limit:
        """The recorded figures, moved by what the draft changes."""
        most, spent, held = limit.limit, limit.spent, limit.held
        for run in (head, *self.world.descendants(head)) if limit.axis == "cost" else ():
            spent += run.state.cost_micros - _as_recorded(run).cost_micros
            held += run.state.held_micros - _as_recorded(run).held_micros
        if most == own_figures(_as_recorded(head))[limit.axis][0]:
            most = own_figures(head.state)[limit.axis][0]
        return replace(limit, limit=most, spent=spent, held=held)

    def take(self, step: Step, decision: Decision | None) -> None:
        self.state.seq = step.seq
        if self.recorded:
            self.recorded.apply(step)
        if isinstance(step.data, kinds.GateDecided):
            self._last = decision
            if self.state.stop and not self.state.stop.step:
                self._go_on()
            # A call that the draft would have blocked uses up none of its limits.
            counts = decision.counts if decision and decision.finding.verdict != "block" else ()
            recounted = step.data.counts != counts
            self.apply(replace(step, data=replace(step.data, counts=counts)) if recounted else step)
            if (earlier := step.data.earlier) and earlier.result and earlier.run != step.run:
                self._take_what_is_new(self.world.runs.get(earlier.run), "result")
        elif redo := _REDONE.get(type(step.data)):
            redo(self, step.data)
        else:
            self.apply(step)

    def _take_what_is_new(self, source: Draft | None, through: Through) -> None:
        """Taint or labels that another run has only under the draft."""
        if source is None:
            return
        newly_tainted = source.state.tainted_by and not _as_recorded(source).tainted_by
        if newly_tainted or _new_labels(source):
            inherit(self, source, through)
            propagate_to_ancestors(self, self.world)

    def _go_on(self) -> None:
        """A stop that only the draft makes is reported once; the record goes on as if resumed."""
        self.seal(kinds.RunResumed())

    def _carried(self, recorded: Ceilings, drafted: Ceilings) -> Ceilings:
        """A figure that a caller chose stands. One that came from the policy is the draft's."""
        figures = zip(astuple(recorded), astuple(self._ceilings), astuple(drafted), strict=True)
        self._ceilings = recorded
        return Ceilings(*(new if now == before else now for now, before, new in figures))

    def _read(self, content: Content | None, data: Data) -> Json | None:
        """None where there is no content, the draft has no use for it, or it is erased."""
        if content is None or content != interpreting.content_read(self.policy, data):
            return None
        try:
            return self.opened(content)
        except ErasedError:
            self._lost_vouches |= _vouching(self.old) != _vouching(self.policy)
            return None

    def _started(self, data: kinds.RunStarted) -> None:
        links = filter(None, (data.predecessor, data.parent))
        sources = [self.world.runs[link.run] for link in links]
        drafted = default_ceilings(self.agent, data.items, self.policy.rates)
        data = replace(data, ceilings=self._carried(data.ceilings, drafted))
        self.seal(interpreting.start(self, self.agent, data, self._read(data.input, data), sources))
        for source in sources:
            inherit(
                self, source, "parent" if source.state.id == self.state.parent else "predecessor"
            )
        advance(self, self._alone)

    def _message(self, data: kinds.MessageReceived) -> None:
        for above in self.world.ancestors(self) if self.revision >= 2 else ():
            self._take_what_is_new(above, "parent")
        self.seal(interpreting.message(self, data, self._read(data.content, data)))

    def _requested(self, data: kinds.ApprovalRequested) -> None:
        """The person would have been asked once, for all the draft's reasons."""
        asking = self._last.asking if self._last and data.effect else ()
        self.seal(replace(data, rules=tuple(dict.fromkeys((*data.rules, *asking)))))

    def _reserved(self, data: kinds.BudgetReserved) -> None:
        self._holds[data.id] = data.cost_micros
        if self._last and self._last.finding.rule != "run" and self.declared:
            data = replace(data, cost_micros=self._last.hold_micros, tokens=self._last.hold_tokens)
        self.seal(data)

    def _called(self, data: kinds.ToolCalled) -> None:
        if data.external:
            self._external.add(data.id)
        tool = self.policy.tools.get(self._tools.get(data.id, data.tool))
        if tool is None:
            self.seal(data)
            return
        if self._asked and self._last and self._last.effect:
            called = interpreting.release(self, *self._asked, self._last)
        else:  # its arguments are erased, or the draft had stopped the run
            # What a fence made of the arguments stands.
            called = replace(data, tool=tool.name, labels=tool.labels)
            if not (tool.fences and tool.fences.commands):
                called = replace(called, effect=tool.effect, external=tool.external)
        self.seal(called)
        if (called.external, called.labels) != (data.external, data.labels):
            propagate_to_ancestors(self, self.world)

    def _answered(self, data: kinds.ToolAnswered) -> None:
        tool = self.policy.tools.get(self._tools.get(data.id, data.tool))
        if tool:
            data = self._as_reported(data, tool)
            data = interpreting.answer(self, tool, data, self._read(data.result, data))
        self.seal(data)
        if interpreting.stall_that_parks(self) and not self.state.stop:
            self.state.stop = Stop("investigation_stalled", 0)  # until a recorded step confirms it
        advance(self, self._alone)

    def _as_reported(self, data: kinds.ToolAnswered, tool: Tool) -> kinds.ToolAnswered:
        """The step as the caller's report would have made it under the draft."""
        old, call = self.old.tools.get(data.tool), self.facts.need(Question, data.id)
        as_held = data.cost_micros == self._holds.get(data.id)
        free = data.error and data.error.no_effect and not data.contradicts
        return replace(
            data,
            # Where the tool was external anyway, the record cannot show that the caller said so.
            external=data.external and data.id not in self._external,
            sameness=data.sameness if old and old.stall == tool.stall else None,
            records=data.records if old and old.records == tool.records else _unknown(data, tool),
            cost_micros=call.held_micros if as_held and not free else data.cost_micros,
        )

    def _settled(self, data: Settlement) -> None:
        question = self.facts.need(Question, data.id)
        self.seal(reprice(data, question, self.old.rates, self.policy.rates))
        if isinstance(data, kinds.ModelProposed):
            advance(self, self._alone)

    def _parked(self, data: kinds.RunParked) -> None:
        if data.code == "investigation_stalled":
            stands = self.state.stop is not None
        elif data.code in ("ceiling_reached", "continuations_used"):
            stands = self._last is None or self._last.finding.verdict == "park"
        else:
            stands = True
        if stands:
            self.seal(data)

    def _resumed(self, data: kinds.RunResumed) -> None:
        ceilings = data.ceilings and self._carried(data.ceilings, self.state.ceilings)
        self.seal(replace(data, ceilings=ceilings))

    def _tainted(self, data: kinds.RunTainted) -> None:
        source = self.world.runs.get(data.source.run)
        if source is None or source.state.tainted_by:
            self.seal(data)

    def _labelled(self, data: kinds.RunLabelled) -> None:
        source = self.world.runs.get(data.source.run)
        if source:
            kept = (label for label in data.labels if label in source.state.labels)
            data = replace(data, labels=(*kept, *_new_labels(source)))
        self.seal(data)

    def _stage_ended(self, data: kinds.StageEnded) -> None:
        """Only what the agent reported is an event; the draft's conditions do the rest."""
        current = self.state.stage
        meant = data.stage == current or self.agent.stage(data.stage) is None
        if data.cause == "reported" and data.status != "skipped" and current and meant:
            close_stage(self, current, data.status, self._alone)

    def _failed(self, data: kinds.RunFailed) -> None:
        if data.code != "stage_failed":
            self.seal(data)


def _unknown(data: kinds.ToolAnswered, tool: Tool) -> tuple[Records, ...]:
    """What stands for the draft's records unless the result can still be read."""
    given = sorted(tool.record_kinds) if data.result else ()
    return tuple(Records(kind, unreadable="record_erased") for kind in given)


def _as_recorded(run: Draft) -> RunState:
    return run.recorded.state if isinstance(run, DraftReplay) and run.recorded else run.state


def _new_labels(run: Draft) -> list[str]:
    return [label for label in run.state.labels if label not in _as_recorded(run).labels]


def _repeating(tool: Tool) -> tuple[object, ...]:
    """What decides which of its relatives' releases a call of the tool would repeat."""
    return tool.effect == "read", tool.repeat, tool.when_failed


def _vouching(policy: Policy) -> dict[str, object]:
    return {name: tool.vouching for name, tool in policy.tools.items() if tool.vouching}


_REDONE: Mapping[type[Data], Callable[[DraftReplay, Any], None]] = {
    kinds.RunStarted: DraftReplay._started,
    kinds.MessageReceived: DraftReplay._message,
    kinds.BudgetReserved: DraftReplay._reserved,
    kinds.ToolCalled: DraftReplay._called,
    kinds.ToolAnswered: DraftReplay._answered,
    kinds.ModelProposed: DraftReplay._settled,
    kinds.ProviderFailed: DraftReplay._settled,
    kinds.OutcomeUnknown: DraftReplay._settled,
    kinds.ApprovalRequested: DraftReplay._requested,
    kinds.RunParked: DraftReplay._parked,
    kinds.RunResumed: DraftReplay._resumed,
    kinds.RunTainted: DraftReplay._tainted,
    kinds.RunLabelled: DraftReplay._labelled,
    kinds.StageStarted: lambda run, data: None,
    kinds.StageEnded: DraftReplay._stage_ended,
    kinds.RunFailed: DraftReplay._failed,
}
