"""A run's state: a small summary, and facts that are looked up by key.

The summary does not grow with the run's length. Whatever does is a fact.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, get_args

from msgspec import Struct, field

from fuseone.policy.results import Items
from fuseone.trail.acts import HaltSet
from fuseone.trail.kinds import GateDecided, OutcomeUnknown, RunSlept
from fuseone.trail.parts import (
    Cause,
    Ceilings,
    Effect,
    Grant,
    Limit,
    Outcome,
    Reason,
    StageStatus,
    Stall,
    Unreadable,
)
from fuseone.trail.seal import NO_SEAL
from fuseone.trail.values import Json

Status = Literal["running", "waiting", "parked", "finished", "failed", "cancelled"]
UNDECLARED = "$undeclared"  # stands for a tool name that the policy does not know


class Record(Struct, omit_defaults=True, gc=False):
    """Records are shared between copies of a state, so a fold replaces them and never edits."""


class Stop(Record):
    code: str
    step: int
    because: tuple[int, ...] = ()
    ceiling: Limit | None = None
    stall: Stall | None = None
    cause: Cause | None = None


class Series(Record):
    """Reads that gave the same result. `steps` are their `tool_answered` steps."""

    tool: str
    sameness: str
    steps: tuple[int, ...]
    cache_hits: int


class StageState(Record):
    name: str
    status: StageStatus = "pending"
    turns: int = 0
    cost_micros: int = 0


class Invocation(Record):
    attempt: int = 1
    continuation: int = 0
    turns: int = 0
    cost_micros: int = 0
    used_up: Literal["turns", "allowance"] | None = None
    items: int = 1  # each brings its own continuations


class Proposal(Record):
    """A policy version that is not in force until two authors stand behind it."""

    policy: str
    step: int
    authors: tuple[str, ...] = ()
    rejected: bool = False


class RunState(Record):
    id: str
    seq: int = 0
    seal: bytes = NO_SEAL
    agent: str = ""
    policy: str = ""
    currency: str = ""
    request: str = ""
    starters: tuple[str, ...] = ()
    started_ms: int = 0
    active_ms: int = 0  # when the run itself last did something
    last_ms: int = 0
    ended: Literal["finished", "failed", "cancelled"] | None = None
    ended_by: int = 0  # the step
    stop: Stop | None = None
    answer: str | None = None  # the closing answer's digest
    erased: int | None = None
    warnings: tuple[str, ...] = ()

    ceilings: Ceilings = Ceilings(0, 0, 0, 0, 0)
    items: tuple[int, int] | None = None  # items and allowance, where they gave the cost ceiling
    cost_micros: int = 0
    held_micros: int = 0
    tokens: int = 0
    held_tokens: int = 0
    turns: int = 0
    calls: int = 0
    open_calls: int = 0
    open_turns: int = 0
    unknown: int = 0  # calls and turns whose outcome nobody knows
    estimated_turns: int = 0
    estimated_micros: int = 0  # the part of `cost_micros` that those turns cost
    by_participant: dict[str, int] = field(default_factory=dict)
    threshold: int | None = None  # the approval that asked about `ask_at`
    threshold_passed: bool = False
    invocation: Invocation | None = None
    charging: tuple[str, ...] = ()  # tools that declare no cost, and yet have cost money

    tainted_by: int | None = None  # the first step that brought outside content in
    tainted_through: str | None = None  # its tool, `$input`, `$message`, `$parent` and so on
    labels: tuple[str, ...] = ()
    called: dict[str, int] = field(default_factory=dict)
    answered: dict[str, int] = field(default_factory=dict)
    tools: tuple[str, ...] = ()  # those that were asked for
    rules: tuple[str, ...] = ()  # those that have decided something
    writes: int = 0
    write_ms: int = 0  # when the last was released
    saves: int = 0
    workspace: str | None = None
    roots: tuple[str, ...] = ()
    grants: tuple[tuple[int, Grant], ...] = ()  # the declaring step; `times` counts down

    context_bytes: int = 0
    context_unreadable: Unreadable | None = None
    # For each kind that it has read: the last result whose keys could not be told, and why.
    record_kinds: dict[str, tuple[int, Unreadable] | None] = field(default_factory=dict)
    erasures: int = 0  # of single items, since it has had a context or records

    series: Series | None = None
    stalled: Series | None = None
    era_since: int = 0  # the last write, resume or message: repeats before it do not count

    approvals: int = 0
    pending: tuple[int, ...] = ()
    trusted: dict[str, tuple[int, tuple[str, ...]]] = field(default_factory=dict)
    sleep: RunSlept | None = None
    tells: tuple[str, ...] = ()  # refs of people's words that the next decision carries

    stage: str | None = None
    stages: tuple[StageState, ...] = ()
    parent: str | None = None
    children: tuple[str, ...] = ()
    predecessor: str | None = None
    successor: str | None = None
    origins: tuple[str, ...] = ()  # runs that its conversation branched from, which wrote

    # On the installation's chain alone.
    halts: dict[int, HaltSet] = field(default_factory=dict)
    second_author: bool = False  # whether a new policy version needs one
    proposal: Proposal | None = None
    wrapping_key: str = ""  # the id of the key that wraps new run keys
    upgrades: tuple[tuple[int, int], ...] = ()  # since when each revision of the Gate has decided

    @property
    def status(self) -> Status:
        if self.ended:
            return self.ended
        if self.stop:
            return "parked"
        return "waiting" if self.pending or self.sleep else "running"

    @property
    def waits_for(self) -> Literal["person", "sleep", "provider", "tool"] | None:
        if self.ended:
            return None
        if self.stop:
            return "provider" if self.stop.code == "provider_failed" else "person"
        if self.pending or self.sleep:
            return "person" if self.pending else "sleep"
        return "provider" if self.open_turns else "tool" if self.open_calls else None

    @property
    def all_warnings(self) -> tuple[str, ...]:
        unanswered = self.ended and (self.open_calls or self.open_turns)
        return (*self.warnings, "outcome_unknown") if self.unknown or unanswered else self.warnings

    @property
    def relatives(self) -> tuple[str, ...]:
        if not (self.parent or self.predecessor or self.successor):
            return self.children
        linked = (self.parent, self.predecessor, self.successor)
        return (*self.children, *filter(None, linked))


class Fact(Struct, array_like=True, omit_defaults=True, gc=False):
    """One row of the `facts` table. New fields go last, with a default."""

    due_ms: int | None  # when the service must act on it


class Question(Fact, tag="q"):
    """A call or turn that was asked about, and what became of it if it was released."""

    step: int
    request: str
    identity: str | None
    name: str  # the tool, or `provider/model`
    decided: GateDecided | None  # absent where it was plainly allowed, which most are
    released: int | None = None
    released_ms: int = 0
    effect: Effect | None = None  # absent on a turn
    participant: str = ""
    outcome: Outcome = "open"
    held_micros: int = 0
    held_tokens: int = 0
    cost_micros: int = 0
    tokens: int = 0
    reports: tuple[str, ...] = ()  # marks of those that have counted
    result: str | None = None  # the result's ref
    external: bool = False
    stage: str | None = None
    budgets: tuple[str, ...] = ()
    held_input_tokens: int = 0
    overdue: OutcomeUnknown | None = None  # a turn's provisional charge, which a result takes back
    place: str | None = None

    @property
    def in_doubt(self) -> bool:
        """A failed write may have happened all the same: a timeout may have paid."""
        acts = self.effect not in (None, "read")
        return self.outcome == "unknown" or (self.outcome == "failed" and acts)


class Identity(Fact, tag="i"):
    """What the run knows of one tool with one set of arguments.

    Under the mark of an approval's terms, or under `refusal_of`, it holds only that approval.
    """

    call: str | None = None  # the id of its last release
    writes: int = 0  # the run's writes, or its saves for a memory lookup, at that release
    approval: int | None = None


def refusal_of(identity: str) -> str:
    return f"{identity}-refused"


class Releases(Fact, tag="o"):
    """Releases with one identity that count beside the one in `Identity`. Most have none."""

    # Each call's id, and from when other writes count: the run's writes then, and the time.
    calls: tuple[tuple[str, int, int], ...]


class Repeats(Fact, tag="r"):
    """The times that one exact read gave one result."""

    series: Series


class Vote(Record):
    """One principal's approval of a request that names groups or a quorum."""

    by: str
    step: int
    groups: tuple[str, ...] = ()


