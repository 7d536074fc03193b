"""What a check is given, and what it answers."""

from msgspec import Struct

from fuseone.gate.requests import Local
from fuseone.gate.state import Facts, RunState
from fuseone.policy.model import Agent, Policy, Tool
from fuseone.trail.digests import Digests
from fuseone.trail.parts import Earlier, Effect, Limit, Outside, Usage, Verdict, Would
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


class Call(Struct, frozen=True):
    tool: Tool | None  # absent where the policy does not declare it
    arguments: Json
    identity: str
    estimate_micros: int | None = None
    keyed: bool = False
    local: Local | None = None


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


class Decision(Struct, frozen=True):
    finding: Finding  # the strictest
    asking: tuple[str, ...] = ()  # every rule that asks for a person
    would: tuple[Would, ...] = ()
    matched: tuple[str, ...] = ()  # the authors' rules whose condition held
    effect: Effect | None = None
    hold_micros: int = 0
    hold_tokens: int = 0
    grant: int | None = None
    tightened: bool = False
    moot: int | None = None  # a pending approval of this call, which an allow makes needless
