"""Reading facts outside any change: pending approvals, what has come due, and any by name."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from sqlalchemy import ClauseElement, literal
from sqlmodel import Integer, Text, and_, col, func, select, tuple_

from fuseone.gate.state import Approval, Fact, RunState, fact_key
from fuseone.store.database import Source
from fuseone.store.mirrors import decode_fact, decode_state
from fuseone.store.pacing import in_slices
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.sql import among, execute, pick, unnest
from fuseone.store.queries.steps import NOTABLE_ORDER, At, notable_place
from fuseone.store.queries.visibility import Viewer, seen_by
from fuseone.store.tables import FactRow, NotableRow, RunRow
from fuseone.trail.kinds import ApprovalRequested

F = TypeVar("F", bound=Fact)


class Due(NamedTuple):
    run: str
    key: str


def is_kind(kind: type[Fact]) -> Any:
    """Written into the statement, since only then can Postgres match a partial index."""
    return col(FactRow.key).like(literal(fact_key(kind, "%"), literal_execute=True))


_PENDING = and_(col(FactRow.due_ms).is_not(None), is_kind(Approval), RunRow.id == FactRow.run_id)


@query(as_tuple)
def _facts_at(keys: list[tuple[str, str]]) -> ClauseElement:
    wanted = unnest("wanted", keys, FactRow.run_id, FactRow.key).c
    return pick(FactRow.run_id, FactRow.key, FactRow.value, RunRow.state).where(
        FactRow.run_id == wanted.run_id, FactRow.key == wanted.key, RunRow.id == wanted.run_id
    )


async def read_facts(
    source: Source, kind: type[F], names: Sequence[tuple[str, str | int]]
) -> list[tuple[F, RunState]]:
    """For each run and name that has one, in order, the fact and its run's state."""
    if not (keys := [(run, fact_key(kind, name)) for run, name in names]):
        return []
    found = {(run, key): stored for run, key, *stored in await _facts_at(source, keys)}
    return await in_slices(
        (cast(F, decode_fact(value)), decode_state(state))
        for value, state in filter(None, map(found.get, keys))
    )


async def facts_after(
    source: Source, run: str, kind: type[F], after: str, limit: int
) -> dict[str, F]:
    """A page of a run's facts of one kind, in order of name."""
    found = pick(FactRow.key, FactRow.value).where(FactRow.run_id == run, is_kind(kind))
    found = found.where(FactRow.key > fact_key(kind, after)).order_by(FactRow.key).limit(limit)
    return {
        key.removeprefix(fact_key(kind, "")): cast(F, decode_fact(value))
        for key, value in await execute(source, found)
    }


@query(Due)
def due_facts(now_ms: int, but: Iterable[str], limit: int) -> ClauseElement:
    found = pick(FactRow.run_id, FactRow.key).where(col(FactRow.due_ms) <= now_ms)
    found = found.where(~among(FactRow.run_id, but)).order_by(col(FactRow.due_ms))
    return found.limit(limit)


@query(At)
def pending_approvals(
    who: Viewer, run: str | None, agent: str | None, after: At | None, limit: int
) -> ClauseElement:
    """Oldest first."""
    step = func.substr(FactRow.key, len(fact_key(Approval, "")) + 1).cast(Integer)
    found = pick(NotableRow.run_id, NotableRow.seq).where(
        _PENDING,
        seen_by(who),
        NotableRow.run_id == FactRow.run_id,
        NotableRow.seq == step,
        not run or FactRow.run_id == run,
        not agent or RunRow.agent == agent,
        not after or tuple_(*NOTABLE_ORDER) > notable_place(after),
    )
    return found.order_by(*NOTABLE_ORDER).limit(limit)


@query(At)
def decided_approvals(
    who: Viewer, run: str | None, agent: str | None, after: At | None, limit: int
) -> ClauseElement:
    """Newest first."""
    key = literal(fact_key(Approval, "")).concat(func.cast(col(NotableRow.seq), Text))
    found = pick(NotableRow.run_id, NotableRow.seq).where(
        NotableRow.kind == ApprovalRequested.kind,
        RunRow.id == NotableRow.run_id,
        seen_by(who),
        FactRow.run_id == NotableRow.run_id,
        FactRow.key == key,
        col(FactRow.due_ms).is_(None),
        not run or NotableRow.run_id == run,
        not agent or RunRow.agent == agent,
        not after or tuple_(*NOTABLE_ORDER) < notable_place(after),
    )
    return found.order_by(*[c.desc() for c in NOTABLE_ORDER]).limit(limit)


@query(int)
def _count_pending(who: Viewer) -> ClauseElement:
    return select(func.count()).where(_PENDING, seen_by(who))


async def count_pending(source: Source, who: Viewer) -> int:
    return (await _count_pending(source, who))[0]
