"""A compiled, immutable policy: what the Gate reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Literal

from fuseone.policy.conditions import Condition, Screen
from fuseone.policy.fences import Fences
from fuseone.policy.records import RecordSource
from fuseone.policy.vouching import Vouching
from fuseone.trail.parts import Axis, Ceilings, Effect

RANK: Mapping[Effect, int] = {"read": 0, "write": 1, "destructive": 2, "financial": 3}
DEFAULT_CEILINGS = Ceilings(5_000_000, tokens=2_000_000, turns=400, calls=1000, steps=10_000)

Mode = Literal["enforce", "monitor"]
Period = Literal["day", "month"]


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    effect: Effect
    external: bool = False
    egress: bool = False
    stall: bool | Literal["exact"] = True
    repeat: Literal["never", "after_other_write", "always"] = "never"
    when_tainted: Literal["ask", "block"] | None = None
    cost_micros: int = 0
    deadline_s: int = 300
    max_deadline_s: int = 3600
    labels: tuple[str, ...] = ()
    approval_group: str | None = None  # approving one whole tool of a group approves them all
    fences: Fences | None = None  # schema, pin, paths, base, commands, hosts
    vouching: Vouching | None = None  # what it needs vouched, and what its result vouches for
    records: tuple[RecordSource, ...] = ()
    when_failed: Literal["skip", "ask"] = "skip"

    @property
    def record_kinds(self) -> set[str]:
        return {source.kind for source in self.records}

    @property
    def effects(self) -> tuple[Effect, ...]:
        """Every effect at which a call of it can be judged."""
        return (self.effect, *(self.fences.command_effects if self.fences else ()))


MEMORY_SAVE = Tool("$fuseone.memory.save", "read", stall=False)
MEMORY_FIND = Tool("$fuseone.memory.find", "read", stall=False)


@dataclass(frozen=True, slots=True)
class Stage:
    name: str
    reach: frozenset[str]  # a part of the agent's reach
    instruction: str = ""
    optional: bool = False
    skip_when: Condition | None = None
    stops_when: Condition | None = None


@dataclass(frozen=True, slots=True)
class Continuations:
    max: int = 3
    turns: int = 400


@dataclass(frozen=True, slots=True)
class Agent:
    name: str
    reach: frozenset[str]  # declared tools, globs expanded, `deny` taken out
    denied: frozenset[str] = frozenset()
    tools_as_written: tuple[str, ...] = ()
    deny_as_written: tuple[str, ...] = ()
    max_effect: Effect = "financial"
    unattended: Effect = "read"
    ceilings: Ceilings = DEFAULT_CEILINGS
    max_ceilings: Mapping[Axis, int] = field(default_factory=dict)
    ask_at_micros: int = 0
    allowance_micros: int = 0
    budgets: Mapping[Period, int] = field(default_factory=dict)
    self_approval: bool = False
    on_stall: Literal["park", "block"] = "park"
    stall_per_participant: bool = False
    mode: Mode = "enforce"
    instruction: str = ""
    stages: tuple[Stage, ...] = ()
    models: tuple[str, ...] = ()  # globs over `provider/model`; empty allows any
    max_output_tokens: int | None = None
    turn_deadline_s: int = 600
    max_turn_deadline_s: int = 3600
    approval_expiry_s: int = 30 * 86_400
    max_children: int = 10
    max_depth: int = 3
    continuations: Continuations | None = None
    memory: bool = False
    retention_days: int | None = None
    may_start: frozenset[str] | None = None  # the agents of its children; absent where any will do
    chosen_ceilings: frozenset[Axis] = frozenset()  # those that the pack gives, not the defaults

    def stage(self, name: str | None) -> Stage | None:
        return next((stage for stage in self.stages if stage.name == name), None)

    def stage_after(self, name: str | None) -> str | None:
        names = [stage.name for stage in self.stages]
        return next((later for before, later in pairwise(names) if before == name), None)


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    then: Literal["allow", "ask", "block", "trust"]
    tools: frozenset[str]
    agents: frozenset[str]
    when: Condition | None = None
    reason: str = ""
    mode: Mode = "enforce"
    immediate: bool = False
    file: str = ""
    line: int = 0
    approvers: tuple[str, ...] = ()  # the groups whose members may answer; empty for any approver
    quorum: int = 1


@dataclass(frozen=True)
class CallLimit:
    """One of `limits`: a cap on released calls, or on a sum over them, across all runs."""

    name: str
    tools: frozenset[str]  # those of this pack that it counts, for lints and screens
    agents: frozenset[str]
    tools_as_written: tuple[str, ...] = ("*",)
    agents_as_written: tuple[str, ...] = ("*",)
    max_micros: int = 0
    window: int | Period = "day"  # seconds where it is rolling
    when: Condition | None = None
    per: Condition | None = None
    sum: Condition | None = None
    then: Literal["ask", "block"] = "block"
    reason: str = ""
    file: str = ""
    line: int = 0
    approvers: tuple[str, ...] = ()
    quorum: int = 1

    @property
    def expressions(self) -> dict[str, Condition]:
        written = {"when": self.when, "per": self.per, "sum": self.sum}
        return {key: expression for key, expression in written.items() if expression}

    @cached_property
    def record_kinds(self) -> set[str]:
        calls = (call for each in self.expressions.values() for call in each.records)
        return {kind.text for call in calls if (kind := call.literal(0))}

    def covers(self, tool: str, agent: str) -> bool:
        """By the names as written, since an open run may have a tool or an agent that today's
        pack lacks. The service's own tools are never limited."""
        return (
            not tool.startswith("$fuseone.")
            and any(fnmatchcase(tool, each) for each in self.tools_as_written)
            and any(fnmatchcase(agent, each) for each in self.agents_as_written)
        )

    def counts_as(self, other: "CallLimit") -> bool:
        """Whether the two differ at most in their `max` and in what happens past it."""
        mine, theirs = (
            (
                set(it.tools_as_written),
                set(it.agents_as_written),
                it.window,
                {key: expression.source for key, expression in it.expressions.items()},
            )
            for it in (self, other)
        )
        return mine == theirs


