"""A recorded run, read again step by step, with each of its questions put to `decide` anew."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from fuseone.gate.commands.asking import decision_context
from fuseone.gate.content_cache import ContentCache
from fuseone.gate.decide import decide_call, decide_turn
from fuseone.gate.draft import Draft
from fuseone.gate.findings import Call, Decision, Turn
from fuseone.gate.interpreting import content_for_conditions
from fuseone.gate.limits import Counts, SealedCounts
from fuseone.gate.records import needs_arguments
from fuseone.gate.requests import Local
from fuseone.gate.state import ContentKey, Facts, RunState, StoredContent
from fuseone.policy.arithmetic import AS_FIRST_RELEASED
from fuseone.policy.model import MEMORY_FIND, Policy
from fuseone.trail import kinds
from fuseone.trail.digests import Digests
from fuseone.trail.parts import Content, Outside
from fuseone.trail.seal import Step
from fuseone.trail.values import Json

_NO_KEY = Digests(bytes(32))  # a turn is judged without content, so also in an erased run
_NOTHING = Outside()
MAX_KEPT_BYTES = 64 * 2**20  # of one run's context and records; past it, the oldest count as erased

_read_local = msgspec.json.Decoder(Local).decode


@dataclass(frozen=True, slots=True)
class History:
    steps: Sequence[Step]  # from the first
    digests: Digests | None  # absent once the run is erased
    content: Mapping[str, bytes]  # by ref; what is erased is absent
    names: Mapping[str, str] = field(default_factory=dict)  # of the principals that asked, by id

    @property
    def started(self) -> kinds.RunStarted:
        first = self.steps[0].data
        assert isinstance(first, kinds.RunStarted)
        return first


class ErasedError(Exception):
    """The answer rests on content that is gone."""


class Reading(Draft):
    """A run that follows its recorded steps exactly. Nothing that it does is stored."""

    def __init__(self, history: History, policy: Policy, versions: Mapping[str, Policy]) -> None:
        state = RunState(history.steps[0].run)
        super().__init__(state, Facts(), history.digests, policy, actor="", now_ms=0)
        self.history = history
        self.names = history.names
        self.versions = versions
        self.lacked = False  # a condition asked for content that is gone
        self._kept = ContentCache(MAX_KEPT_BYTES)
        self.facts.source = self._content

    def apply(self, step: Step) -> None:
        """A history has large content only during its own step, so what is read later is kept."""
        data = step.data
        content = content_for_conditions(data)
        if isinstance(data, kinds.GateDecided) and data.arguments:
            tool = self.policy.tools.get(data.tool or "")
            content = data.arguments if tool and needs_arguments(tool) else None
        if content and (raw := self.history.content.get(content.ref)):
            self._kept.put((content.ref, 0), StoredContent(Json(raw)))
        super().apply(step)

    def _content(self, key: ContentKey) -> StoredContent | None:
        found = self._kept.get((key[0], 0))
        if found is None and (raw := self.history.content.get(key[0])):
            found = StoredContent(Json(raw))
        self.lacked |= found is None
        return found

    def tally(self, kind: str, name: str, measure: str, amount: int = 1) -> None:
        """Figures across runs play no part in a decision."""

    def take(self, step: Step, decision: Decision | None) -> None:
        """Moves on by one step. `decision` is what `judge` made of it, if it is a question."""
        self.apply(step)

    def judge(self, asked: kinds.GateDecided) -> Decision:
        later = self.versions[asked.tightened_by] if asked.tightened_by else None
        return self.decide(asked, self.call_of(asked), asked.outside or _NOTHING, later)

    def decide(
        self, asked: kinds.GateDecided, call: Call | None, outside: Outside, later: Policy | None
    ) -> Decision:
        ctx = decision_context(self, self.digests or _NO_KEY, outside, later)
        if call:
            before = AS_FIRST_RELEASED.set(self.revision < 2)
            self.lacked = False
            try:
                decision = decide_call(call, ctx, self.counts_for(asked))
            finally:
                AS_FIRST_RELEASED.reset(before)
            lacked, self.lacked = self.lacked, False
            if lacked:
                raise ErasedError
            return decision
        return decide_turn(Turn(asked.provider or "", asked.model or "", asked.estimate), ctx)

    def counts_for(self, asked: kinds.GateDecided) -> Counts:
        return SealedCounts(asked.counts)

    def call_of(self, asked: kinds.GateDecided) -> Call | None:
        """None where the question is about a turn."""
        if asked.model:
            return None
        name = self.tool_of(asked)
        return Call(
            name,
            self.policy.tools.get(name),
            self.opened(asked.arguments),
            asked.identity or "",
            asked.estimate_micros,
            self._key_of(asked),
            _read_local(self.opened(asked.local).raw) if asked.local else None,
            asked.request,
        )

    def _key_of(self, asked: kinds.GateDecided) -> str | None:
        """Release 1.0.0 let a memory lookup with a `key` be repeated, and did not seal the key."""
        unsealed = self.revision < 2 and asked.tool == MEMORY_FIND.name and asked.request
        return "" if unsealed and asked.rule != "identity" else asked.key

    def tool_of(self, asked: kinds.GateDecided) -> str:
        return asked.tool or str(self.opened(asked.undeclared).value)

    def opened(self, content: Content | None) -> Json:
        raw = self.history.content.get(content.ref) if content else None
        if raw is None:
            raise ErasedError
        return Json(raw)
