"""Exporting what is stored about a data subject, for an access request."""

from collections import Counter
from collections.abc import AsyncGenerator, Iterable

import msgspec

from fuseone.gate.draft import Draft
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure.scanning import scan
from fuseone.service.erasure.scope import Scope, require_runs
from fuseone.service.erasure.views import AccessRequest, Why
from fuseone.service.evidence.damage import sound_steps
from fuseone.service.runs.subjects import subject_digest
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries.content import Item
from fuseone.store.queries.runs import read_states
from fuseone.store.queries.steps import notable_steps
from fuseone.store.queries.subjects import count_other_subjects
from fuseone.trail.acts import SubjectExported
from fuseone.trail.kinds import ContentErased, ContentOpened
from fuseone.trail.seal import to_time
from fuseone.trail.values import Json

FORMAT = 1


async def subject_runs(
    service: Service, who: Caller, subject: str, also_runs: Iterable[str] = ()
) -> dict[str, Why]:
    """The runs that an access request would export."""
    who.require_everywhere("auditor")
    return await Scope(service.reports).about(subject_digest(service.keys, subject), also_runs)


async def other_subjects(
    service: Service, who: Caller, subject: str, runs: Iterable[str]
) -> Counter[str]:
    """How many others each run is tagged with."""
    who.require_everywhere("auditor")
    return await count_other_subjects(service.reports, runs, subject_digest(service.keys, subject))


async def export_subject(
    service: Service, who: Caller, request: AccessRequest
) -> AsyncGenerator[bytes]:
    """Seals the export, and returns the chunks of one JSON document."""
    who.require_everywhere("auditor")
    digest = subject_digest(service.keys, request.subject)
    await require_runs(service.reports, request.also_runs)
    runs = await subject_runs(service, who, request.subject, request.also_runs)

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
            if items := await _describe_items(service, page):
                yield separator + b",\n".join(items)
                separator = b",\n"
        yield b"]}"
    yield b"]}\n"


async def _describe_run(service: Service, run: str, why: Why, digest: str) -> dict[str, object]:
    state = (await read_states(service.reports, [run]))[run]
    erasures = await notable_steps(service.reports, run, ContentErased)
    steps = await sound_steps(service, [each[:2] for each in erasures])
    return {
        "id": run,
        "agent": state.agent,
        "started_at": to_time(state.started_ms),
        "why": why,
        "other_subjects": (await count_other_subjects(service.reports, [run], digest))[run],
        "erased": [
            {"ref": step.data.ref, "at": to_time(step.at_ms), "ground": step.data.ground}
            for step in steps.values()
            if isinstance(step.data, ContentErased)
        ],
    }


async def _describe_items(service: Service, items: list[Item]) -> list[bytes]:
    """Leaves out why staff opened the run, which is the auditor's record and not the subject's."""
    steps = await sound_steps(service, [item[:2] for item in items])
    described = []
    for item in items:
        step = steps.get(item[:2])
        about = {"kind": step.data.kind, "at": to_time(step.at_ms)} if step else {}
        value = {"value": msgspec.Raw(item.raw)} if step and item.raw else {"damaged": True}
        if about.get("kind") != ContentOpened.kind:
            described.append(msgspec.json.encode({"ref": item.ref, **about, **value}))
    return described
