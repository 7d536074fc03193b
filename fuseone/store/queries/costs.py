"""The daily sums, and the outbox of amounts that commits leave for them."""

from datetime import date, datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import ClauseElement, literal, literal_column, union_all
from sqlalchemy.dialects.postgresql import JSONB, insert
from sqlmodel import BigInteger, Integer, any_, col, delete, func, select, true

from fuseone.store.mirrors import decode_state
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.sql import among, pick
from fuseone.store.queries.visibility import Viewer, seen_by
from fuseone.store.tables import RunRow, TallyOutboxRow, TallyRow

COMMITS_A_MERGE = 20_000

_KEY = ("day", "agent", "kind", "name", "measure")


class DailySum(NamedTuple):
    day: date
    agent: str
    kind: Literal["model", "tool"]
    name: str
    measures: dict[str, int]


class Firings(NamedTuple):
    rule: str
    measure: str
    times: int


def _as_tallies(commits: Any) -> Any:
    """The amounts of some rows of `untallied`, in the columns of `tallies`."""
    entries = func.jsonb_array_elements(commits.c.amounts).table_valued("value", name="entry")
    day, *names, amount = (entries.c.value.cast(JSONB)[n].astext for n in range(6))
    parts = [literal(date(1970, 1, 1)) + day.cast(Integer), *names, amount.cast(BigInteger)]
    named = [part.label(name) for part, name in zip(parts, (*_KEY, "amount"), strict=True)]
    return pick(*named).select_from(commits.join(entries, true()))


def all_tallies() -> Any:
    """With the commits that are not yet in the sums, so that a call shows as soon as it is made."""
    return union_all(pick(TallyRow), _as_tallies(pick(TallyOutboxRow).subquery())).subquery()


def _summed(tallies: Any) -> Any:
    key = [tallies.c[name] for name in _KEY]
    return pick(*key, func.sum(tallies.c.amount).label("amount")).group_by(*key).order_by(*key)


@query(as_tuple)
def merge_tallies() -> ClauseElement:
    place: Any = literal_column("ctid")
    some = pick(place).select_from(TallyOutboxRow).limit(COMMITS_A_MERGE).correlate(None)
    free = func.array(some.with_for_update(skip_locked=True).scalar_subquery())
    taken = delete(TallyOutboxRow).where(place == any_(free)).returning(col(TallyOutboxRow.amounts))
    sums = _summed(_as_tallies(taken.cte("taken")).subquery())
    merge = insert(TallyRow).from_select([*_KEY, "amount"], sums)
    added = TallyRow.amount + merge.excluded.amount
    return merge.on_conflict_do_update(index_elements=_KEY, set_={"amount": added})


@query(DailySum)
def daily_sums(who: Viewer, agent: str | None, first: date, last: date) -> ClauseElement:
    counted = all_tallies()
    summed = _summed(counted).where(
        counted.c.day.between(first, last),
        among(counted.c.kind, ["model", "tool"]),
        seen_by(who, counted.c.agent),
        not agent or counted.c.agent == agent,
    )
    *key, measure, amount = summed.subquery().c
    found = pick(*key, func.jsonb_object_agg(measure, amount)).where(amount != 0)
    return found.group_by(*key).order_by(*key)


@query(decode_state)
def most_expensive(
    who: Viewer, agent: str | None, since: datetime, until: datetime, limit: int
) -> ClauseElement:
    order = (col(RunRow.cost_micros).desc(), RunRow.id)
    ids = select(RunRow.id).where(col(RunRow.started_at).between(since, until), seen_by(who))
    ids = ids.where(RunRow.cost_micros > 0, not agent or RunRow.agent == agent)
    found = select(RunRow.state).where(col(RunRow.id).in_(ids.order_by(*order).limit(limit)))
    return found.order_by(*order)


@query(Firings)
def rule_firings(who: Viewer, after: date) -> ClauseElement:
    key, times = (TallyRow.name, TallyRow.measure), func.sum(TallyRow.amount).cast(BigInteger)
    found = pick(*key, times).where(TallyRow.kind == "rule", TallyRow.day > after)
    found = found.where(seen_by(who, TallyRow.agent)).group_by(*key).having(times != 0)
    return found.order_by(*key)
