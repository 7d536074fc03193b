"""Verifying the database, whole or one run. It reads one snapshot."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from msgspec import Struct

from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.damage import note_report
from fuseone.service.evidence.log import require_visible
from fuseone.service.evidence.long_reads import long_read
from fuseone.service.runs.subjects import subject_digest
from fuseone.store.audit import totals
from fuseone.store.audit.log import check_log, check_logged
from fuseone.store.audit.overview import count_steps, log_backlog, require_own_keys
from fuseone.store.audit.runs import Runs
from fuseone.store.database import Connection
from fuseone.store.keys import Keys
from fuseone.store.log.walking import Progress, one_view, snapshot
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.seal import to_time
from fuseone.verifier.contents import explain_content
from fuseone.verifier.history import explain_since, require_signed
from fuseone.verifier.notes import Checkpoint
from fuseone.verifier.report import Check, Fault, Report, count


class RunCheck(Struct):
    intact: bool
    fault: str | None
    steps: int
    logged_steps: int  # how many of them `checkpoint` covers; the rest wait to be logged
    checkpoint: str | None  # the first signed note to cover them
    faults: list[str] = []  # all that were found, up to 100; `fault` is the first


async def verify_run(service: Service, who: Caller, run: str) -> RunCheck:
    """The run's chain, content and rows, and that its last head is under a signed checkpoint."""
    await require_visible(service, who, run)
    report, began_at = Report(), datetime.now(UTC)
    async with service.reports.connection() as connection, one_view(connection):
        await _walk(connection, service.keys, report, lambda _steps: None).check(run)
        logged = await check_logged(connection, service.keys, run, report)
    await note_report(service, report, began_at, run)
    faults = [str(fault) for fault in report.faults[:100]]
    first = faults[0] if faults else None
    return RunCheck(report.intact, first, report.steps, logged, report.checkpoint, faults)


async def verify_everything(service: Service, who: Caller) -> Report:
    who.require_everywhere("auditor")
    began_at = datetime.now(UTC)
    with long_read():
        report = await verify_database(service.database.url, service.keys)
    await note_report(service, report, began_at)
    return report


async def verify_database(
    url: str, keys: Keys, since: Checkpoint | None = None, progress: Progress | None = None
) -> Report:
    """Needs no service, which could not even open on some of the damage that this names."""
    report = Report()
    async with snapshot(url) as trail:
        await require_own_keys(trail, keys)
        require_signed(since, [*keys.verifier_keys, *keys.retired_keys])
        total = await count_steps(trail)
        runs = _walk(trail, keys, report, lambda done: progress(done, total) if progress else None)
        await runs.check()
        await _check_across(trail, runs, report)
        await check_log(trail, keys, since, report)
        waiting, signed_ms = await log_backlog(trail)
    if report.intact:
        _explain(report, waiting, signed_ms)
    explain_since(since, report)
    return report


def _walk(trail: Connection, keys: Keys, report: Report, progress: Callable[[int], None]) -> Runs:
    return Runs(trail, keys, partial(subject_digest, keys), report, progress)


async def _check_across(trail: Connection, runs: Runs, report: Report) -> None:
    if not runs.installation.seq and report.intact:
        report.add(Fault(Check.HEADS, "the installation's chain was deleted", INSTALLATION, 1))
    whole = report.intact  # sums over a broken run would only repeat its fault
    async for fault in totals.policy_faults(trail, runs.policies):
        report.add(fault)
    if whole:
        for fault in await runs.installation.differences(trail):
            report.add(fault)
        async for fault in totals.stray_rows(trail):
            report.add(fault)
        report.add(await totals.tally_fault(trail, runs.tallies))
        report.add(await totals.budget_fault(trail, runs.draws))


def _explain(report: Report, waiting: int, signed_ms: int | None) -> None:
    report.proved += [
        f"{count(report.steps, 'step')} in {count(report.runs, 'chain')} match their seals and "
        "every head that names them, and the log leads to checkpoints signed by these keys.",
        explain_content(report),
        "The tables that mirror the steps agree with them.",
    ]
    if waiting:
        since = f"the last was signed at {to_time(signed_ms)}" if signed_ms else "none was signed"
        report.unproved.append(
            f"That the newest steps of {count(waiting, 'chain')} were not rewritten whole: no "
            f"checkpoint covers them yet, and {since}. A running service takes two seconds."
        )
