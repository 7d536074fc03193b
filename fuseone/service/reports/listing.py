"""Finding runs, newest first."""

from datetime import datetime
from time import time
from typing import Annotated, Literal, LiteralString

from msgspec import Meta, Struct

from fuseone.gate.describe import estimated_part, is_idle, summarise
from fuseone.gate.requests import Id, Name, Request
from fuseone.gate.state import RunState, Status
from fuseone.service.callers import READERS, Caller
from fuseone.service.core import Service, is_run_id
from fuseone.service.runs.subjects import subject_digest
from fuseone.store.mirrors import decode_state
from fuseone.trail.money import to_decimal
from fuseone.trail.seal import to_time

Moment = Annotated[datetime, Meta(tz=True)]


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


_CONDITIONS: dict[str, LiteralString] = {
    "agent": "agent = %(agent)s",
    "agents": "agent = ANY(%(agents)s)",
    "status": "status = %(status)s",
    "waits_for": "waits_for = %(waits_for)s",
    "stop": "stop_code = %(stop)s",
    "rule": "'rule:' || %(rule)s = ANY(tags)",
    "tool": "'tool:' || %(tool)s = ANY(tags)",
    "warning": "'warning:' || %(warning)s = ANY(tags)",
    "tainted": "tainted = %(tainted)s",
    "since": "started_at >= %(since)s",
    "until": "started_at < %(until)s",
    "subject": """(
        id >= %(prefix)s AND id < %(prefix)s || '~'
        OR id = ANY(ARRAY(SELECT run_id FROM subjects WHERE subject = %(subject)s))
    )""",
    "before": "(started_at, id) < (SELECT started_at, id FROM runs WHERE id = %(before)s)",
}


async def list_runs(service: Service, who: Caller, query: RunFilter) -> RunPage:
    who.require(*READERS)
    values = {name: getattr(query, name) for name in query.__struct_fields__}
    values |= {"agents": list(who.agents) or None, "limit": query.limit + 1}
    if search := (query.search or "").strip():
        values["subject"] = subject_digest(service.keys, search)
        values["prefix"] = search if is_run_id(search) else None
    where = [sql for name, sql in _CONDITIONS.items() if values.get(name) is not None]
    rows = await service.reports.fetch(
        f"SELECT state FROM runs WHERE {' AND '.join([*where, 'status <> %(chain)s'])}"
        " ORDER BY started_at DESC, id DESC LIMIT %(limit)s",
        values | {"chain": "installation"},
    )
    now_ms = int(time() * 1000)
    lines = [describe_line(decode_state(state), now_ms) for (state,) in rows[: query.limit]]
    return RunPage(lines, lines[-1].id if len(rows) > query.limit else None)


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
