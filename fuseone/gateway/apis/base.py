"""What the gateway needs of a model API. Here a `body` is a request and an `answer` is whole."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from fuseone.gateway.documents import Document, encode, event
from fuseone.gateway.history import Call, History
from fuseone.gateway.problems import GatewayError, ProviderError

OWN_ID = "fuseone"  # is in the id of whatever the gateway wrote itself
_VERSION = re.compile(r"(_preview)?(_\d{4}_?\d\d_?\d\d)?$")


class Tools(NamedTuple):
    """What a request offers the model."""

    definitions: list[Document]  # the agent's own: `name`, `description` and `schema`
    run_by_provider: list[str]


class Relay(ABC):
    """One client's stream, which may span several of the provider's.

    Text is passed on as it comes. Calls and the closing events are kept back, and `finish` writes
    them from the answer that the Gate decided on, so the client reads exactly what was decided.
    """

    keep_alive: ClassVar[bytes] = b": keep-alive\n\n"

    def __init__(self) -> None:
        self.opened = False  # the client has had the first event
        self.first_id: Document = {}  # SDKs refuse a stream whose id changes midway
        self.complete = False  # the provider's current stream has had its last
        self.usage: Document | None = None

    def begin_turn(self) -> None:
        self.complete, self.usage = False, None

    @abstractmethod
    def feed(self, data: bytes) -> bytes:
        """Takes one event's data, and gives what the client may see of it."""

    @abstractmethod
    def answer(self) -> Document:
        """What the provider's current stream said."""

    @abstractmethod
    def as_streamed(self, answer: Document) -> Document:
        """The answer as the client will have it, with what earlier turns streamed."""

    @abstractmethod
    def finish(self, answer: Document) -> bytes:
        """The events for all of `answer` that has not been streamed, and the end."""


class Api(ABC):
    path: ClassVar[str]
    provider: ClassVar[Literal["openai", "anthropic"]]
    usage_format: ClassVar[str]
    cap_fields: ClassVar[tuple[str, ...]]  # the first is the one to add

    @abstractmethod
    def history(self, body: Document) -> History:
        """Raises GatewayError for a request whose calls could not be held back."""

    @abstractmethod
    def tools(self, body: Document) -> Tools: ...

    def session(self, body: Document, headers: Mapping[str, str]) -> str | None:
        """Where the client has an id of its own for the conversation."""
        return None

    def continues_stored_answer(self, body: Document) -> bool:
        return False

    def output_limit(self, body: Document) -> int:
        limits = (body.get(name) for name in self.cap_fields)
        return max((each for each in limits if type(each) is int and 0 < each < 10**9), default=0)

    def forwarded(self, body: Document, cap: int | None) -> Document:
        """The request as the provider gets it."""
        if cap is None or 0 < self.output_limit(body) <= cap:
            return body
        given = [name for name in self.cap_fields if body.get(name) is not None]
        return body | dict.fromkeys(given or self.cap_fields[:1], cap)

    @abstractmethod
    def calls(self, answer: Document) -> list[Call]:
        """Those that the agent would run."""

    @abstractmethod
    def provider_tools(self, body: Document, answer: Document) -> list[Document]:
        """The parts of the answer that show a tool which the provider ran."""

    def billed_tools(self, body: Document, answer: Document) -> dict[str, int]:
        """The uses of the provider's tools that its usage object does not count."""
        return {}

    @abstractmethod
    def is_cut_short(self, answer: Document) -> bool:
        """The model reached its limit on output."""

    @abstractmethod
    def as_history(self, answer: Document) -> History:
        """The answer as the next request will hold it."""

    def stored_ids(self, body: Document, answer: Document) -> list[str]:
        """The ids by which a later request may give this answer."""
        return []

    def checked(self, answer: Document) -> Document:
        """Raises ProviderError if the answer is a failure."""
        if answer.get("error"):
            body = encode({"error": answer["error"]})
            raise ProviderError("provider_error", billed=True, body=body)
        return answer

    def to_store(self, answer: Document) -> Document:
        return answer

    def from_store(self, answer: Document, body: Document) -> Document:
        return answer

    def continuing(self, body: Document, id: str) -> Document:
        """The request, if it continues a stored answer, with that answer's id replaced."""
        return body

    @abstractmethod
    def with_refusals(self, body: Document, answer: Document, reasons: Sequence[str]) -> Document:
        """The request that tells the model, for each call of its answer, why it did not run."""

    def with_told(self, body: Document, words: str) -> Document:
        """The request, followed by what a person wrote for the model."""
        return body | {"messages": [*body["messages"], {"role": "user", "content": words}]}

    @abstractmethod
    def with_reminder(self, body: Document, withheld: Document) -> Document:
        """Shows the model the calls that the last answer lost, so that it can repeat them."""

    @abstractmethod
    def without_calls(self, answer: Document, notice: str) -> Document: ...

    @abstractmethod
    def empty_answer(self, body: Document) -> Document: ...

    @abstractmethod
    def relay(self, body: Document) -> Relay: ...

    def error(self, problem: GatewayError) -> Document:
        kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
        other = "invalid_request_error" if problem.status < 424 else "api_error"
        kind = kinds.get(problem.status, other)
        return {
            "error": {"message": problem.message, "type": kind, "param": None, "code": problem.code}
        }

    def error_event(self, problem: GatewayError) -> bytes:
        return event(self.error(problem), named=False)


def stream_failed(data: Document, *, named: bool = True) -> ProviderError:
    """For a provider's error event."""
    return ProviderError("stream_error", billed=True, body=event(data, named=named), in_stream=True)


def id_of(answer: Document) -> Document:
    return {"id": answer["id"]} if answer.get("id") else {}


def own_id(prefix: str) -> str:
    return f"{prefix}{OWN_ID}{os.urandom(12).hex()}"


def unversioned(kind: str) -> str:
    """`web_search` for `web_search_20250305` and `web_search_preview`."""
    return _VERSION.sub("", kind, count=1)


def definition(name: object, given: Mapping[str, Any], schema: object) -> Document:
    return {"name": str(name), "description": given.get("description"), "schema": schema}


def reminder(calls: Iterable[Call]) -> str:
    listed = "".join(f"\n{call.name} {call.arguments}" for call in calls)
    return f"\n\nThese calls were not run. An approval covers exactly the same arguments:{listed}"


class Pieces:
    """Builds documents from a stream's deltas, joining each text once."""

    def __init__(self) -> None:
        self._texts: dict[tuple[int, str], tuple[Document, list[str]]] = {}

    def add(self, target: Document, name: str, value: Any) -> None:
        if isinstance(value, str):
            key = (id(target), name)
            if key not in self._texts:
                self._texts[key] = (target, [target.get(name) or ""])
            self._texts[key][1].append(value)
        elif isinstance(value, list):
            target[name] = target.get(name) or []
            target[name] += value
        elif value is not None:
            target[name] = value

    def join(self) -> None:
        for (_, name), (target, pieces) in self._texts.items():
            target[name] = "".join(pieces)
        self._texts.clear()
