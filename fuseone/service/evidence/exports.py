"""Exports and receipts. An export is sealed on the installation's chain before a byte leaves."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from fuseone.gate.draft import Draft
from fuseone.gate.errors import InvalidError
from fuseone.gate.requests import Id, Reason, Request
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.decisions_csv import decisions_csv
from fuseone.service.evidence.log import Size, cover_all, require_checkpoint, require_visible
from fuseone.service.evidence.long_reads import long_read
from fuseone.service.reports import spreadsheets
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Connection, connect
from fuseone.store.log import tree
from fuseone.store.log.bundles import Advance, Selection, Writer
from fuseone.store.log.growth import log_waiting
from fuseone.store.log.walking import Progress, snapshot
from fuseone.store.queries.evidence import runs_logged
from fuseone.store.queries.runs import length_of
from fuseone.store.queries.steps import notable_steps
from fuseone.trail.acts import INSTALLATION, DatabaseRestored, ExportForm, ExportMade
from fuseone.trail.log import Span
from fuseone.trail.seal import from_datetime, from_time, to_time
from fuseone.verifier import lines
from fuseone.verifier.scope import digest_of_runs

BUNDLE_TYPE = "application/jsonl"
MOST_RESTORES = 100

# A step is timed before it commits, and by any replica's clock, so a period takes in a little more.
_MARGIN_MS = 2000
_DAY = re.compile(r"\d{4}-\d\d-\d\d")

Moment = Annotated[
    str, Meta(max_length=40, description="A day in UTC, or a time such as 2027-01-31T09:30:00Z.")
]


class Extent(Request):
    """Without `run`, `from` and `to`, everything. A day as `to` is included whole."""

    run: Id | None = None
    start: Moment | None = field(default=None, name="from")
    end: Moment | None = field(default=None, name="to")
    reason: Reason | None = None


class NewExport(Extent):
    content: bool = False
    since: Size | None = None  # the size of a kept checkpoint, to be proved a beginning of this one


class NewReport(Request):
    """Without `from` and `to`, everything. A day as `to` is included whole."""

    start: Moment | None = field(default=None, name="from")
    end: Moment | None = field(default=None, name="to")
    reason: Reason | None = None


@dataclass(frozen=True)
class Export:
    filename: str
    content_type: str
    chunks: AsyncGenerator[bytes]


class Receipts(Struct):
    receipts: list[str]


async def export(
    service: Service, who: Caller, request: NewExport, progress: Progress | None = None
) -> Export:
    if request.content and not request.reason:
        raise InvalidError("reason_required", "Exporting content discloses it: give a `reason`.")
    chunks = await _begin(service, who, request, "bundle", progress)
    return Export(f"{_name(request)}.jsonl", BUNDLE_TYPE, chunks)


async def export_decisions(
    service: Service, who: Caller, request: Extent, progress: Progress | None = None
) -> Export:
    extent = Extent(run=request.run, start=request.start, end=request.end, reason=request.reason)
    chunks = await _begin(service, who, extent, "csv", progress)
    return Export(f"{_name(request)}-decisions.csv", spreadsheets.CONTENT_TYPE, chunks)


async def export_for_report(
    service: Service, who: Caller, request: NewReport, progress: Progress | None
) -> AsyncGenerator[bytes]:
    """The period's bundle without content, sealed as a report."""
    extent = NewExport(start=request.start, end=request.end, reason=request.reason)
    return await _begin(service, who, extent, "report", progress)


def _name(request: Extent) -> str:
    return f"fuseone-{request.run or datetime.now(UTC).date()}"


async def _begin(
    service: Service, who: Caller, request: Extent, form: ExportForm, progress: Progress | None
) -> AsyncGenerator[bytes]:
    """Whatever can be refused is refused here, before the caller has sent a byte."""
    who = who.acting_as("auditor")
    if request.run and (request.start or request.end):
        raise InvalidError("invalid_export", "Export one run or a period, not both.")
    if request.run:
        await require_visible(service, who, request.run)
    chunks = _chunks(service, who, request, form, progress)
    return _joined(await anext(chunks), chunks)