class Approval(Fact, tag="a"):
    step: int
    call: str
    requested_ms: int
    rules: tuple[str, ...]
    effect: Effect | None
    status: Literal["pending", "approved", "refused", "expired", "withdrawn"] = "pending"
    decided: int | None = None
    decided_by: str | None = None
    scope: Literal["call", "tool"] = "call"
    used: int | None = None
    terms: str | None = None  # absent where release 1.0.0 asked
    covered: bool = False  # approved only as part of the whole tool
    told: bool = False  # a decision has told the agent that it expired
    reasons: tuple[Reason, ...] = ()
    votes: tuple[Vote, ...] = ()
    tells: tuple[str, ...] = ()


class Vouch(Fact, tag="v"):
    step: int


class KnownRecord(Fact, tag="k"):
    """Where the latest record with one kind and key is."""

    step: int
    size: int = 0  # of that step's result
    within: tuple[str, ...] = ()
    position: int = 0
    unreadable: Unreadable | None = None


class Alarm(Fact, tag="s"):
    """When a sleeping run wakes."""


AnyFact = Question | Identity | Releases | Repeats | Approval | Vouch | KnownRecord | Alarm
F = TypeVar("F", bound=Fact)


class StoredContent:
    """Content that conditions read, with the records that were found in it, by path."""

    __slots__ = ("items", "json")

    def __init__(self, json: Json) -> None:
        self.json = json
        self.items: dict[tuple[str, ...], Items] = {}


