"""What a check is given, and what it answers."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from fuseone.gate.limits import Share
from fuseone.gate.requests import Local
from fuseone.gate.revisions import REVISION
from fuseone.gate.state import UNDECLARED, Approval, Facts, RunState
from fuseone.policy.model import Agent, Policy, Tool
from fuseone.trail.digests import Digests
from fuseone.trail.kinds import GateDecided
from fuseone.trail.parts import (
    Count,
    Earlier,
    Effect,
    Limit,
    Outside,
    Unreadable,
    Usage,
    Verdict,
    Would,
)
from fuseone.trail.values import Json


class DecisionContext(Struct, frozen=True):
    """The run as a decision finds it."""

    policy: Policy
    agent: Agent
    state: RunState
    facts: Facts
    digests: Digests
    now_ms: int
    caller: str
    outside: Outside
    latest: Policy | None = None  # today's policy, where the run started under another
    revision: int = REVISION  # an earlier one only where a recorded decision is made again
    caller_name: str = ""


class Call(Struct, frozen=True):
    name: str  # as it was asked for, so perhaps a model's text
    tool: Tool | None  # absent where the policy does not declare it
    arguments: Json
    identity: str
    estimate_micros: int | None = None
    key: str | None = None  # the digest of its idempotency key
    local: Local | None = None
    request: str | None = None  # the mark of the whole request, where it held more than identity

    @property
    def keyed(self) -> bool:
        return self.key is not None


class Turn(Struct, frozen=True):
    provider: str
    model: str
    estimate: Usage | None = None


class Finding(Struct, frozen=True):
    verdict: Verdict
    rule: str
    code: str
    because: tuple[int, ...] = ()
    argument: str | None = None  # always a name that the policy declares, never the model's text
    ceiling: Limit | None = None
    earlier: Earlier | None = None
    approval: int | None = None
    grant: int | None = None
    unreadable: Unreadable | None = None  # the cause of a `rule_error`, where it is content
    approvers: tuple[str, ...] = ()  # on an ask: the groups whose members may answer
    quorum: int = 1  # on an ask: how many principals must approve
    span: tuple[int, int] | None = None  # the characters of `argument` that are at fault


class RuleResults(Struct, frozen=True):
    """What the authors' rules say about one call."""

    enforced: tuple[Finding, ...] = ()
    monitored: tuple[Finding, ...] = ()
    matched: tuple[str, ...] = ()
    lifts_autonomy: bool = False
    trusted: Finding | None = None  # of the first enforced `trust` rule that matched
    records: tuple[int, ...] = ()  # the results whose records were read
    tightened: bool = False  # immediate rules of a later policy were evaluated
    trust_failed: bool = False  # an enforced `trust` rule could not be evaluated, and so blocks


class LimitResults(Struct, frozen=True):
    """What one call would add to the policy's `limits`."""

    shares: tuple[Share, ...] = ()
    errors: tuple[Finding, ...] = ()  # of the limits that cannot count it
    records: tuple[int, ...] = ()
    tightened: bool = False  # they are a later policy's than the run's own


class CallCase(Struct, frozen=True):
    """A call, with what is worked out once because several checks need it."""

    call: Call
    tool: Tool  # a stand-in where the policy does not declare it
    effect: Effect  # the tool's own, or that of the command that it was given
    hold_micros: int
    fence: Finding | None
    rules: RuleResults
    limits: LimitResults
    approval: Approval | None
    counts: tuple[Count, ...] = ()  # one for each share, once they have been read


class TurnCase(Struct, frozen=True):
    turn: Turn
    hold_micros: int
    hold_tokens: int


class Explained(Struct, frozen=True):
    """A sealed decision that is being put into words."""

    decided: GateDecided
    state: RunState
    policy: Policy
    later: Policy | None  # the policy that `tightened_by` names

    def fill(self, sentence: str, **more: object) -> str:
        """Puts the decision's names in the place of `{tool}` and `{argument}`."""
        decided = self.decided
        tool = "This" if decided.tool in (None, UNDECLARED) else decided.tool
        return sentence.format(tool=tool, argument=decided.argument or "an argument", **more)


Findings = Finding | Sequence[Finding] | None


class Check(Struct, frozen=True, kw_only=True):
    """All there is to one check. Each module in `checks` has one, called CHECK."""

    name: str | None = None  # its findings' `rule`; absent where authors name them
    purpose: str = ""  # one sentence, for the Policies screen
    reasons: Mapping[str, str | Callable[[Explained], str]]  # the wording of each of its codes
    on_call: Callable[[CallCase, DecisionContext], Findings] | None = None
    on_turn: Callable[[TurnCase, DecisionContext], Findings] | None = None
    always_enforced: bool = False  # also for an agent in monitor mode


class Decision(Struct, frozen=True):
    finding: Finding  # the strictest
    would: tuple[Would, ...] = ()
    matched: tuple[str, ...] = ()  # the authors' rules whose condition held
    effect: Effect | None = None
    hold_micros: int = 0
    hold_tokens: int = 0
    grant: int | None = None
    records: tuple[int, ...] = ()  # the results whose records were read
    tightened: bool = False
    moot: int | None = None  # a pending approval of this call, which an allow makes needless
    asks: tuple[Finding, ...] = ()  # every finding that asks for a person
    tells: tuple[str, ...] = ()  # refs of what those who answered its approval told the model
    external: bool = False  # the tool, or the command that it was given, reads outside content
    counts: tuple[Count, ...] = ()

    @property
    def asking(self) -> tuple[str, ...]:
        """Every rule that asks for a person about a call."""
        return tuple(dict.fromkeys(each.rule for each in self.asks))
