"""Verification, the log's keys and checkpoints, and the lists of what people did."""

from typing import Any

from litestar import Response

from fuseone.api.responses import download
from fuseone.console.forms import filled
from fuseone.console.handlers import action, screen
from fuseone.console.periods import PERIODS, days_of
from fuseone.console.visit import Visit
from fuseone.gate.errors import NotFoundError
from fuseone.service.evidence import log
from fuseone.service.evidence.auditing import verify_run
from fuseone.service.evidence.verification import last_verification, start_verification
from fuseone.service.policies.previews import preview_replay
from fuseone.service.process.subprocesses import SCANNING
from fuseone.service.reports.audit_events import list_acts
from fuseone.service.runs.content import open_listed
from fuseone.service.webhook import webhook_backlog
from fuseone.store.queries.damage import broken_runs
from fuseone.trail.kinds import ContentOpened
from fuseone.trail.parts import KINDS

MOST_BROKEN_SHOWN = 100
_ACTS = sorted(name for name, kind in KINDS.items() if kind.__module__.endswith("acts"))


@screen("/audit")
async def overview(visit: Visit) -> Response[str]:
    service, who = visit.service, visit.who
    return visit.page(
        "audit/overview.html",
        verification=await last_verification(service, who),
        log=await log.log_status(service, who),
        webhook=await webhook_backlog(service, who),
        broken=await broken_runs(service.reports, limit=MOST_BROKEN_SHOWN),
        periods=PERIODS,
    )


@action("/audit/verify")
async def verify_all(visit: Visit) -> Response[Any]:
    started = await start_verification(visit.service, visit.who)
    said = "The verification was started." if started else "A verification is already under way."
    return visit.done("/audit", said)


@screen("/audit/verify")
async def verify_one(visit: Visit) -> Response[str]:
    visit.who.require_everywhere("auditor")
    run = visit.query("run")
    check = await SCANNING.operate(visit.service, verify_run, visit.who, run)
    return visit.page("audit/run.html", run=run, check=check)


@action("/audit/replay", lane="reports")
async def reproduce(visit: Visit) -> Response[str]:
    days = days_of(visit.form.get("days", ""), default=7)
    preview = await preview_replay(visit.service, visit.who, None, days)
    return visit.page("audit/replay.html", 200, preview=preview)


@screen("/audit/checkpoints")
async def checkpoints(visit: Visit) -> Response[str]:
    visit.who.require_everywhere("auditor")
    wanted = filled(log.CheckpointRange, {"before": visit.query("before")})
    listed = await log.list_checkpoints(visit.service, visit.who, wanted)
    return visit.page("audit/checkpoints.html", listed=listed)


@screen("/audit/checkpoints/{size:int}")
async def checkpoint(visit: Visit, size: int) -> Response[Any]:
    visit.who.require_everywhere("auditor")
    wanted = filled(log.CheckpointRange, {}, before=size + 1, limit=1)
    for found in (await log.list_checkpoints(visit.service, visit.who, wanted)).checkpoints:
        if found.size == size:
            return download(
                found.note.encode(), f"checkpoint-{size}.txt", "text/plain; charset=utf-8"
            )
    raise NotFoundError("checkpoint_not_found", "No checkpoint of that size is kept.")


async def _openings(visit: Visit) -> Response[str]:
    run, before = visit.query("run"), visit.query("before")
    listed = await list_acts(visit.service, visit.who, ContentOpened.kind, before, run)
    values = None
    if visit.request.method == "POST":
        reasons = (
            step.data.reason for step in listed.steps if isinstance(step.data, ContentOpened)
        )
        values = await open_listed(visit.service, visit.who, [each.ref for each in reasons if each])
        visit.record(visit.path, "Your reading of the reasons is sealed.")
    return visit.page("audit/openings.html", listed=listed, run=run, before=before, values=values)


openings = screen("/audit/openings")(_openings)
reasons = action("/audit/openings")(_openings)


@screen("/audit/chain")
async def chain(visit: Visit) -> Response[str]:
    kind = visit.query("kind") if visit.query("kind") in _ACTS else ""
    listed = await list_acts(visit.service, visit.who, kind, visit.query("before"))
    kinds = [("", "Every kind"), *((name, name.replace("_", " ").capitalize()) for name in _ACTS)]
    return visit.page("audit/chain.html", listed=listed, kind=kind, kinds=kinds)


HANDLERS = [
    overview,
    verify_all,
    verify_one,
    reproduce,
    checkpoints,
    checkpoint,
    openings,
    reasons,
    chain,
]
