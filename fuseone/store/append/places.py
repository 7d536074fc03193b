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

_PLACES = """
    SELECT wanted.digest, within, found.run_id, found.step, found.kind,
        found.turn, found.calls, found.recall,
        (SELECT seq FROM runs WHERE id = found.run_id),
        coalesce((
            SELECT step FROM histories WHERE run_id = found.run_id AND kind = 'answer'
            ORDER BY step DESC LIMIT 1
        ), 0),
        reply.step, reply.kind, reply.turn, reply.calls
    FROM unnest(string_to_array(%s, ' '), string_to_array(%s, ' ')) AS wanted (digest, within)
    CROSS JOIN LATERAL (
        SELECT run_id, step, kind, turn, calls, recall FROM histories
        WHERE histories.digest = wanted.digest
            AND run_id BETWEEN replace(within, '~', '') AND within
        ORDER BY run_id DESC, step DESC LIMIT %s
    ) AS found
    LEFT JOIN LATERAL (
        SELECT step, kind, turn, calls FROM histories
        WHERE found.kind = 'request'
            AND run_id = found.run_id AND step >= found.step AND request_step = found.step
        ORDER BY step DESC LIMIT 1
    ) AS reply ON true
"""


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
