"""A report is an export that is verified, counted and put into words, so the two always agree."""

import json
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime
from tempfile import TemporaryFile
from typing import BinaryIO

from fuseone.gate.errors import UnavailableError
from fuseone.service.access.tokens import names_of
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.audit_report.page import render_page
from fuseone.service.evidence.audit_report.reading import read_bundle
from fuseone.service.evidence.damage import note_faults
from fuseone.service.evidence.exports import NewReport, export_for_report
from fuseone.service.process.subprocesses import REPORTING
from fuseone.store.log.walking import Progress
from fuseone.store.queries.content import kept_reasons, read_refs

CONTENT_TYPE = "text/html; charset=utf-8"
LONGEST_REASON = 500
_REASONS_AT_A_TIME = 50


@dataclass(frozen=True)
class AuditReport:
    filename: str
    html: bytes
    intact: bool


async def make_report(service: Service, who: Caller, request: NewReport) -> AuditReport:
    """For a server, whose own process must stay free for the Gate."""
    who.require("auditor")
    return await REPORTING.operate(service, _with_temporary_bundle, who, request)


async def _with_temporary_bundle(service: Service, who: Caller, request: NewReport) -> AuditReport:
    try:
        with TemporaryFile() as bundle:
            return await write_report(service, who, request, bundle)
    except OSError as error:
        detail = f"A report needs room for its export in the temporary folder: {error.strerror}."
        raise UnavailableError("no_room", detail) from None


async def write_report(
    service: Service,
    who: Caller,
    request: NewReport,
    bundle: BinaryIO,
    progress: Progress | None = None,
) -> AuditReport:
    """`bundle` is an empty file, which is left holding the export that the report is made from."""
    show = progress or (lambda _done, _total: None)
    # Exporting, verifying and counting are each a third of the progress.
    exporting: Progress | None = progress and (lambda done, total: show(done, 3 * total))
    async with aclosing(await export_for_report(service, who, request, exporting)) as chunks:
        async for chunk in chunks:
            bundle.write(chunk)
    size, keys = bundle.tell(), service.keys.verifier_keys
    found = read_bundle(bundle, keys, lambda done: show(size + done, 3 * size))
    show(size, size)
    await note_faults(service, found.verification)

    listed = (*found.figures.openings.events, *found.figures.disclosures.events)
    refs = [reason.ref for each in listed if (reason := getattr(each.step.data, "reason", None))]
    names = await names_of(service, found.figures.people)
    made_at = datetime.now(UTC)
    html = render_page(found, who.name, made_at, keys, names, await _reasons(service, refs))
    return AuditReport(f"fuseone-report-{made_at.date()}.html", html, found.verification.intact)


async def _reasons(service: Service, refs: Sequence[str]) -> dict[str, str]:
    """The beginning of each that is still stored, in its run or on the installation's chain."""
    reasons = {}
    for start in range(0, len(refs), _REASONS_AT_A_TIME):
        some = refs[start : start + _REASONS_AT_A_TIME]
        places = {ref: ref for ref in some} | await kept_reasons(service.reports, some)
        stored = await read_refs(service.reports, service.keys, places.values())
        for ref, place in places.items():
            if place in stored:
                text = str(json.loads(stored[place]))
                reasons[ref] = text[:LONGEST_REASON] + " […]" * (len(text) > LONGEST_REASON)
    return reasons
