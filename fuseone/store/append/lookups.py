"""What a decision reads besides its runs."""

from collections.abc import Iterable
from typing import NamedTuple

from fuseone.gate.draft import Note
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Source
from fuseone.store.keys import decrypt
from fuseone.trail.effort import MARK_US, allowance_us, spend
from fuseone.trail.money import LARGEST_SEALED
from fuseone.trail.parts import Link
from fuseone.trail.values import Json

_NOTE_US = 100
# A run sees a note only if it is about all of the note's subjects, or neither has any.
_NOTES = """
    SELECT run_id, notes.seq, tainted_by, labels, ciphertext, key
    FROM notes JOIN contents USING (run_id, seq) JOIN runs ON id = run_id
    WHERE notes.agent = %s AND coalesce(subjects[1], '') = ANY(%s::text[])
        AND subjects <@ %s::text[] AND field = 'arguments' AND key IS NOT NULL
    ORDER BY at DESC, notes.seq DESC LIMIT %s
"""


class Claim(NamedTuple):
    """One release under an idempotency key."""

    generation: int
    run: str
    call: str


class Used(NamedTuple):
    spent_micros: int = 0
    held_micros: int = 0


async def claims_on(source: Source, key: str) -> list[Claim]:
    """The newest first."""
    query = "SELECT generation, run_id, call_id FROM claims WHERE key = %s ORDER BY 1 DESC"
    return [Claim(*row) for row in await source.fetch(query, [key])]


async def budgets_used(source: Source, names: Iterable[str]) -> dict[str, Used]:
    used = dict.fromkeys(names, Used())
    query = "SELECT name, least(spent_micros, %s), held_micros FROM budgets WHERE name = ANY(%s)"
    rows = await source.fetch(query, [LARGEST_SEALED, list(used)])
    return used | {name: Used(spent, held) for name, spent, held in rows}


async def stored_subjects(source: Source, run: str) -> set[str]:
    query = "SELECT subject FROM subjects WHERE run_id = %s LIMIT %s"
    rows = await source.fetch(query, [run, allowance_us.get() // MARK_US + 1])
    spend(MARK_US * len(rows))  # which raises if the limit left any out
    return {subject for (subject,) in rows}


async def newest_notes(
    work: UnitOfWork, agent: str, subjects: list[str], limit: int
) -> tuple[Note, ...]:
    # On the event loop, no more are fetched than it takes to know that they are too many.
    limit = min(limit, allowance_us.get() // _NOTE_US + 1)
    rows = await work.fetch(_NOTES, [agent, subjects or [""], subjects, limit])
    spend(len(rows) * _NOTE_US)
    return tuple(
        Note(Link(id, seq), Json(text), tainted_by, tuple(labels))
        for id, seq, tainted_by, labels, sealed, wrapped in rows
        if (text := decrypt(work.ledger.keys.run_key(id, wrapped), f"{id}.{seq}.arguments", sealed))
    )


async def lengths(source: Source, runs: list[str]) -> dict[str, int]:
    return dict(await source.fetch("SELECT id, seq FROM runs WHERE id = ANY(%s)", [runs]))