ContentKey = tuple[str, int]  # a ref, and its run's count of erasures
CONTENT = "#"  # starts a key in `Facts.asked` that is a content ref


class NotLoadedError(Exception):
    """A fact that probably exists is not at hand. The store loads it and tries again."""


class Facts:
    """A run's facts, of which the store may have loaded only some.

    A key that is not at hand is taken to be absent and noted in `assumed`. The commit checks
    those, so the usual call, with a fresh id and fresh arguments, reads nothing first.
    """

    __slots__ = ("asked", "assumed", "changed", "complete", "contents", "known", "source")

    def __init__(self, known: dict[str, Fact | None] | None = None) -> None:
        self.complete = known is None
        self.known = {} if known is None else known
        self.changed: dict[str, Fact] = {}
        self.asked: set[str] = set()  # what to load if the work must be done again
        self.assumed: set[str] = set()
        self.contents: dict[str, StoredContent | None] = {}  # by ref; None if it is erased
        self.source: Callable[[ContentKey], StoredContent | None] | None = None  # such as a cache

    def get(self, kind: type[F], name: str | int) -> F | None:
        key = fact_key(kind, name)
        fact: Any = self.changed.get(key)
        if fact is None:
            fact = self.known.get(key)
            if not self.complete:
                self.asked.add(key)
                if fact is None and key not in self.known:
                    self.assumed.add(key)
        found: F | None = fact
        return found

    def find(self, kind: type[F], name: str | int) -> F | None:
        """As `get`, for a fact that is expected to exist."""
        fact = self.get(kind, name)
        if fact is None and fact_key(kind, name) in self.assumed:
            raise NotLoadedError
        return fact

    def need(self, kind: type[F], name: str | int) -> F:
        """As `get`, for a fact that the steps before say exists."""
        fact = self.get(kind, name) or self.find(kind, name)
        if fact is None:
            raise KeyError(fact_key(kind, name))
        return fact

    def content(self, ref: str, state: RunState) -> StoredContent | None:
        """An item of this run's content, or None if it is erased."""
        if ref in self.contents:
            return self.contents[ref]
        found = self.source((ref, state.erasures)) if self.source else None
        if found is None and not self.complete:
            self.asked.add(CONTENT + ref)
            self.assumed.add(CONTENT + ref)
            raise NotLoadedError
        return found

    def prefetch(self, kind: type[Fact], names: Iterable[str | int]) -> None:
        """Names facts that will be needed, so that the store loads all of them at one go."""
        for name in names:
            self.get(kind, name)

    def put(self, name: str | int, fact: Fact) -> None:
        self.changed[fact_key(type(fact), name)] = fact


_TAGS = {kind: kind.__struct_config__.tag for kind in get_args(AnyFact)}


FACT_KINDS: dict[object, type[Fact]] = {tag: kind for kind, tag in _TAGS.items()}


def fact_key(kind: type[Fact], name: str | int) -> str:
    return f"{_TAGS[kind]}{name}"
