"""Verifies a bundle, and counts the chains that it found sound."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from math import inf
from typing import BinaryIO

from fuseone.service.evidence.audit_report.counting import InstallationCount, Period, RunCount
from fuseone.service.evidence.audit_report.figures import Figures
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.kinds import RunStarted
from fuseone.trail.seal import Step, from_time, read_step
from fuseone.verifier import lines
from fuseone.verifier.bundle import verify_bundle
from fuseone.verifier.notes import VerifierKey
from fuseone.verifier.report import Check, Report

_PROOFS: tuple[type[lines.Line], ...] = (
    lines.Range,
    lines.Leaves,
    lines.Consistency,
    lines.Inclusion,
)


@dataclass(frozen=True)
class Findings:
    header: lines.Header
    verification: Report
    figures: Figures
    unchecked_from: str | None  # where verification stopped short: the first run not to be trusted


def read_bundle(
    file: BinaryIO, keys: Sequence[VerifierKey], progress: Callable[[int], None]
) -> Findings:
    """It reads the file twice. `progress` is told the bytes read over both times."""
    file.seek(0)
    verification = verify_bundle(file, keys, progress=progress)
    size = file.tell()
    broken = {fault.run for fault in verification.faults if fault.check != Check.POLICY}
    unchecked_from = None
    if verification.checkpoint is None or verification.fault_count > len(verification.faults):
        unchecked_from = verification.faults[-1].run or ""

    file.seek(0)
    bundle = lines.Lines(file, lambda done: progress(size + done))
    header, figures = bundle.begin(), Figures()
    period = Period(
        from_time(header.start) if header.start else -inf,
        from_time(header.end) if header.end else inf,
    )
    installation = InstallationCount(figures, period)
    for run, steps in _chains(bundle):
        if unchecked_from is not None and run >= unchecked_from:
            break
        if run in broken or (run == INSTALLATION and header.agents):
            continue
        if run == INSTALLATION:
            installation.read(steps)
        elif (first := next(steps, None)) and isinstance(first.data, RunStarted):
            RunCount(figures, period, first.data).read(chain([first], steps))
    installation.finish()
    return Findings(header, verification, figures, unchecked_from)


def _chains(bundle: lines.Lines) -> Iterator[tuple[str, Iterator[Step]]]:
    while any(bundle.take(kind) for kind in _PROOFS):
        pass
    while run := bundle.take(lines.Run):
        yield run.id, _steps(bundle)
        while bundle.take(lines.Step):  # those that the caller left
            pass


def _steps(bundle: lines.Lines) -> Iterator[Step]:
    for line in bundle.each(lines.Step):
        with suppress(ValueError):  # a later release may have sealed a kind that this one lacks
            yield read_step(bytes(line.body), b"")
