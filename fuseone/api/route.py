"""Declaring a route. Its Litestar handler and its OpenAPI entry are both made from this."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, get_type_hints

from msgspec import Struct

from fuseone.store.pacing import Lane


@dataclass
class Route:
    """`operation` takes the service, the caller, the path's parameters and perhaps a request.

    Its annotations give the types: a Struct as its last parameter is the query of a GET or the
    body of a POST, and what it returns is the answer.
    """

    method: Literal["GET", "POST"]
    path: str
    operation: Callable[..., Awaitable[Any]]
    summary: str
    example: dict[str, Any] = field(default_factory=dict)  # of the body
    answer: type[Struct] | str = ""  # if it returns a Response: its type, or its media type
    body: type[Struct] | None = None
    query: type[Struct] | None = None
    statuses: tuple[int, ...] = (200,)  # the first is the usual one
    public: bool = False  # needs no token; the caller is then None
    # The operation only goes through `Ledger.change`, which checks the epoch as it commits.
    # Every other route first catches up with the installation's chain, to see a revocation.
    commits: bool = False
    # If it is too heavy for the event loop, it starts again in a helper, as one that commits does.
    portable: bool = False
    # Where it waits while the Gate is busy. None is for what changes something or reads one thing.
    lane: Lane | None = None

    def __post_init__(self) -> None:
        hints = get_type_hints(getattr(self.operation, "func", self.operation))
        returned, parameters = hints.pop("return"), list(hints.values())[2:]
        self.answer = self.answer or returned
        if parameters and isinstance(parameters[-1], type(Struct)):
            setattr(self, "query" if self.method == "GET" else "body", parameters[-1])


get = partial(Route, "GET", lane="reports")
post = partial(Route, "POST")


def on_run(tail: str, *arguments: Any, **options: Any) -> Route:
    """A POST that changes one run."""
    options["commits"] = True
    return post(f"/v1/runs/{{run}}/{tail}", *arguments, **options)
