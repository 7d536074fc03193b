"""What callers send. The descriptions here are those of the OpenAPI document."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from fuseone.gate.patterns import matching
from fuseone.trail.parts import Action
from fuseone.trail.values import Json


class Money(int):
    """Millionths. On the wire, a decimal string or a number in the installation's currency."""


def _name(first: str, signs: str, what: str) -> Meta:
    # `$` alone would let a final newline through.
    pattern = f"^[A-Za-z0-9{first}][A-Za-z0-9{signs}]*(?!\\n)$"
    words = f"an identifier: a letter or digit, then letters, digits and `{signs}`"
    return matching(pattern, words, 128, what)


Id = Annotated[str, _name("", "._:-", "Sealed, so it can never be erased.")]
Name = Annotated[str, _name("_$@", "_$@.:/+-", "A short identifier.")]
Provider = Annotated[str, _name("", "._:-", "A short identifier with no slash.")]
ErrorCode = Annotated[str, Meta(max_length=1000)] | Annotated[int, Meta(ge=-(2**31), le=2**32)]
Count = Annotated[int, Meta(ge=0, le=10**12)]
Positive = Annotated[int, Meta(ge=1, le=10**12)]
Text = Annotated[str, Meta(max_length=100_000)]
Tell = Annotated[
    str, Meta(max_length=10_000, description="Words for the model, which a note never reaches.")
]
Reason = Annotated[str, matching(r"\S", "text that is not blank", 100_000)]
Path = Annotated[str, Meta(min_length=1, max_length=4096)]
Subjects = Annotated[
    tuple[Annotated[str, Meta(min_length=1, max_length=512)], ...],
    Meta(max_length=1000, description="The people that the content is about."),
]
ProviderTools = Annotated[
    dict[Name, Count],
    Meta(max_length=32, description="How often the provider ran each of its own tools."),
]
UsageFormat = Literal[
    "fuseone", "openai-chat", "openai-responses", "anthropic", "bedrock", "gemini", "cohere"
]


class Request(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class NewCeilings(Request):
    """Each ceiling given replaces the one in force; it is a total, not an addition."""

    cost: Money | None = None
    tokens: Count | None = None
    turns: Count | None = None
    calls: Count | None = None
    steps: Count | None = None


class NewGrant(Request):
    """Leave for one tool to pass the taint check, on terms that outside text cannot alter."""

    tool: Name
    equal: Json | None = None
    at_most: dict[Name, Money] = {}
    free: tuple[Name, ...] = ()
    times: Annotated[int, Meta(ge=1, le=1000)] = 1


Grants = Annotated[tuple[NewGrant, ...], Meta(max_length=32)]


class StartRun(Request):
    agent: Name
    id: Id | None = None
    input: Json | None = None
    external: bool = False
    subjects: Subjects = ()
    ceilings: NewCeilings | None = None
    items: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    parent: Id | None = None
    workspace: Path | None = None  # the folder that `$workspace` means in a path fence
    grants: Grants = ()
    context: Json | None = None  # an object that conditions read, such as who is signed in


class DeclareGrants(Request):
    grants: Grants


class Message(Request):
    content: Json
    external: bool = False
    subjects: Subjects = ()
    unverified: Annotated[
        bool, Meta(description="It may hold a tool's output, so it vouches only in a clean run.")
    ] = False


class CallEstimate(Request):
    cost: Money


class Local(Request, omit_defaults=True):
    """What only a program beside the tool can see."""

    base: Path | None = None  # the folder that relative paths start from
    resolved: dict[str, tuple[Path, ...]] = {}  # argument -> its paths, symbolic links followed
    definition: Id | None = None  # the digest of the tool's definition, for a pinned tool
    folders: Annotated[  # name -> the folders that the root `$local.name` stands for
        dict[Name, Annotated[tuple[Path, ...], Meta(max_length=16)]], Meta(max_length=8)
    ] = {}
    links: Annotated[dict[Path, Path], Meta(max_length=200)] = {}  # in a command line: real paths
    listings: Annotated[  # folder -> the names directly in it, for a command that searches it
        dict[Path, Annotated[tuple[Path, ...], Meta(max_length=500)]], Meta(max_length=8)
    ] = {}


class AskCall(Request):
    tool: Name
    arguments: Json = field(default_factory=lambda: Json(b"{}"))
    id: Id | None = None
    estimate: CallEstimate | None = None
    key: Annotated[str, Meta(min_length=1, max_length=512)] | None = None
    subjects: Subjects = ()
    participant: Name | None = None
    local: Local | None = None
    prompts: bool = False  # the caller will put an `ask` to its own user, so no webhook is due


class ToolError(Request):
    code: ErrorCode = "error"
    message: Json | None = None
    no_effect: bool = False


class CallResult(Request):
    """Exactly one of `result` and `error`. Without `cost`, the call costs what was held."""

    result: Json | None = None
    error: ToolError | None = None
    cost: Money | None = None
    subjects: Subjects = ()
    external: bool = False
    truncated: bool = False
    converted: bool = False
    cache_hit: bool = False


class TurnEstimate(Request):
    input_tokens: Count = 0
    output_tokens: Count = 0


class ToolBytes(Request):
    sent_bytes: Count = 0
    omitted_bytes: Count = 0


class PromptBytes(Request):
    """What the prompt is made of: sizes only, never its text."""

    instruction_bytes: Count = 0
    input_bytes: Count = 0
    tools: Annotated[dict[str, ToolBytes], Meta(max_length=1000)] = {}


class AskTurn(Request):
    provider: Provider
    model: Name
    id: Id | None = None
    estimate: TurnEstimate | None = None
    prompt: PromptBytes | None = None
    participant: Name | None = None


class ProviderError(Request):
    """`code` is overloaded, rate_limited, rejected_key, unknown_model, timeout or your own."""

    code: ErrorCode = "error"
    message: Json | None = None
    retrying: bool = False


class TurnResult(Request):
    """Either `action` or `error`. Without a `usage` that can be read, an action costs the turn's
    hold, and is marked as an estimate."""

    action: Action | None = None
    usage: Json | None = None
    usage_format: UsageFormat = "fuseone"
    output: Json | None = None
    served_model: Name | None = None
    reported_cost: Money | None = None
    partial: bool = False
    used_up: Literal["turns", "allowance"] | None = None
    error: ProviderError | None = None
    estimated: Annotated[
        bool,
        Meta(description="`usage` is partial or a guess, so the turn costs at least its hold."),
    ] = False
    provider_tools: ProviderTools = {}


class RecordOutcome(Request):
    happened: bool
    note: Text | None = None


class Finish(Request):
    answer: Json | None = None


class Stop(Request):
    reason: Text | None = None


class Resume(Request):
    ceilings: NewCeilings | None = None
    note: Text | None = None
    tell: Tell | None = None


class Succeed(Request):
    id: Id | None = None
    ceilings: NewCeilings | None = None
    workspace: Path | None = None


class EndStage(Request):
    status: Literal["done", "failed"] = "done"
    note: Text | None = None


class Sleep(Request):
    """Until a time, until a child ends, or whichever comes first."""

    until: Annotated[datetime, Meta(tz=True)] | None = None
    child: Id | None = None


class GrantRoot(Request):
    path: Path


class Correct(Request):
    step: Positive
    note: Reason


class Answer(Request):
    decision: Literal["approve", "refuse"]
    note: Text | None = None
    scope: Literal["call", "tool"] = "call"
    tell: Tell | None = None


class Open(Request):
    reason: Reason