async def _joined(first: bytes, rest: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    async with aclosing(rest):
        yield first
        async for chunk in rest:
            yield chunk


async def _chunks(
    service: Service, who: Caller, request: Extent, form: ExportForm, progress: Progress | None
) -> AsyncGenerator[bytes]:
    with long_read():
        step, made, chosen = await _seal_export(service, who, request, form)
        url = service.database.url
        async with await connect(url) as log, snapshot(url) as trail:
            checkpoint = require_checkpoint(await log_waiting(log, service.keys, viewer=trail))
            async with log.transaction():
                selection = chosen or await _select(log, made, checkpoint.size)
                advance = await _advancing(progress, selection, log)
                if not isinstance(request, NewExport):
                    chunks = decisions_csv(service, selection.checked(log, trail), made, advance)
                else:
                    header = _header(step, made, checkpoint.note)
                    chunks = Writer(log, checkpoint).export(
                        header, selection, trail, service.keys, request.since, advance
                    )
                async for chunk in chunks:
                    yield chunk


async def _seal_export(
    service: Service, who: Caller, request: Extent, form: ExportForm
) -> tuple[int, ExportMade, Selection | None]:
    """A department's runs are chosen first and sealed, as its bundle has no leaves."""
    start, end = _moment("from", request.start), _moment("to", request.end)
    if start and end and start >= end:
        raise InvalidError("invalid_period", "`from` must come before `to`.")
    chosen = None
    if who.agents and not request.run:
        size = (await cover_all(service)).size
        async with service.reports.connection() as log:
            span = await _span(log, start, end, size)
        until = datetime.fromisoformat(end) if end else None
        chosen = Selection(also=tuple(await runs_logged(service.reports, who, span, until)))

    async def operation(work: UnitOfWork, chain: Draft) -> tuple[int, ExportMade]:
        if start and from_time(start) > chain.now_ms:
            raise InvalidError("invalid_period", "`from` is in the future.")
        made = ExportMade(
            scope="run" if request.run else "period" if start or end else "everything",
            form=form,
            run=request.run,
            steps=await length_of(work, who, request.run) if request.run else None,
            start=start,
            end=end,
            content=isinstance(request, NewExport) and request.content,
            reason=chain.keep_text("reason", request.reason),
            agents=tuple(sorted(who.agents)),
            runs=digest_of_runs(chosen.also) if chosen else None,
        )
        return chain.seal(made), made

    return *await service.act(who, operation), chosen


def _moment(name: Literal["from", "to"], text: str | None) -> str | None:
    if text is None:
        return None
    text = text.strip().upper()
    try:
        moment = datetime.fromisoformat(text)
        if _DAY.fullmatch(text):
            moment = moment.replace(tzinfo=UTC) + timedelta(days=name == "to")
        if moment.tzinfo:
            return to_time(from_datetime(moment))
    except (ValueError, OverflowError):
        pass
    detail = f"`{name}` must be a day such as 2027-01-31, or a time with its zone"
    raise InvalidError("invalid_period", f"{detail} such as 2027-01-31T09:30:00Z.")


async def _select(log: Connection, made: ExportMade, size: int) -> Selection:
    if made.run:
        return Selection(also=(made.run,))
    if made.scope == "everything":
        return Selection((0, size), everything=True)
    return Selection(await _span(log, made.start, made.end, size), (INSTALLATION,))


async def _span(log: Connection, start: str | None, end: str | None, size: int) -> Span:
    start_ms = from_time(start) - _MARGIN_MS if start else None
    end_ms = from_time(end) + _MARGIN_MS if end else None
    return await tree.span_of(log, start_ms, end_ms, size)


async def _advancing(progress: Progress | None, selection: Selection, log: Connection) -> Advance:
    done, total = 0, await selection.count_steps(log) if progress else 0

    def advance(steps: int) -> None:
        nonlocal done
        done += steps
        if progress:
            progress(done, total)

    return advance


def _header(step: int, made: ExportMade, note: str) -> lines.Header:
    period = (made.start, made.end)
    format = lines.FORMAT_WITH_AGENTS if made.agents else lines.FORMAT
    return lines.Header(
        format, made.scope, note, step, made.run, *period, made.content, made.agents
    )


async def receipt(service: Service, steps: Sequence[tuple[str, int]]) -> bytes:
    """A small bundle that proves these committed steps, each a run and a number.

    It also holds the steps between two of one run, and any that were logged with the last.
    It has no content, so it is no disclosure; the caller decides who may have it.
    """
    checkpoint = await cover_all(service)
    async with service.reports.connection() as connection:
        return await Writer(connection, checkpoint).receipt(steps)


async def list_restores(service: Service, who: Caller) -> Receipts:
    """A receipt for each restore on record, newest first."""
    who.require_everywhere("auditor")
    steps = await notable_steps(service.reports, INSTALLATION, DatabaseRestored)
    places = [(step.run, step.seq) for step in reversed(steps[-MOST_RESTORES:])]
    return Receipts([(await receipt(service, [place])).decode() for place in places])
