"""What a model gateway sends and gets back. The descriptions are those of the OpenAPI document."""

from typing import Annotated

from msgspec import UNSET, Meta, Raw, UnsetType

from fuseone.gate.patterns import matching
from fuseone.gate.requests import (
    Id,
    Name,
    Positive,
    PromptBytes,
    Provider,
    Request,
    Subjects,
    TurnEstimate,
    TurnResult,
)
from fuseone.gate.views import DecisionView, View
from fuseone.trail.values import Json

MESSAGE, RESULT, TEXT, CALL, REFERENCE, PROVIDER_TOOL = "mrtcxp"
MAX_ITEMS = 100_000
MAX_CALLS = 128  # in one answer

Digest = Annotated[str, matching(r"^[a-z0-9.]+(?!\n)$", "lower-case letters and digits", 64)]
Names = Annotated[
    tuple[Digest, ...],
    Meta(
        max_length=MAX_ITEMS,
        description="For each item, a letter and a digest: `m` a message, `r` a result, `t` the "
        "model's text, `c` a call, `x` an id of something stored, `p` a provider's own tool.",
    ),
]


class ItemContent(Request):
    text: str
    call: Digest | None = None  # for a result, the `name` that its call was given
    is_error: bool = False
    truncated: bool = False


class About(Request, kw_only=True):
    context: Json | None = None
    subjects: Subjects = ()


class NextTurn(About, kw_only=True):
    """Without `history`, this is a further turn for a request whose run is already found."""

    id: Annotated[Id, Meta(description="The turn's, and the run's if one is started.")]
    agent: Name
    provider: Provider
    model: Name
    run: Id | None = None
    estimate: TurnEstimate | None = None
    prompt: PromptBytes | None = None
    provider_tools: Annotated[tuple[Name, ...], Meta(max_length=64)] = ()
    history: Names | None = None
    session: Annotated[Digest, Meta(description="All requests with it share a run.")] | None = None
    contents: Annotated[
        tuple[ItemContent, ...],
        Meta(max_length=MAX_ITEMS, description="Those of the last items of `history`."),
    ] = ()
    tools: Annotated[Digest, Meta(description="A digest of the tools on offer.")] | None = None
    retry: Annotated[bool, Meta(description="The agent says that it sent this before.")] = False
    from_person: Annotated[bool, Meta(description="No tool's output is in a message.")] = False


class NextTurnView(View):
    """Has `send_from`, `stored` or `decision`."""

    send_from: int | None = None  # send it again, with the contents from this item on
    run: str | None = None
    console: str | None = None
    position: int | None = None  # to be given back with the answer
    stored: Raw | UnsetType = UNSET  # the answer to an equal request, whose calls are still open
    decision: DecisionView | None = None
    recalled: Raw | UnsetType = UNSET  # the `output` of the last answer, if that asked for it
    was_notice: bool = False  # the agent got a notice in place of that output's calls
    wants_tools: bool = False
    tell: str | None = None  # people's words that came with the last answer's released calls


class ProposedCall(Request):
    id: Id
    name: Digest
    tool: str
    arguments: Annotated[str, Meta(description="JSON, as the model wrote it.")]


class TurnAnswer(About, kw_only=True):
    """`result` comes once. `calls` may come again after an approval, the released ones under the
    ids that they had. `answer` is remembered if every call is allowed, or if it is a `notice`."""

    result: TurnResult | None = None
    output: Json | None = None
    outside: Json | None = None  # what the provider's own tools did
    tools: Json | None = None
    tools_digest: Digest | None = None
    calls: Annotated[tuple[ProposedCall, ...], Meta(max_length=MAX_CALLS)] = ()
    withheld: Annotated[tuple[Id, ...], Meta(max_length=MAX_CALLS)] = ()
    position: Positive | None = None
    history: Names = ()
    answer: Names = ()
    aliases: Annotated[tuple[Digest, ...], Meta(max_length=1000)] = ()
    notice: Annotated[bool, Meta(description="The gateway wrote it, in place of calls.")] = False
    recall: Annotated[bool, Meta(description="Give `output` back with the next request.")] = False


class TurnAnswerView(View):
    decisions: list[DecisionView | None]  # null for a call that was not asked about
    malformed: dict[int, str]  # by position, why a call could not be put to the Gate
    superseded: bool = False  # the agent has sent its request again, so nothing was asked
