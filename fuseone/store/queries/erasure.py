"""Erasures under way, what they delete, and the runs whose retention has passed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, column, literal, table
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import and_, col, delete, exists, func, or_, select, true, tuple_, update

from fuseone.gate.draft import split_ref
from fuseone.store.database import Source
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.content import PLACE, count_items
from fuseone.store.queries.sql import ago, among, every, execute, pick, rows, unnest
from fuseone.store.tables import (
    ContentRow,
    ErasureRow,
    HistoryRow,
    LegalHoldRow,
    NoteRow,
    RunRow,
    SubjectRow,
    SubjectTraceRow,
)
from fuseone.store.tables import ErasureTargetRow as TargetRow
from fuseone.trail.acts import INSTALLATION

# Every table that has a run's content, or something that could identify its subjects.
ERASED_WITH_A_RUN: tuple[Any, ...] = (ContentRow, SubjectRow, SubjectTraceRow, NoteRow, HistoryRow)

_TARGET: Any = (TargetRow.run_id, TargetRow.ref, TargetRow.why)
_HAS_KEY = col(RunRow.key).is_not(None)
_UNFINISHED = col(ErasureRow.completed).is_(None)


class Target(NamedTuple):
    run: str
    ref: str  # empty for the whole run, with its key
    why: Any


class Taken(NamedTuple):
    run: str
    ref: str
    step: int | None  # the run's `content_erased` step, once there is one
    items: int


class Expired(NamedTuple):
    started_at: datetime
    id: str


class ExpiredCount(NamedTuple):
    due: int
    held: int
    oldest_active_at: datetime | None  # of those that are due


async def add_targets(source: Source, erasure: int, targets: Sequence[Target]) -> None:
    """An item is left out where its whole run is a target already."""
    if not targets:
        return
    new = unnest("new", targets, *_TARGET).c
    whole = exists().where(
        and_(TargetRow.erasure == erasure, TargetRow.run_id == new.run_id, TargetRow.ref == "")
    )
    wanted = pick(literal(erasure), *new).where(or_(new.ref == "", ~whole))
    added = insert(TargetRow).from_select(["erasure", *_TARGET], wanted)
    await execute(source, added.on_conflict_do_nothing())


@query(Target)
def targets_left(erasure: int, among_these: Sequence[Target] = ()) -> ClauseElement:
    found = pick(*_TARGET).where(TargetRow.erasure == erasure, col(TargetRow.step).is_(None))
    if among_these:
        wanted = unnest("wanted", among_these, *_TARGET[:2]).c
        found = found.where(TargetRow.run_id == wanted.run_id, TargetRow.ref == wanted.ref)
    return found.order_by(*_TARGET[:2])


@query(Target)
def whole_runs(erasure: int) -> ClauseElement:
    return pick(*_TARGET).where(TargetRow.erasure == erasure, TargetRow.ref == "")


@query(Taken)
def taken_so_far(erasure: int) -> ClauseElement:
    found = pick(*_TARGET[:2], TargetRow.step, TargetRow.items).where(TargetRow.erasure == erasure)
    return found.order_by(*_TARGET[:2])


@query(as_tuple)
def mark_taken(erasure: int, taken: list[Taken]) -> ClauseElement:
    done = unnest("done", taken, *_TARGET[:2], TargetRow.step, TargetRow.items).c
    same = and_(
        TargetRow.erasure == erasure, TargetRow.run_id == done.run_id, TargetRow.ref == done.ref
    )
    active = update(ErasureRow).where(col(ErasureRow.id) == erasure).values(active_at=func.now())
    marked = update(TargetRow).where(same).values(step=done.step, items=done["items"])
    return marked.add_cte(active.cte())


async def forget_taken(source: Source, erasure: int) -> None:
    taken = and_(TargetRow.erasure == erasure, col(TargetRow.step).is_not(None))
    await execute(source, delete(TargetRow).where(taken))


async def add_erasure(source: Source, id: int, subject: str | None) -> None:
    await execute(source, insert(ErasureRow).values(id=id, subject=subject, active_at=func.now()))


async def complete(source: Source, erasure: int, step: int, refs: Iterable[str]) -> None:
    """Forgets its subject, and that of each released hold whose subject is among `refs`."""
    await forget_taken(source, erasure)
    ids = [
        seq for run, seq, field in map(split_ref, refs) if (run, field) == (INSTALLATION, "subject")
    ]
    holds = update(LegalHoldRow).where(
        col(LegalHoldRow.released).is_not(None), among(LegalHoldRow.id, ids)
    )
    await execute(source, holds.values(subject=None))
    own = update(ErasureRow).where(col(ErasureRow.id) == erasure)
    await execute(source, own.values(subject=None, completed=step))


@query(int)
def take_up_idle(idle_s: int) -> ClauseElement:
    idle = update(ErasureRow).where(_UNFINISHED, col(ErasureRow.active_at) < ago(idle_s))
    return idle.values(active_at=func.now()).returning(col(ErasureRow.id))


async def count_unfinished(source: Source) -> int:
    return (await every(source, select(func.count()).where(_UNFINISHED)))[0]


@query(ErasureRow)
def erasures_before(id: int | None, limit: int) -> ClauseElement:
    found = select(ErasureRow).where(not id or ErasureRow.id < id)
    return found.order_by(col(ErasureRow.id).desc()).limit(limit)


@query(as_tuple)
def _delete_content(runs: list[str]) -> ClauseElement:
    deletes = [delete(each).where(among(each.run_id, runs)).cte() for each in ERASED_WITH_A_RUN]
    return update(RunRow).where(among(RunRow.id, runs)).values(key=None).add_cte(*deletes)


async def delete_runs_content(source: Source, runs: list[str]) -> Counter[str]:
    """With their keys. Returns how many items each lost."""
    lost = await count_items(source, runs)
    await _delete_content(source, runs)
    return lost


async def delete_item(source: Source, ref: str) -> None:
    run, seq, field = split_ref(ref)
    await execute(source, delete(ContentRow).where(tuple_(*PLACE) == (run, seq, field)))
    if field == "arguments":
        await execute(
            source, delete(NoteRow).where(and_(NoteRow.run_id == run, NoteRow.seq == seq))
        )


@query(str)
def not_erased(runs: Iterable[str], started_by: datetime | None = None) -> ClauseElement:
    found = select(RunRow.id).where(among(RunRow.id, runs), _HAS_KEY).order_by(RunRow.id)
    return found.where(not started_by or RunRow.started_at <= started_by)


@query(as_tuple)
def _newest_policies() -> ClauseElement:
    newest = pick(RunRow.agent, RunRow.policy).where(_HAS_KEY).limit(1)
    newest = newest.order_by(col(RunRow.agent).desc(), col(RunRow.started_at).desc())
    agents = pick(newest.subquery()).cte("agents", recursive=True)
    following = newest.where(RunRow.agent < agents.c.agent).correlate(agents).lateral()
    agents = agents.union_all(pick(following).select_from(agents.join(following, true())))
    return pick(agents).where(agents.c.agent != INSTALLATION)


async def newest_policies(source: Source) -> dict[str, str]:
    """For each agent that has content, its newest run's policy, at one index lookup an agent."""
    return dict(await _newest_policies(source))


