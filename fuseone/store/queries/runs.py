"""Finding runs, and reading their states, outside any change."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, Text, literal, type_coerce
from sqlmodel import and_, any_, case, col, exists, func, or_, select, tuple_

from fuseone.gate.describe import IDLE_AFTER_MS
from fuseone.gate.state import Question, RunState
from fuseone.store.database import Source
from fuseone.store.mirrors import decode_state
from fuseone.store.queries.compiled import query
from fuseone.store.queries.facts import is_kind
from fuseone.store.queries.sql import among, every, first, pick, rows
from fuseone.store.queries.step_search import StepFilter, has_step, step_filter
from fuseone.store.queries.visibility import Viewer, seen_by
from fuseone.store.tables import FactRow, NotableRow, RunRow, SubjectRow
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.kinds import OutcomeUnknown
from fuseone.trail.seal import from_datetime

OPEN = ("running", "waiting", "parked")
OUTCOME_UNKNOWN = and_(NotableRow.kind == OutcomeUnknown.kind, NotableRow.run_id == RunRow.id)
STATES_A_QUERY = 500  # decoding more at once would hold up the Gate


class StoredRun(NamedTuple):
    """Far cheaper to make than a `RunRow`."""

    id: str
    state: bytes
    key: bytes | None


class Clock(NamedTuple):
    now_ms: int
    idle_since: datetime

    @classmethod
    def at(cls, now: datetime) -> "Clock":
        return cls(from_datetime(now), now - timedelta(milliseconds=IDLE_AFTER_MS))


class RunSearch(NamedTuple):
    """A run must match all that is given, except that `subject` or `prefix` will do."""

    agent: str | None = None
    status: str | None = None
    waits_for: str | None = None
    stop: str | None = None
    rule: str | None = None
    tool: str | None = None
    warning: str | None = None
    tainted: bool | None = None
    since: datetime | None = None
    until: datetime | None = None
    standing: str | None = None
    verdict: str | None = None
    happened_since: datetime | None = None
    happened_until: datetime | None = None
    before: str | None = None  # the id of a run
    subject: str | None = None  # its digest
    prefix: str | None = None  # of the id


_STORED = pick(RunRow.id, RunRow.state, RunRow.key)


def has_tag(kind: str, name: str) -> Any:
    return literal(f"{kind}:").concat(name) == func.any(RunRow.tags)


def standing(clock: Clock) -> Any:
    """What an open run waits for. Runtime counts by this, and its lists filter by it."""
    late = select(FactRow.run_id).where(col(FactRow.due_ms) <= clock.now_ms, is_kind(Question))
    silent = exists().where(OUTCOME_UNKNOWN, col(NotableRow.at) > RunRow.active_at)
    overdue = or_(col(RunRow.id).in_(late), and_(has_tag("warning", "outcome_unknown"), silent))
    return case(
        (and_(RunRow.status == "running", overdue), "overdue"),
        (col(RunRow.waits_for) == "sleep", "sleeping"),
        (col(RunRow.waits_for).is_not(None), "waiting_for_" + col(RunRow.waits_for)),
        (col(RunRow.active_at) < clock.idle_since, "idle"),
        else_="working",
    )


@query(int)
def _length_of(who: Viewer, run: str) -> ClauseElement:
    return select(RunRow.seq).where(RunRow.id == run, seen_by(who))


async def length_of(source: Source, who: Viewer, run: str) -> int | None:
    """Its number of steps, if the caller may see it. Works on a run that was tampered with."""
    return next(iter(await _length_of(source, who, run)), None)


async def has_runs(source: Source, but: str = "") -> bool:
    return await first(source, select(RunRow.id).where(RunRow.id != but)) is not None


async def agents_with_runs(source: Source) -> list[str]:
    return await every(source, select(RunRow.agent).where(RunRow.agent != "").distinct())


async def policies_of_open_runs(source: Source) -> list[str]:
    return await every(source, select(RunRow.policy).where(among(RunRow.status, OPEN)).distinct())


@query(StoredRun)
def read_runs(ids: Iterable[str]) -> ClauseElement:
    return _STORED.where(among(RunRow.id, ids))


@query(decode_state)
def _states_of(ids: list[str]) -> ClauseElement:
    return select(RunRow.state).where(among(RunRow.id, ids))


async def read_states(source: Source, runs: Iterable[str]) -> dict[str, RunState]:
    ids, states = list(runs), dict[str, RunState]()
    for start in range(0, len(ids), STATES_A_QUERY):
        page = await _states_of(source, ids[start : start + STATES_A_QUERY])
        states |= {state.id: state for state in page}
    return states


async def active_since(
    source: Source, who: Viewer, since: datetime, run: str | None, after: str | None, limit: int
) -> list[StoredRun]:
    """A page of runs in order of start, from the one that follows `after`."""
    order = (col(RunRow.started_at), col(RunRow.id))
    found = _STORED.where(RunRow.id != INSTALLATION, seen_by(who))
    if after:
        last = pick(*order).where(RunRow.id == after).correlate(None)
        found = found.where(tuple_(*order) > last.scalar_subquery())
    found = found.where(RunRow.active_at >= since, run is None or RunRow.id == run)
    return await rows(source, StoredRun, found.order_by(*order).limit(limit))


async def find_runs(source: Source, who: Viewer, search: RunSearch, limit: int) -> list[RunState]:
    """Newest first."""
    step, period = None, (search.happened_since, search.happened_until)
    if search.verdict or any(period):
        step = step_filter(search.verdict, search.rule, search.tool, *period)
    return await _find_runs(source, who, search, step, Clock.at(datetime.now(UTC)), limit)


@query(decode_state)
def _find_runs(
    who: Viewer, search: RunSearch, step: StepFilter | None, clock: Clock, limit: int
) -> ClauseElement:
    id, started_at = col(RunRow.id), col(RunRow.started_at)
    equal = [
        (RunRow.agent, search.agent),
        (RunRow.status, search.status),
        (RunRow.waits_for, search.waits_for),
        (RunRow.stop_code, search.stop),
        (RunRow.tainted, search.tainted),
    ]
    tags = {"rule": search.rule, "tool": search.tool, "warning": search.warning}
    where: list[Any] = [column == value for column, value in equal if value is not None]
    where += [has_tag(kind, name) for kind, name in tags.items() if name]
    where += [not search.since or started_at >= search.since]
    where += [not search.until or started_at < search.until]
    if search.standing:
        where += [among(RunRow.status, OPEN), standing(clock) == search.standing]
    if step:
        where.append(has_step(step))
    if search.before:
        place = pick(started_at, id).where(id == search.before).correlate(None)
        where.append(tuple_(started_at, id) < place.scalar_subquery())
    if search.subject or search.prefix:
        tagged = select(SubjectRow.run_id).where(SubjectRow.subject == search.subject)
        prefix = type_coerce(search.prefix, Text)
        begins = id.between(prefix, prefix.concat("~")) if search.prefix else False
        where.append(or_(begins, id == any_(func.array(tagged.scalar_subquery()))))
    found = select(RunRow.state).where(*where, seen_by(who), id != INSTALLATION)
    return found.order_by(started_at.desc(), id.desc()).limit(limit)
