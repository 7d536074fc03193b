"""Verifying everything from the console: in the background, and one at a time."""

import asyncio
from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec import Struct

from fuseone.gate.errors import ProblemError, UnavailableError
from fuseone.service.access.tokens import names_of
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.auditing import verify_everything
from fuseone.service.process.subprocesses import VERIFYING
from fuseone.store.keys import KeysError
from fuseone.verifier.report import CannotCheckError, Report

BEAT_S = 5
FAULTS_SHOWN = 100

# One that has missed several beats has lost its process.
_UNDER_WAY = """
    verification.report IS NULL AND verification.failure IS NULL
    AND verification.seen_at > now() - interval '30 s'
"""
_CLAIM = f"""
    INSERT INTO verification (started_by, started_at, seen_at) VALUES (%s, now(), now())
    ON CONFLICT (single) DO UPDATE SET started_by = excluded.started_by,
        started_at = now(), seen_at = now(), report = NULL, failure = NULL
    WHERE NOT ({_UNDER_WAY}) RETURNING started_at
"""
_NOTE = """
    UPDATE verification SET seen_at = now(), report = %s::jsonb, failure = %s WHERE started_at = %s
"""

_tasks: set[asyncio.Task[None]] = set()  # the event loop holds them only weakly


class Verification(Struct):
    started_by: str
    started_at: datetime
    seen_at: datetime  # when it ended, once it has
    under_way: bool
    report: Report | None
    failure: str | None  # why it could not check


async def start_verification(service: Service, who: Caller) -> None:
    """Does nothing while one is under way."""
    who.require_everywhere("auditor")
    for (started_at,) in await service.reports.fetch(_CLAIM, [who.id]):
        task = asyncio.create_task(_follow(service, who, started_at))
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)


async def _follow(service: Service, who: Caller, started_at: datetime) -> None:
    async def note(report: str | None = None, failure: str | None = None) -> None:
        with suppress(UnavailableError):
            await service.reports.fetch(_NOTE, [report, failure, started_at])

    work = asyncio.create_task(VERIFYING.operate(service, _verify, who))
    while not (await asyncio.wait([work], timeout=BEAT_S))[0]:
        await note()
    try:
        await note(report=msgspec.json.encode(work.result()).decode())
    except ProblemError as error:
        await note(failure=error.detail)


async def _verify(service: Service, who: Caller) -> Report:
    try:
        report = await verify_everything(service, who)
    except (CannotCheckError, KeysError) as error:
        raise UnavailableError("cannot_check", str(error)) from None
    del report.faults[FAULTS_SHOWN:]
    return report


async def last_verification(service: Service, who: Caller) -> Verification | None:
    who.require_everywhere("auditor")
    rows = await service.reports.fetch(
        f"SELECT started_by, started_at, seen_at, {_UNDER_WAY}, report, failure FROM verification"
    )
    if not rows:
        return None
    by, started_at, seen_at, under_way, report, failure = rows[0]
    name = (await names_of(service, {by}))[by]
    found = msgspec.convert(report, Report | None)
    return Verification(name, started_at, seen_at, under_way, found, failure)
