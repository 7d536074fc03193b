"""Reading steps and facts outside any change."""

from collections.abc import Sequence
from typing import TypeVar, cast

from fuseone.gate.state import Fact, RunState, fact_key
from fuseone.store.database import Database
from fuseone.store.mirrors import decode_fact, decode_state

F = TypeVar("F", bound=Fact)

_FACTS = """
    SELECT value, state FROM unnest(%s::text[], %s::text[]) WITH ORDINALITY AS wanted (run, key, n)
    JOIN facts ON run_id = run AND facts.key = wanted.key JOIN runs ON id = run ORDER BY n
"""


async def read_facts(
    database: Database, kind: type[F], places: Sequence[tuple[str, str | int]]
) -> list[tuple[F, RunState]]:
    """For each run and name that has one, in order, the fact and its run's state."""
    runs, keys = [run for run, _ in places], [fact_key(kind, name) for _, name in places]
    rows = await database.fetch(_FACTS, [runs, keys])
    return [(cast(F, decode_fact(value)), decode_state(state)) for value, state in rows]
