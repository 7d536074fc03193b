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
from fuseone.service.evidence.auditing import RunCheck, verify_everything, verify_run
from fuseone.service.evidence.log import require_visible
from fuseone.service.process.subprocesses import SCANNING, VERIFYING
from fuseone.store.keys import KeysError
from fuseone.store.queries import evidence
from fuseone.verifier.report import CannotCheckError, Report

BEAT_S = 5
QUICKLY_VERIFIED_STEPS = 1000
FAULTS_SHOWN = 100

_tasks: set[asyncio.Task[None]] = set()  # the event loop holds them only weakly


class Verification(Struct):
    started_by: str
    started_at: datetime
    seen_at: datetime  # when it ended, once it has
    under_way: bool
    report: Report | None
    failure: str | None  # why it could not check


async def start_verification(service: Service, who: Caller) -> bool:
    """Does nothing, and returns False, while one is under way."""
    who.require_everywhere("auditor")
    if started_at := await evidence.begin_verification(service.reports, who.id):
        task = asyncio.create_task(_follow(service, who, started_at))
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
    return bool(started_at)


async def _follow(service: Service, who: Caller, started_at: datetime) -> None:
    async def note(report: Report | None = None, failure: str | None = None) -> None:
        with suppress(UnavailableError):
            fields = msgspec.to_builtins(report)
            await evidence.note_verification(service.reports, started_at, fields, failure)

    work = asyncio.create_task(VERIFYING.operate(service, _verify, who))
    while not (await asyncio.wait([work], timeout=BEAT_S))[0]:
        await note()
    try:
        await note(report=work.result())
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
    if not (last := await evidence.last_verification(service.reports)):
        return None
    row, under_way = last
    name = (await names_of(service, {row.started_by}))[row.started_by]
    found = msgspec.convert(row.report, Report | None)
    return Verification(name, row.started_at, row.seen_at, under_way, found, row.failure)


async def verify_one_run(service: Service, who: Caller, run: str) -> RunCheck:
    """Refolding a long run would hold up the Gate, so that is left to a helper process."""
    if await require_visible(service, who, run) <= QUICKLY_VERIFIED_STEPS:
        return await verify_run(service, who, run)
    return await SCANNING.operate(service, verify_run, who, run)
