"""Finding runs, newest first."""

from collections.abc import Sequence
from datetime import datetime
from time import time
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fuseone.gate.describe import estimated_part, is_idle, summarise
from fuseone.gate.requests import Id, Name, Request
from fuseone.gate.state import RunState, Status
from fuseone.gate.views import RunView
from fuseone.service.callers import READERS, Caller
from fuseone.service.core import Service, is_run_id
from fuseone.service.runs.subjects import subject_digest
from fuseone.store.pacing import in_slices
from fuseone.store.queries.damage import broken_runs
from fuseone.store.queries.runs import RunSearch, find_runs
from fuseone.store.queries.step_search import Stopped, blocked_or_refused
from fuseone.trail.money import to_decimal
from fuseone.trail.parts import Verdict
from fuseone.trail.seal import to_time

Moment = Annotated[datetime, Meta(tz=True)]
Standing = Literal[
    "waiting_for_person",
    "waiting_for_provider",
    "waiting_for_tool",
    "sleeping",
    "working",
    "idle",
    "overdue",
]

MOST_REMEMBERED = 10_000
# By the id and start of an ended run. Finding them reads its steps, and the answer never changes.
_stopped: dict[tuple[str, str], Stopped | None] = {}


class RunFilter(Request):
    agent: Name | None = None
    status: Status | None = None
    waits_for: Literal["person", "sleep", "provider", "tool"] | None = None
    stop: Name | None = None
    rule: Name | None = None
    tool: Name | None = None
    warning: Name | None = None
    tainted: bool | None = None
    since: Moment | None = None
    until: Moment | None = None
    search: Annotated[str, Meta(max_length=512)] | None = None  # the start of an id, or a subject
    subject: Annotated[str, Meta(max_length=512)] | None = None
    prefix: Id | None = None  # of the id
    standing: Standing | None = None
    verdict: Verdict | None = None  # with `rule`, `tool` and the times, it is of the same decision
    happened_since: Moment | None = None
    happened_until: Moment | None = None
    before: Annotated[Id, Meta(description="The `next` of the page before.")] | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class RunLine(Struct):
    """Its figures are the run's own, without its children's."""

    id: str
    agent: str
    status: Status
    stop_code: str | None
    summary: str
    warnings: tuple[str, ...]
    tainted: bool
    idle: bool
    erased: bool
    cost: str
    currency: str
    steps: int
    started_at: str
    active_at: str
    parent: str | None
    estimated: str | None = None  # the part of `cost` that is an estimate, if any turn's is


class RunPage(Struct):
    runs: list[RunLine]
    next: str | None


async def list_runs(service: Service, who: Caller, query: RunFilter) -> RunPage:
    who.require(*READERS)
    search = RunSearch(*(getattr(query, name, None) for name in RunSearch._fields))
    if query.subject:
        search = search._replace(subject=subject_digest(service.keys, query.subject), prefix=None)
    elif text := (query.search or "").strip():
        prefix = text if is_run_id(text) else None
        search = search._replace(subject=subject_digest(service.keys, text), prefix=prefix)
    rows = await find_runs(service.reports, who, search, query.limit + 1)
    now_ms = int(time() * 1000)
    lines = await in_slices(describe_line(state, now_ms) for state in rows[: query.limit])
    return RunPage(lines, lines[-1].id if len(rows) > query.limit else None)


async def remarks_on(service: Service, runs: Sequence[RunLine | RunView]) -> dict[str, Any]:
    """What a screen marks on runs besides their state: damage, and what was stopped in them."""
    ended = {(r.id, r.started_at) for r in runs if r.status in ("finished", "failed", "cancelled")}
    known = {key: _stopped[key] for key in ended if key in _stopped}
    if new := ended - known.keys():
        found = await blocked_or_refused(service.reports, [id for id, _ in new])
        known |= {key: found.get(key[0]) for key in new}
        if len(_stopped) > MOST_REMEMBERED:
            _stopped.clear()
        _stopped.update(known)
    return {
        "broken": await broken_runs(service.reports, [run.id for run in runs]),
        "stopped": {id: each for (id, _), each in known.items() if each},
    }


def describe_line(state: RunState, now_ms: int) -> RunLine:
    return RunLine(
        id=state.id,
        agent=state.agent,
        status=state.status,
        stop_code=state.stop.code if state.stop else None,
        summary=summarise(state, now_ms),
        warnings=state.all_warnings,
        tainted=state.tainted_by is not None,
        idle=is_idle(state, now_ms),
        erased=state.erased is not None,
        cost=to_decimal(state.cost_micros),
        currency=state.currency,
        steps=state.seq,
        started_at=to_time(state.started_ms),
        active_at=to_time(state.active_ms),
        parent=state.parent,
        estimated=estimated_part(state),
    )
