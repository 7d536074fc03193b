"""Finding steps by what they say, where no index holds it.

These read the steps of each run that they are asked about. They match the canonical bytes, whose
keys are sorted and which hold no free text, so a step that was tampered with breaks no query.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, literal
from sqlmodel import and_, col, func, or_, select

from fuseone.store.database import Source
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.costs import all_tallies
from fuseone.store.queries.sql import among, pick, unnest
from fuseone.store.queries.steps import Place
from fuseone.store.tables import RunRow, StepRow
from fuseone.trail.seal import from_datetime, to_time

_TEXT = func.encode(StepRow.body, "escape")
_AT = func.substr(StepRow.body, func.pg_catalog.position(StepRow.body, b'","at":"') + 8, 24)
_OF_THE_RUN = col(StepRow.run_id) == RunRow.id


class Stopped(NamedTuple):
    total: int
    first: list[int]  # up to ten of the steps


class StepFilter(NamedTuple):
    """One step must match all that is given."""

    verdict: str | None
    pattern: str | None  # of a decision
    verdict_text: bytes | None  # this and the next four as a step's bytes hold them
    rule_text: bytes | None
    tool_text: bytes | None
    since: bytes | None
    until: bytes | None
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
    times = [at and to_time(from_datetime(at)).encode() for at in (since, until)]
    pattern = verdict and _decision_pattern(verdict, rule, tool)
    return StepFilter._make([verdict, pattern, *texts, *times, until])


def has_step(step: StepFilter) -> Any:
    """A condition on runs. What is cheap to rule out comes first, since the rest reads steps."""
    texts = (step.verdict_text, step.rule_text, step.tool_text)
    where = [_OF_THE_RUN, *(_holds(text) for text in texts if text)]
    possible = []
    if step.verdict:
        where.append(_TEXT.regexp_match(step.pattern))
        possible.append(_met_a_rule_that_gave(step.verdict))
    if step.until:
        where.append(step.until > _AT)
        possible.append(col(RunRow.started_at) < step.started_before)
    if step.since:
        where.append(step.since <= _AT)
        last_at = select(_AT).where(_OF_THE_RUN, col(StepRow.seq) == RunRow.seq)
        possible.append(last_at.correlate(RunRow).scalar_subquery() >= step.since)
    # OFFSET keeps it a lookup for each run, so that the newest runs are read first.
    return and_(*possible, select(StepRow.seq).where(*where).correlate(RunRow).offset(0).exists())


def _met_a_rule_that_gave(verdict: str) -> Any:
    counted = all_tallies().c
    tags = pick(literal("rule:").concat(counted.name)).distinct()
    tags = tags.where(counted.kind == "rule", counted.measure == verdict)
    return col(RunRow.tags).bool_op("&&")(func.array(tags.scalar_subquery()).collate("default"))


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
