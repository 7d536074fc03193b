"""The parts that steps are made of. None of them can hold free text."""

from collections.abc import Iterator
from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import astuple

Verdict = Literal["allow", "ask", "block", "skip", "park"]
Effect = Literal["read", "write", "destructive", "financial"]
Axis = Literal["cost", "tokens", "turns", "calls", "steps"]
Outcome = Literal["open", "done", "failed", "no_effect", "unknown"]
Action = Literal["call", "finish", "reply", "text"]
StageStatus = Literal["pending", "running", "waiting", "done", "failed", "skipped"]
# Why a turn's cost is an estimate.
Doubt = Literal[
    "usage_missing",
    "usage_unreadable",
    "usage_incomplete",
    "usage_inconsistent",
    "priced_as_asked",
    "other_model",
    "fee_missing",
    "audio_as_text",
]
# Why a condition could not be given the content that it reads.
Unreadable = Literal[
    "context_erased",
    "context_oversized",
    "record_erased",
    "record_oversized",
    "record_truncated",
    "record_unreadable",
    "too_many_records",
    "text_oversized",
    "too_costly",
]

KINDS: dict[str, type["Data"]] = {}


class Part(Struct, frozen=True, omit_defaults=True, gc=False):
    """A field that holds its default is left out of the sealed bytes."""


class Data(Part, frozen=True):
    """The `data` of one kind of step."""

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        KINDS[cls.kind] = cls


class Content(Part, frozen=True):
    """Stands for one item in the content store. `ref` is `run.seq.field`."""

    ref: str
    digest: str
    size: int


class Link(Part, frozen=True):
    """A step of another run."""

    run: str
    step: int
    seal: str | None = None


class Ceilings(Part, frozen=True):
    cost_micros: int
    tokens: int
    turns: int
    calls: int
    steps: int


class Limit(Part, frozen=True):
    """One ceiling as a decision saw it. Figures on the cost axis are millionths."""

    axis: Axis
    limit: int
    spent: int
    held: int
    estimate: int
    run: str | None = None  # the run whose ceiling it is, where a family draws on it
    budget: str | None = None  # the shared budget, such as `support/2026-12`


class Count(Part, frozen=True):
    """One of the policy's `limits` as a decision saw it. A counted call is a million millionths."""

    limit: str
    counter: str  # a keyed digest of the limit's name and the value of its `per`
    max_micros: int
    used_micros: int  # by other calls, from `since_ms` on
    amount_micros: int  # what this call adds
    since_ms: int

    @property
    def fits(self) -> bool:
        return self.used_micros + self.amount_micros <= self.max_micros


class Earlier(Part, frozen=True):
    """The call that an equal one would repeat."""

    run: str
    step: int
    outcome: Outcome
    result: str | None = None  # the result's ref
    elsewhere: bool = False  # it acted in another folder, or on other files


class Outside(Part, frozen=True):
    """What a decision took from outside its run, so that it can be reproduced."""

    halt: int | None = None  # the step of the installation's chain that set it
    limits: tuple[Limit, ...] = ()
    earlier: Earlier | None = None
    token_models: tuple[str, ...] | None = None  # given where the token's list refused the model
    threshold: Link | None = None  # an ancestor's `ask_at` question, if open or refused


class Records(Part, frozen=True):
    """The records of one kind in a result."""

    kind: str
    keys: tuple[str, ...] = ()  # keyed digests, in the result's order; '' for an item with no key
    within: tuple[str, ...] = ()  # the path from the result to those items
    unreadable: Unreadable | None = None  # with no keys, this applies to every record of the kind


class Would(Part, frozen=True):
    """What a rule in monitor mode would have answered."""

    rule: str
    verdict: Verdict
    code: str


class Stall(Part, frozen=True):
    tool: str
    calls: int
    size: int
    cache_hits: int
    digest: str


class Cause(Part, frozen=True):
    """Where a run was when it parked, and what failed."""

    stage: str | None = None
    model: str | None = None  # `provider/model`, where the provider failed
    error: str | None = None  # its code
    content: str | None = None  # the ref of what a person should read before resuming


class Reason(Part, frozen=True):
    """One finding that asks for a person, and who must answer it."""

    rule: str
    code: str
    because: tuple[int, ...] = ()
    argument: str | None = None
    approvers: tuple[str, ...] = ()  # groups; empty where any approver may answer
    quorum: int = 1


class Usage(Part, frozen=True):
    """Token counts in which no token appears twice."""

    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    output_tokens: int = 0

    @property
    def total(self) -> int:
        written = self.cache_write_tokens + self.cache_write_1h_tokens
        return self.input_tokens + self.cache_read_tokens + written + self.output_tokens


class ToolUses(Part, frozen=True):
    """How often the provider ran one of its own tools, such as a web search, in a turn."""

    tool: str
    uses: int


class ResultBytes(Part, frozen=True):
    tool: str
    sent_bytes: int
    omitted_bytes: int


class Prompt(Part, frozen=True):
    instruction_bytes: int = 0
    input_bytes: int = 0
    tools: tuple[ResultBytes, ...] = ()


class Failure(Part, frozen=True):
    code: str
    message: Content | None = None
    no_effect: bool = False


class Grant(Part, frozen=True):
    """Leave for a tool to run in a tainted run, fixed before any outside text could shape it."""

    tool: str
    times: int
    terms: Content | None = None  # the grant as it was written
    equal: tuple[tuple[str, str], ...] = ()  # argument, keyed digest of the value it must equal
    at_most: tuple[tuple[str, int], ...] = ()  # argument, its largest value in millionths
    free: tuple[str, ...] = ()  # arguments that may hold anything; no other may appear


def contents_in(part: object) -> Iterator[Content]:
    """Every item of content that a step's data names, at any depth."""
    if isinstance(part, Content):
        yield part
    elif isinstance(part, Part | tuple):
        for inner in astuple(part) if isinstance(part, Part) else part:
            if isinstance(inner, Part | tuple):
                yield from contents_in(inner)
