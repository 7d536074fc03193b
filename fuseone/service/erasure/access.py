"""Exporting what is stored about a data subject, for an access request."""

from collections.abc import AsyncGenerator

import msgspec

from fuseone.gate.draft import Draft
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure.scanning import Item, scan
from fuseone.service.erasure.scope import runs_about
from fuseone.service.erasure.views import AccessRequest, Why
from fuseone.service.runs.subjects import subject_digest
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.acts import SubjectExported
from fuseone.trail.kinds import ContentErased
from fuseone.trail.seal import from_datetime, read_body, read_step, to_time
from fuseone.trail.values import Json

FORMAT = 1

_RUN = """
    SELECT agent, started_at, (SELECT count(*) FROM subjects WHERE run_id = id AND subject <> %s)
    FROM runs WHERE id = %s
"""
_ERASED = """
    SELECT body, seal FROM notable JOIN steps USING (run_id, seq)
    WHERE run_id = %s AND kind = 'content_erased' ORDER BY seq
"""


async def export_subject(
    service: Service, who: Caller, request: AccessRequest
) -> AsyncGenerator[bytes]:
    """Seals the export, and returns the chunks of one JSON document."""
    who.require_everywhere("auditor")
    digest = subject_digest(service.keys, request.subject)
    runs = dict(sorted((await runs_about(service.reports, digest, {})).items()))

    async def operation(work: UnitOfWork, chain: Draft) -> dict[str, object]:
        step = chain.seal(SubjectExported(tuple(runs), chain.keep_text("reason", request.reason)))
        return {"export": step, "exported_at": to_time(chain.now_ms)}

    head = {"format": FORMAT, "subject": request.subject, **await service.act(who, operation)}
    return _document(service, head, digest, runs)


def _begin(members: dict[str, object], last: str) -> bytes:
    """An object left open in its last member, a list."""
    return Json.of({**members, last: []}).raw.removesuffix(b"]}")


async def _document(
    service: Service, head: dict[str, object], digest: str, runs: dict[str, Why]
) -> AsyncGenerator[bytes]:
    yield _begin(head, "runs")
    for position, (run, why) in enumerate(runs.items()):
        members = await _describe_run(service, run, why, digest)
        yield (b",\n" if position else b"\n") + _begin(members, "items")
        separator = b"\n"
        async for page in scan(service, run):
            yield separator + b",\n".join(await _describe_items(service, page))
            separator = b",\n"
        yield b"]}"
    yield b"]}\n"


async def _describe_run(service: Service, run: str, why: Why, digest: str) -> dict[str, object]:
    [(agent, started_at, others)] = await service.reports.fetch(_RUN, [digest, run])
    steps = [read_step(*row) for row in await service.reports.fetch(_ERASED, [run])]
    return {
        "id": run,
        "agent": agent,
        "started_at": to_time(from_datetime(started_at)),
        "why": why,
        "other_subjects": others,
        "erased": [
            {"ref": step.data.ref, "at": to_time(step.at_ms), "ground": step.data.ground}
            for step in steps
            if isinstance(step.data, ContentErased)
        ],
    }


async def _describe_items(service: Service, items: list[Item]) -> list[bytes]:
    rows = await service.reports.fetch(
        "SELECT seq, body FROM steps WHERE run_id = %s AND seq = ANY(%s)",
        [items[0].run, [item.seq for item in items]],
    )
    steps = {seq: read_body(body) for seq, body in rows}
    return [
        msgspec.json.encode(
            {"ref": item.ref, "kind": steps[item.seq].kind, "at": steps[item.seq].at}
            | ({"value": msgspec.Raw(item.raw)} if item.raw else {"damaged": True})
        )
        for item in items
    ]
