"""A recorded run as a draft policy would have seen it.

What happened stays as it was: the same calls are released and the same results come back. What the
old policy made of those events (taint, labels, vouched values, costs, ceilings, stages, stalls) is
worked out again from the draft.
"""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import astuple, replace

from fuseone.gate.checks.ceiling import own_figures
from fuseone.gate.commands.family import inherit, pass_up
from fuseone.gate.commands.stages import advance, close_stage
from fuseone.gate.draft import Draft, World
from fuseone.gate.findings import Decision, Finding
from fuseone.gate.pricing import price
from fuseone.gate.replay.history import ErasedError, History, Reading
from fuseone.gate.state import Question, Stop
from fuseone.gate.vouching import input_marks, result_marks
from fuseone.policy.model import Agent, Policy, Tool
from fuseone.trail import kinds
from fuseone.trail.parts import Ceilings, Content, Data, Limit, Outside
from fuseone.trail.seal import Step

_NO_AGENT = Decision(Finding("block", "reach", "agent_undeclared"))
_FAMILY = ("parent", "child", "predecessor")


class DraftReplay(Reading):
    def __init__(self, history: History, world: World, versions: Mapping[str, Policy]) -> None:
        super().__init__(history, world.latest, versions)
        self.world = world
        self.old = versions[history.started.policy]
        self.declared = history.started.agent in self.policy.agents
        self._ceilings = self.old.agents[history.started.agent].ceilings  # as last recorded
        in_family = any(type(step.data) is kinds.ChildStarted for step in history.steps)
        linked = in_family or history.started.parent
        self.recorded = Reading(history, self.old, versions) if linked else None
        self._last: Decision | None = None
        self._tools: dict[str, str] = {}  # by call id, where the old policy did not declare it
        self._holds: dict[str, int] = {}  # as recorded, by call id
        self._lost_vouches = False

    @property
    def agent(self) -> Agent:
        return (self.policy if self.declared else self.old).agents[self.history.started.agent]

    def seal(self, data: Data, actor: str | None = None) -> int:
        """What a verb would seal takes no number of its own, so recorded steps keep theirs."""
        state = self.state
        self.apply(Step(state.id, state.seq, self.now_ms, self.actor, data, b"", state.seal))
        return state.seq

    def judge(self, asked: kinds.GateDecided) -> Decision:
        if not self.declared:
            return _NO_AGENT
        advance(self, self.world)
        if asked.undeclared:
            self._tools[asked.id] = self.tool_of(asked)
        outside = asked.outside or Outside()
        if outside.limits:
            limits = tuple(filter(None, map(self._limit, outside.limits)))
            outside = replace(outside, limits=limits)
        decision = self.decide(asked, outside, None)
        if self._lost_vouches and decision.finding.rule == "taint" and asked.identity:
            tool = self.policy.tools.get(self.tool_of(asked))
            if decision.finding.verdict != "allow" and tool and tool.vouching:
                raise ErasedError
        return decision

    def _limit(self, limit: Limit) -> Limit | None:
        """A family's ceiling or a shared budget, with its recorded spend and the draft's limit."""
        if limit.run in self.world.runs:
            return self._family_limit(limit, self.world.runs[limit.run])
        if limit.budget is None:
            return limit
        owner, _, period = limit.budget.rpartition("/")
        budgets = self.agent.budgets if owner == self.state.agent else self.policy.budgets
        most = budgets.get("day" if period.count("-") == 2 else "month")
        return None if most is None else replace(limit, limit=most)

    def _family_limit(self, limit: Limit, head: Draft) -> Limit:
        """Moves the recorded figures by what the draft changes, since the order in which relatives
        acted within one millisecond is not on record."""
        spent, held = limit.spent, limit.held
        for run in (head, *self.world.descendants(head)):
            if isinstance(run, DraftReplay) and run.recorded and limit.axis == "cost":
                spent += run.state.cost_micros - run.recorded.state.cost_micros
                held += run.state.held_micros - run.recorded.state.held_micros
        return replace(limit, limit=own_figures(head.state)[limit.axis][0], spent=spent, held=held)

    def take(self, step: Step, decision: Decision | None) -> None:
        self.state.seq = step.seq
        if self.recorded:
            self.recorded.apply(step)
        if isinstance(step.data, kinds.GateDecided):
            self._last = decision
            if self.state.stop and not self.state.stop.step:
                self._go_on()
        if retell := _RETOLD.get(type(step.data)):
            retell(self, step.data)
        else:
            self.apply(step)

    def _go_on(self) -> None:
        """A stop that only the draft makes is reported once; the record goes on as if resumed."""
        self.seal(kinds.RunResumed())

    def _carried(self, recorded: Ceilings, drafted: Ceilings) -> Ceilings:
        """A figure that a caller chose stands. One that came from the policy is the draft's."""
        figures = zip(astuple(recorded), astuple(self._ceilings), astuple(drafted), strict=True)
        self._ceilings = recorded
        return Ceilings(*(new if now == before else now for now, before, new in figures))

    def _vouches(
        self, content: Content | None, recorded: tuple[str, ...], tool: Tool | None = None
    ) -> tuple[str, ...]:
        """The marks of a person's text, or of a tool's result."""
        if content is None or self.digests is None:
            return recorded
        try:
            value = self.opened(content)
        except ErasedError:
            self._lost_vouches |= _vouching(self.old) != _vouching(self.policy)
            return recorded
        if tool:
            return result_marks(tool, value, self.digests)
        return input_marks(self.policy, self.agent, value, self.digests)

    def _started(self, data: kinds.RunStarted) -> None:
        links = filter(None, (data.predecessor, data.parent))
        sources = [self.world.runs[link.run] for link in links]
        trusted = not (data.external or any(source.state.tainted_by for source in sources))
        self.seal(
            replace(
                data,
                ceilings=self._carried(data.ceilings, self.agent.ceilings),
                stages=tuple(stage.name for stage in self.agent.stages),
                continues=self.agent.continuations is not None,
                vouches=self._vouches(data.input, data.vouches) if trusted else (),
            )
        )
        for source in sources:
            inherit(
                self, source, "parent" if source.state.id == self.state.parent else "predecessor"
            )
        advance(self, self.world)

    def _message(self, data: kinds.MessageReceived) -> None:
        vouches = () if data.external else self._vouches(data.content, data.vouches)
        self.seal(replace(data, vouches=vouches))

    def _reserved(self, data: kinds.BudgetReserved) -> None:
        self._holds[data.id] = data.cost_micros
        if self._last and self._last.finding.rule != "run" and self.declared:
            data = replace(data, cost_micros=self._last.hold_micros, tokens=self._last.hold_tokens)
        self.seal(data)

    def _called(self, data: kinds.ToolCalled) -> None:
        tool = self.policy.tools.get(self._tools.get(data.id, data.tool))
        if tool is None:
            self.seal(data)
            return
        last = self._last
        effect = (last and last.effect) or (data.effect if tool.fences else tool.effect)
        grant = last.grant if last else data.grant
        marks = {"external": tool.external, "labels": tool.labels}
        self.seal(replace(data, tool=tool.name, effect=effect, grant=grant, **marks))
        old = self.old.tools.get(tool.name)
        if old is None or (old.external, old.labels) != (tool.external, tool.labels):
            pass_up(self, self.world)

    def _answered(self, data: kinds.ToolAnswered) -> None:
        tool = self.policy.tools.get(self._tools.get(data.id, data.tool))
        if tool:
            data = self._as_drafted(data, tool, self.facts.need(Question, data.id))
        self.seal(data)
        state, agent = self.state, self.agent
        parks = agent.on_stall == "park" and agent.mode == "enforce"
        if parks and state.stalled and state.stalled.steps[-1] == state.seq and not state.stop:
            state.stop = Stop("investigation_stalled", 0)  # until a recorded step confirms it
        advance(self, self.world)

    def _as_drafted(
        self, data: kinds.ToolAnswered, tool: Tool, call: Question
    ) -> kinds.ToolAnswered:
        old = self.old.tools.get(data.tool)
        # Where the tool was external anyway, the record cannot show that the caller said so too.
        reported = data.external and bool(old and not old.external)
        sameness = None
        if data.result and call.effect == "read" and tool.stall and not data.truncated:
            sameness = data.sameness or data.result.digest
        vouches = self._vouches(data.result, data.vouches, tool) if vouches_by(tool) else ()
        as_held = data.cost_micros == self._holds.get(data.id)
        no_effect = data.error and data.error.no_effect
        return replace(
            data,
            tool=tool.name,
            external=call.external or reported,
            sameness=sameness,
            vouches=vouches,
            cost_micros=call.held_micros if as_held and not no_effect else data.cost_micros,
        )

    def _proposed(self, data: kinds.ModelProposed) -> None:
        rate = self.policy.rates.of(data.provider, data.served_model)
        self.seal(replace(data, cost_micros=price(data.usage, rate)))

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
        if data.through not in _FAMILY or source is None or source.state.tainted_by:
            self.seal(data)

    def _labelled(self, data: kinds.RunLabelled) -> None:
        source = self.world.runs.get(data.source.run)
        self.seal(replace(data, labels=source.state.labels) if source else data)

    def _stage_ended(self, data: kinds.StageEnded) -> None:
        """Only what the agent reported is an event; the draft's conditions do the rest."""
        current = self.state.stage
        meant = data.stage == current or self.agent.stage(data.stage) is None
        if data.cause == "reported" and data.status != "skipped" and current and meant:
            close_stage(self, current, data.status, self.world)

    def _failed(self, data: kinds.RunFailed) -> None:
        if data.code != "stage_failed":
            self.seal(data)


def vouches_by(tool: Tool) -> bool:
    return bool(tool.vouching and tool.vouching.vouchers)


def _vouching(policy: Policy) -> dict[str, object]:
    return {name: tool.vouching for name, tool in policy.tools.items() if tool.vouching}


_RETOLD: Mapping[type[Data], Callable[[DraftReplay, Any], None]] = {
    kinds.RunStarted: DraftReplay._started,
    kinds.MessageReceived: DraftReplay._message,
    kinds.BudgetReserved: DraftReplay._reserved,
    kinds.ToolCalled: DraftReplay._called,
    kinds.ToolAnswered: DraftReplay._answered,
    kinds.ModelProposed: DraftReplay._proposed,
    kinds.RunParked: DraftReplay._parked,
    kinds.RunResumed: DraftReplay._resumed,
    kinds.RunTainted: DraftReplay._tainted,
    kinds.RunLabelled: DraftReplay._labelled,
    kinds.StageStarted: lambda run, data: None,
    kinds.StageEnded: DraftReplay._stage_ended,
    kinds.RunFailed: DraftReplay._failed,
}