def _is_expired(agent: str, before: datetime) -> Any:
    ended = among(RunRow.status, ("finished", "failed", "cancelled"))
    old = and_(RunRow.started_at < before, RunRow.active_at < before)
    return and_(_HAS_KEY, RunRow.agent == agent, old, ended)


@query(Expired)
def expired_after(agent: str, before: datetime, last: Expired | None, limit: int) -> ClauseElement:
    """Passes over the runs that a hold names or tags, which may be many. Others may be held too."""
    order, named = (col(RunRow.started_at), col(RunRow.id)), table("held_runs", column("run_id"))
    found = pick(*order).where(
        _is_expired(agent, before), not last or tuple_(*order) > tuple_(*last)
    )
    found = found.where(col(RunRow.id).not_in(pick(named)))
    return found.order_by(*order).limit(limit)


async def count_expired(
    source: Source, agent: str, before: datetime, held: Iterable[str]
) -> ExpiredCount:
    is_held = col(RunRow.id).in_(pick(unnest("held", [(run,) for run in held], RunRow.id)))
    active_at, held_now = (
        pick(RunRow.active_at, is_held.label("held")).where(_is_expired(agent, before)).subquery().c
    )
    counts = (
        func.count().filter(~held_now),
        func.count().filter(held_now),
        func.min(active_at).filter(~held_now),
    )
    return (await rows(source, ExpiredCount, pick(*counts)))[0]
