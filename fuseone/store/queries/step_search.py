"""Finding steps by what they say, where no index holds it.

These read the steps of each run that they are asked about. They match the canonical bytes, whose
keys are sorted and which hold no free text, so a step that was tampered with breaks no query.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement
from sqlmodel import and_, col, exists, func, or_, select

from fuseone.store.database import Source
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.sql import among, pick, unnest
from fuseone.store.queries.steps import Place
from fuseone.store.tables import RunRow, StepRow
from fuseone.trail.seal import from_datetime, to_time

_TEXT = func.encode(StepRow.body, "escape")
_AT = func.substring(_TEXT, '"at":"([^"]*)"').collate("C")
_OF_THE_RUN = col(StepRow.run_id) == RunRow.id


class Stopped(NamedTuple):
    total: int
    first: list[int]  # up to ten of the steps


class StepFilter(NamedTuple):
    """One step must match all that is given."""

    verdict: Any  # these three as a step's bytes hold them
    rule: Any
    tool: Any
    pattern: str | None  # of a decision
    since: Any  # these two as a step writes a time
    until: Any
    started_before: datetime | None


def _holds(text: Any) -> Any:
    return func.pg_catalog.position(StepRow.body, text) > 0


def _decision_pattern(verdict: str, rule: str | None = None, tool: str | None = None) -> str:
    """What a monitor would have answered is nested, and so is followed by neither of these ends."""
    named = (
        f'"{key}":"{re.escape(name)}".*' for key, name in (("rule", rule), ("tool", tool)) if name
    )
    return f'{"".join(named)}"verdict":"{verdict}"(,"|}},"kind":"gate_decided")'


def step_filter(
    verdict: str | None,
    rule: str | None,
    tool: str | None,
    since: datetime | None,
    until: datetime | None,
) -> StepFilter:
    named = {"verdict": verdict, "rule": rule, "tool": tool}
    texts = [name and f'"{key}":"{name}"'.encode() for key, name in named.items()]
    times = [at and to_time(from_datetime(at)) for at in (since, until)]
    pattern = verdict and _decision_pattern(verdict, rule, tool)
    return StepFilter._make([*texts, pattern, *times, until])


def has_step(step: StepFilter) -> Any:
    """A condition on runs."""
    where = [_OF_THE_RUN, *(_holds(text) for text in (step.verdict, step.rule, step.tool) if text)]
    possible = []
    if step.pattern:
        where.append(_TEXT.regexp_match(step.pattern))
    if step.until:
        where.append(step.until > _AT)
        possible.append(col(RunRow.started_at) < step.started_before)
    if step.since:
        where.append(late := step.since <= _AT)
        possible.append(exists().where(_OF_THE_RUN, col(StepRow.seq) == RunRow.seq, late))
    # OFFSET keeps it a lookup for each run, so that the newest runs are read first.
    return and_(*possible, select(StepRow.seq).where(*where).correlate(RunRow).offset(0).exists())


@query(as_tuple)
def _blocked_or_refused(runs: Iterable[str]) -> ClauseElement:
    blocked = and_(_holds(b'"verdict":"block"'), _TEXT.regexp_match(_decision_pattern("block")))
    found = pick(StepRow.run_id, func.array_agg(StepRow.seq)).where(among(StepRow.run_id, runs))
    return found.where(or_(blocked, _holds(b'"decision":"refuse"'))).group_by(StepRow.run_id)


async def blocked_or_refused(source: Source, runs: Iterable[str]) -> dict[str, Stopped]:
    """By run, the steps at which the Gate blocked something or a person refused it."""
    found = await _blocked_or_refused(source, runs)
    return {run: Stopped(len(seqs), sorted(seqs)[:10]) for run, seqs in found}


@query(as_tuple)
def _latest_outside_reads(places: list[Place]) -> ClauseElement:
    at = unnest("at", places, StepRow.run_id, StepRow.seq).c
    outside = or_(_holds(b'"external":true'), _holds(b'"kind":"run_tainted"'))
    last = select(StepRow.seq).where(StepRow.run_id == at.run_id, StepRow.seq < at.seq, outside)
    return pick(*at, last.order_by(col(StepRow.seq).desc()).limit(1).scalar_subquery())


async def latest_outside_reads(source: Source, places: list[Place]) -> dict[Place, int]:
    """For each step, the last before it that brought outside content into its run."""
    found = await _latest_outside_reads(source, places)
    return {(run, seq): read for run, seq, read in found if read}
