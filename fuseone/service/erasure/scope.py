"""Where a subject's content, or a memory note, may have gone."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fuseone.gate.state import RunState
from fuseone.service.erasure.views import Why
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Database
from fuseone.store.mirrors import decode_state

STATES_A_QUERY = 500  # decoding more at once would hold up the Gate


class Target(NamedTuple):
    run: str
    ref: str  # empty for the whole run, with its key
    why: Why


# An auditor's reason for opening something is the one content that the run itself did not write.
_STORED_SINCE_CHILD_STARTED = """
    SELECT DISTINCT parent ->> 'run'
    FROM steps, LATERAL (SELECT convert_from(body, 'UTF8')::json #> '{data,parent}') AS s (parent)
    WHERE run_id = ANY(%s) AND seq = 1 AND EXISTS (
        SELECT FROM contents LEFT JOIN notable USING (run_id, seq)
        WHERE run_id = parent ->> 'run' AND seq > (parent ->> 'step')::integer
            AND kind IS DISTINCT FROM 'content_opened'
    )
"""
_COPIES = """
    SELECT DISTINCT c.run_id, c.run_id || '.' || c.seq || '.result'
    FROM unnest(%s::text[], %s::text[]) AS target (run, ref)
    JOIN note_copies AS c
        ON note_run_id = run AND ref IN ('', run || '.' || note_seq || '.arguments')
    JOIN contents ON (contents.run_id, contents.seq, field) = (c.run_id, c.seq, 'result')
    ORDER BY 1, 2
"""


async def read_states(database: Database, runs: Iterable[str]) -> dict[str, RunState]:
    ids, states = list(runs), {}
    for start in range(0, len(ids), STATES_A_QUERY):
        rows = await database.fetch(
            "SELECT id, state FROM runs WHERE id = ANY(%s)", [ids[start : start + STATES_A_QUERY]]
        )
        states.update({id: decode_state(state) for id, state in rows})
    return states


async def runs_about(database: Database, subject: str, known: Mapping[str, Why]) -> dict[str, Why]:
    """The runs tagged with a subject's digest and those `known`, with all that came of them."""
    rows = await database.fetch("SELECT run_id FROM subjects WHERE subject = %s", [subject])
    found: dict[str, Why] = {**known, **{run: "tagged" for (run,) in rows}}
    fresh = dict(found)
    while fresh:
        states = (await read_states(database, fresh)).values()
        linked: dict[str, Why] = {child: "child" for each in states for child in each.children}
        linked |= {each.successor: "successor" for each in states if each.successor}
        fresh = {run: why for run, why in linked.items() if run not in found}
        found |= fresh
    return found


async def runs_reached(
    database: Database, subject: str, known: Mapping[str, Why]
) -> dict[str, Why]:
    """Adds each parent that may have stored what such a run gave back, and its successors.

    Such a parent's other children stay: one batch often has a child for each of many people.
    """
    about = {run: why for run, why in known.items() if why != "parent"}
    found = {**known, **await runs_about(database, subject, about)}
    fresh = list(found)
    while fresh:
        states = (await read_states(database, fresh)).values()
        children = [each.id for each in states if each.parent and each.parent not in found]
        linked = [run for (run,) in await database.fetch(_STORED_SINCE_CHILD_STARTED, [children])]
        linked += [each.successor for each in states if each.successor]
        fresh = [run for run in linked if run not in found]
        found |= dict.fromkeys(fresh, "parent")
    return found


async def note_copies(source: Database | UnitOfWork, targets: Sequence[Target]) -> list[Target]:
    """The results of the lookups that found a memory note among the targets."""
    places = [[each.run for each in targets], [each.ref for each in targets]]
    whole = {each.run for each in targets if not each.ref}
    rows = await source.fetch(_COPIES, places)
    return [Target(run, ref, "copy") for run, ref in rows if run not in whole]
