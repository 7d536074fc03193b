"""Reading steps: by their place, or by kind through the index of notable ones."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement
from sqlmodel import and_, col, select, tuple_

from fuseone.store.database import Source
from fuseone.store.queries.compiled import query
from fuseone.store.queries.sql import among, execute, pick, rows, unnest
from fuseone.store.queries.visibility import Viewer, seen_by
from fuseone.store.tables import NotableRow, RunRow, StepRow
from fuseone.trail.parts import Data
from fuseone.trail.seal import Step, read_step, to_datetime

Place = tuple[str, int]  # a run, and the number of a step


class At(NamedTuple):
    """A `Place`, as the argument of a `query`."""

    run: str
    seq: int


STEP = (StepRow.body, StepRow.seal)  # what `read_step` takes
IS_NOTABLE = and_(NotableRow.run_id == StepRow.run_id, NotableRow.seq == StepRow.seq)
NOTABLE_ORDER = (col(NotableRow.at), col(NotableRow.run_id), col(NotableRow.seq))


class StoredStep(NamedTuple):
    """As it is stored, and so perhaps tampered with. Far cheaper to make than a `StepRow`."""

    run: str
    seq: int
    body: bytes
    seal: bytes

    def read(self) -> Step:
        return read_step(self.body, self.seal)


_STORED = pick(StepRow.run_id, StepRow.seq, *STEP)


async def step_at(source: Source, run: str, seq: int) -> Step | None:
    found = pick(*STEP).where(StepRow.run_id == run, StepRow.seq == seq)
    return next(iter(await rows(source, read_step, found)), None)


@query(StoredStep)
def steps_at(who: Viewer, places: Sequence[Place]) -> ClauseElement:
    wanted = unnest("wanted", places, StepRow.run_id, StepRow.seq).c
    found = _STORED.where(StepRow.run_id == wanted.run_id, StepRow.seq == wanted.seq)
    return found.where(RunRow.id == wanted.run_id, seen_by(who))


@query(StoredStep)
def _notable(run: str, kinds: list[str], after: int, since: datetime | None) -> ClauseElement:
    found = _STORED.where(IS_NOTABLE, NotableRow.run_id == run, NotableRow.seq > after)
    found = found.where(among(NotableRow.kind, kinds), not since or NotableRow.at > since)
    return found.order_by(col(StepRow.seq))


async def notable_steps(
    source: Source, run: str, *kinds: type[Data], after: int = 0, since: datetime | None = None
) -> list[StoredStep]:
    """A run's steps of some kinds, in order."""
    return await _notable(source, run, [each.kind for each in kinds], after, since)


def notable_place(place: Place) -> Any:
    """A step's position in `NOTABLE_ORDER`, for paging on from it."""
    found = pick(*NOTABLE_ORDER).where(NotableRow.run_id == place[0], NotableRow.seq == place[1])
    return found.correlate(None).scalar_subquery()


async def latest_of_kind(
    source: Source, kind: str, run: str, before: Place | None, limit: int, since_ms: int = 0
) -> list[Place]:
    """Newest first, on one run's chain or, if `run` is empty, on all."""
    where: list[Any] = [NotableRow.kind == kind, not run or NotableRow.run_id == run]
    where.append(NotableRow.at >= to_datetime(since_ms))
    if before:  # the time alone is said too, since that is what the index holds
        at = select(NotableRow.at).where(NotableRow.run_id == before[0])
        at = at.where(NotableRow.seq == before[1]).correlate(None)
        where += [
            NotableRow.at <= at.scalar_subquery(),
            tuple_(*NOTABLE_ORDER) < notable_place(before),
        ]
    found = pick(NotableRow.run_id, NotableRow.seq).where(*where)
    return await execute(
        source, found.order_by(*[each.desc() for each in NOTABLE_ORDER]).limit(limit)
    )