@dataclass(frozen=True, slots=True)
class Rate:
    """Prices per million tokens, which are also millionths per token."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal
    cache_write_1h: Decimal
    above: Mapping[int, "Rate"] = field(default_factory=dict)  # by the prompt's tokens
    fees: Mapping[str, Decimal] = field(default_factory=dict)  # for one use of a provider's tool

    def for_prompt(self, tokens: int) -> "Rate":
        """The prices of a whole turn whose prompt has this many tokens, cached ones included."""
        passed = [threshold for threshold in self.above if tokens > threshold]
        return self.above[max(passed)] if passed else self


TOKEN_PRICES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


@dataclass(frozen=True, slots=True)
class Rates:
    currency: str = ""  # where the pack names none, it takes the installation's
    models: Mapping[str, Rate] = field(default_factory=dict)  # by `provider/model`, or a glob
    unpriced: Literal["allow", "block"] = "allow"

    def of(self, provider: str, model: str) -> Rate | None:
        """The exact entry, or else that of the longest glob that matches."""
        name = f"{provider}/{model}"
        if name in self.models:
            return self.models[name]
        globs = sorted(glob for glob in self.models if fnmatchcase(name, glob))
        return self.models[max(globs, key=len)] if globs else None


@dataclass(frozen=True)
class Policy:
    digest: str
    sources: Mapping[str, str]  # file name -> text: what is stored under the digest
    tools: Mapping[str, Tool]
    agents: Mapping[str, Agent]
    rules: Mapping[str, Rule]
    rules_by_tool: Mapping[str, tuple[Rule, ...]]  # each in order of name
    rates: Rates = field(default_factory=Rates)
    budgets: Mapping[Period, int] = field(default_factory=dict)  # the installation's, in millionths
    retention_days: int | None = None
    screens: Mapping[str, Screen] = field(default_factory=dict)  # for tools with many conditions
    limits: Mapping[str, CallLimit] = field(default_factory=dict)

    @cached_property
    def limits_on(self) -> Callable[[str, str], tuple[CallLimit, ...]]:
        """Given a tool and an agent, the limits on their calls, in order of name."""
        limits = [limit for _, limit in sorted(self.limits.items())]
        return lru_cache(maxsize=1024)(
            lambda tool, agent: tuple(limit for limit in limits if limit.covers(tool, agent))
        )

    @cached_property
    def record_kinds(self) -> set[str]:
        return {kind for tool in self.tools.values() for kind in tool.record_kinds}

    @cached_property
    def has_budgets(self) -> bool:
        return bool(self.budgets) or any(agent.budgets for agent in self.agents.values())
