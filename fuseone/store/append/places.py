"""Looking up where conversations stand. Requests that come together share one query."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from fuseone.store.database import Source

Kind = Literal[
    "request",
    "answer",
    "notice",  # an answer that the gateway wrote
    "held",  # calls that are released, but wait with the rest of their answer
    "branch",  # the answer at which a run left another
    "session",
    "tools",
]

Wanted = tuple[str, str]  # a digest, and the run to look in

ANY_RUN = "~"  # sorts after every run's id
MAX_PLACES = 33  # for one digest

_PLACES = "SELECT * FROM find_places(string_to_array(%s, ' '), string_to_array(%s, ' '), %s)"


class Reply(NamedTuple):
    step: int
    kind: Kind
    turn: str
    calls: str | None


class Place(NamedTuple):
    digest: str
    run: str
    step: int
    kind: Kind
    turn: str | None
    calls: str | None
    recall: bool | None
    head: int  # the run's length when this was read
    last_answer: int  # the step of the last answer that a model gave in the run
    reply: Reply | None  # to a request


async def load_places(
    source: Source, requests: Sequence[Collection[Wanted]]
) -> dict[Wanted, list[Place]]:
    """Each digest's places, the newest first."""
    found: dict[Wanted, list[Place]] = {each: [] for wanted in requests for each in wanted}
    lists = [" ".join(column) for column in zip(*found, strict=True)]
    for digest, within, *row in await source.fetch(_PLACES, [*lists, MAX_PLACES]):
        reply = Reply._make(row[8:]) if row[8] else None
        found[digest, within].append(Place._make((digest, *row[:8], reply)))
    return found
