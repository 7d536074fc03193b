"""Steps for showing, each checked against its seal, its place and the step after it.

This finds a step that was deleted, changed, or changed and sealed again. A chain that was
recomputed to its end is found only by verification, which compares it with the log.
"""

from collections.abc import AsyncIterator, Sequence
from typing import Literal, LiteralString, NamedTuple

from msgspec import json
from psycopg.rows import TupleRow

from fuseone.store.database import Connection, Source
from fuseone.store.log.walking import pages
from fuseone.trail.seal import Step, read_step, seal_of

Span = tuple[str, int, int]  # a run, and its first and last steps


class CheckedStep(NamedTuple):
    run: str
    seq: int
    body: bytes  # empty where the row was deleted
    seal: bytes
    damage: Literal["deleted", "altered"] | None

    def read(self) -> Step | None:
        """Nothing is taken from a damaged step."""
        try:
            return None if self.damage else read_step(self.body, self.seal)
        except ValueError:
            return None


def _query(spans: LiteralString) -> LiteralString:
    """The next step comes too where it does not name this one's seal, to tell which is at fault."""
    return f"""
        SELECT id, place, own.body, own.seal, place = runs.seq AND own.seal <> runs.seal,
            CASE position(encode(own.seal, 'hex')::bytea IN next.body) WHEN 0 THEN next.body END,
            next.seal
        FROM ({spans}) AS span (id, first, last) JOIN runs USING (id)
        CROSS JOIN generate_series(first, least(last, runs.seq)) AS place
        LEFT JOIN LATERAL (
            SELECT body, seal FROM steps WHERE run_id = id AND seq = place OFFSET 0
        ) AS own ON true
        LEFT JOIN LATERAL (
            SELECT body, seal FROM steps WHERE run_id = id AND seq = place + 1 OFFSET 0
        ) AS next ON true
        ORDER BY runs.id, place
    """


_OF_SPANS = _query("SELECT * FROM unnest(%s::text[], %s::integer[], %s::integer[])")
_OF_RUNS = _query("SELECT id, 1, seq FROM runs WHERE %(all)s OR id = ANY(%(runs)s::text[])")

# What `_checked` asks of place and links, for many steps at once and with one search for each span.
_IF_LINKED = r"""
    SELECT string_agg(body, '\x0a'), string_agg(seal, ''), bool_and(linked)
    FROM (
        SELECT span ->> 0 AS id, (span -> 1)::integer AS first, (span -> 2)::integer AS last
        FROM jsonb_array_elements(%s::text::jsonb) AS span OFFSET 0
    ) AS span, LATERAL (
        SELECT seq, body, seal,
            ending = ('","run":"' || id || '","seq":' || seq || '}')::bytea AND coalesce(
                lead(prev) OVER (ORDER BY seq) = encode(seal, 'hex')::bytea,
                seq > last OR seal = (SELECT seal FROM runs WHERE runs.id = span.id),
                false
            ) AS linked
        FROM steps,
            LATERAL (SELECT length(body) - octet_length(id) - length(seq::text) - 17 AS cut) AS c,
            LATERAL (SELECT substr(body, cut) AS ending, substr(body, cut - 64, 64) AS prev) AS e
        WHERE run_id = id AND seq BETWEEN first AND last + 1
        ORDER BY seq
    ) AS step
    WHERE seq <= last
"""


def _stands_at(run: str, seq: int, body: bytes, seal: bytes) -> bool:
    return body.endswith(f'"run":"{run}","seq":{seq}}}'.encode()) and seal_of(body) == seal


def _checked(row: TupleRow) -> CheckedStep:
    run, seq, body, seal, is_not_head, unlinked, next_seal = row
    if body is None:
        return CheckedStep(run, seq, b"", b"", "deleted")
    disowned = is_not_head or (unlinked and _stands_at(run, seq + 1, unlinked, next_seal))
    sound = _stands_at(run, seq, body, seal) and not disowned
    return CheckedStep(run, seq, body, seal, None if sound else "altered")


async def read_spans(source: Source, spans: Sequence[Span]) -> list[CheckedStep]:
    """In order of run and step, and no further than each run's head."""
    columns = [[span[n] for span in spans] for n in range(3)]
    return list(map(_checked, await source.fetch(_OF_SPANS, columns))) if spans else []


async def read_if_sound(source: Source, spans: Sequence[Span]) -> list[tuple[bytes, bytes]] | None:
    """Bodies and seals in the order of the spans, for much less than `read_spans` costs.

    It gives nothing if any step is in doubt, and `read_spans` then tells which.
    """
    [(joined, stored, linked)] = await source.fetch(_IF_LINKED, [json.encode(spans).decode()])
    bodies = joined.split(b"\n") if linked else []
    seals = list(map(seal_of, bodies))
    whole = len(bodies) == sum([last - first + 1 for _, first, last in spans])
    return list(zip(bodies, seals, strict=True)) if whole and b"".join(seals) == stored else None


async def walk_runs(trail: Connection, runs: list[str] | None) -> AsyncIterator[list[CheckedStep]]:
    """Every step of these runs, or of all, in pages."""
    async for page in pages(trail, _OF_RUNS, {"all": runs is None, "runs": runs or []}):
        yield list(map(_checked, page))
