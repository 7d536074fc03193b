"""Finding steps by what they say, where no index holds it.

These read the steps of each run that they are asked about. They match the canonical bytes, whose
keys are sorted and which hold no free text, so a step that was tampered with breaks no query.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from sqlmodel import and_, col, exists, func, or_, select

from fuseone.store.database import Source
from fuseone.store.queries.sql import among, execute, pick, unnest
from fuseone.store.queries.steps import Place
from fuseone.store.tables import RunRow, StepRow
from fuseone.trail.seal import from_datetime, to_time

_TEXT = func.encode(StepRow.body, "escape")
_AT = func.substring(_TEXT, '"at":"([^"]*)"').collate("C")
_OF_THE_RUN = col(StepRow.run_id) == RunRow.id


class Stopped(NamedTuple):
    total: int
    first: list[int]  # up to ten of the steps


def _holds(text: str) -> Any:
    return func.pg_catalog.position(StepRow.body, text.encode()) > 0


def _decided(verdict: str, rule: str | None = None, tool: str | None = None) -> Any:
    """What a monitor would have answered is nested, and so is followed by neither of these ends."""
    named = (
        f'"{key}":"{re.escape(name)}".*' for key, name in (("rule", rule), ("tool", tool)) if name
    )
    pattern = f'{"".join(named)}"verdict":"{verdict}"(,"|}},"kind":"gate_decided")'
    return and_(_holds(f'"verdict":"{verdict}"'), _TEXT.regexp_match(pattern))


def has_step(
    verdict: str | None,
    rule: str | None,
    tool: str | None,
    since: datetime | None,
    until: datetime | None,
) -> Any:
    """A condition on runs: that one and the same step matches all that is given."""
    where = [_OF_THE_RUN]
    if verdict:
        where.append(_decided(verdict, rule, tool))
    else:
        where += [_holds(f'"{k}":"{name}"') for k, name in (("rule", rule), ("tool", tool)) if name]
    possible = [col(RunRow.started_at) < until] if until else []
    if until:
        where.append(to_time(from_datetime(until)) > _AT)
    if since:
        where.append(late := to_time(from_datetime(since)) <= _AT)
        possible.append(exists().where(_OF_THE_RUN, col(StepRow.seq) == RunRow.seq, late))
    # OFFSET keeps it a lookup for each run, so that the newest runs are read first.
    return and_(*possible, select(StepRow.seq).where(*where).correlate(RunRow).offset(0).exists())


async def blocked_or_refused(source: Source, runs: Iterable[str]) -> dict[str, Stopped]:
    """By run, the steps at which the Gate blocked something or a person refused it."""
    stopped = or_(_decided("block"), _holds('"decision":"refuse"'))
    found = pick(StepRow.run_id, func.array_agg(StepRow.seq)).where(among(StepRow.run_id, runs))
    rows = await execute(source, found.where(stopped).group_by(StepRow.run_id))
    return {run: Stopped(len(seqs), sorted(seqs)[:10]) for run, seqs in rows}


async def latest_outside_reads(source: Source, places: list[Place]) -> dict[Place, int]:
    """For each step, the last before it that brought outside content into its run."""
    at = unnest("at", places, StepRow.run_id, StepRow.seq).c
    outside = or_(_holds('"external":true'), _holds('"kind":"run_tainted"'))
    last = select(StepRow.seq).where(StepRow.run_id == at.run_id, StepRow.seq < at.seq, outside)
    found = pick(*at, last.order_by(col(StepRow.seq).desc()).limit(1).scalar_subquery())
    return {(run, seq): read for run, seq, read in await execute(source, found) if read}
