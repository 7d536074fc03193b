"""One run: how it stands, its trail, each step's sealed bytes, and whether the seals verify."""

from collections.abc import Iterable
from time import time
from typing import Any, NamedTuple

from litestar import Response
from msgspec.structs import astuple

from fuseone.api.responses import download
from fuseone.console.cards import for_cards
from fuseone.console.forms import Form
from fuseone.console.handlers import screen
from fuseone.console.offers import offers
from fuseone.console.screens.approvals import Origin
from fuseone.console.visit import Visit
from fuseone.gate.default_ceilings import AXES
from fuseone.gate.draft import Draft
from fuseone.gate.errors import NotFoundError
from fuseone.service.access.tokens import names_of
from fuseone.service.erasure.holds import holds_on
from fuseone.service.evidence.log import require_visible
from fuseone.service.evidence.verification import QUICKLY_VERIFIED_STEPS, verify_one_run
from fuseone.service.reports import trails
from fuseone.service.reports.listing import remarks_on
from fuseone.service.runs.approvals import describe_approvals
from fuseone.service.runs.reviewing import add_outside

STEPS_A_PAGE = 200
MOST_CARDS = 5
UNCHANGED_FOR_S = 15  # a hold, damage or a child's spend changes the page without adding a step


class Here(NamedTuple):
    run: str
    steps: range


@screen("/runs/{id:str}")
async def run_page(visit: Visit, id: str) -> Response[Any]:
    """`step` picks the page of the trail. A live page gives the last step that it has `seen`."""
    seen = _number(visit.query("seen"))
    expired = 0 < _number(visit.query("until")) < time()
    if seen and not expired and seen == await require_visible(visit.service, visit.who, id):
        return Response(None, status_code=204)
    return await show_run(id, "", visit)


async def show_run(
    id: str, sent: str, visit: Visit, status: int = 200, typed: Form | None = None, error: str = ""
) -> Response[str]:
    """`sent` names the form that was refused with `error`, if one was."""
    service = visit.service
    overview = await trails.read_overview(service, visit.who, id)
    run, state = overview.run, overview.run.state
    steps = _page_with(_number(visit.query("step")), state.seq)
    entries = await trails.read_entries(service, run, steps[0], len(steps))
    erasure = await trails.read_entries(service, run, state.erased, 1) if state.erased else []
    pending = [(id, step) for step in state.pending[:MOST_CARDS]]
    approvals = await describe_approvals(service, pending) if pending else []
    tools = (run.policy.tools[name] for name in run.agent.reach)
    await add_outside(service, visit.who, approvals)
    shared = await for_cards(visit, approvals, [run])
    shared |= await remarks_on(service, [overview.view, *overview.children])
    shared["names"] |= await _names(visit, entries, state.by_participant)
    return visit.page(
        "runs/run.html",
        status,
        run=overview.view,
        children=overview.children,
        agent=run.agent,
        head=state.seq,
        ended=state.ended,
        outdated=state.policy != service.ledger.latest.digest,
        fenced=any(tool.fences and tool.fences.path_arguments for tool in tools),
        checks_at_once=state.seq <= QUICKLY_VERIFIED_STEPS,
        here=Here(id, steps),
        entries=entries,
        erasure=erasure[0].step if erasure else None,
        approvals=approvals,
        doubts=await trails.calls_in_doubt(service, run),
        may=offers(visit.who, run),
        holds=await holds_on(service, visit.who, id),
        trusted_until_s=int(time()) + UNCHANGED_FOR_S,
        standing=standing(run),
        AXES=AXES,
        sent=sent,
        typed=typed or {},
        error=error,
        origin=Origin("run", "", "", ""),
        **shared,
    )


def standing(run: Draft) -> str:
    """Changes whenever resuming the run, or setting its ceilings, would mean something else."""
    return "-".join(
        map(str, (run.state.stop.step if run.state.stop else 0, *astuple(run.state.ceilings)))
    )


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 12 else 0


def _page_with(step: int, head: int) -> range:
    first = (min(max(step, 1), head) - 1) // STEPS_A_PAGE * STEPS_A_PAGE + 1
    return range(first, min(first + STEPS_A_PAGE, head + 1))


async def _names(
    visit: Visit, entries: list[trails.Entry], others: Iterable[str] = ()
) -> dict[str, str]:
    steps = (step for entry in entries for step in (entry.step, *entry.corrections) if step)
    return await names_of(visit.service, {*others, *(step.actor for step in steps)})


async def _entry(visit: Visit, id: str, seq: int) -> tuple[trails.Overview, trails.Entry]:
    overview = await trails.read_overview(visit.service, visit.who, id)
    head = overview.run.state.seq
    if not 0 < seq <= head:
        raise NotFoundError("step_not_found", f"Run {id} has {head} steps, and no step {seq}.")
    [entry] = await trails.read_entries(visit.service, overview.run, seq, 1)
    return overview, entry


@screen("/runs/{id:str}/steps/{seq:int}")
async def step_page(visit: Visit, id: str, seq: int) -> Response[str]:
    overview, entry = await _entry(visit, id, seq)
    return visit.page(
        "runs/step.html",
        run=overview.view,
        head=overview.run.state.seq,
        entry=entry,
        names=await _names(visit, [entry]),
        may=offers(visit.who, overview.run),
    )


@screen("/runs/{id:str}/steps/{seq:int}/bytes")
async def step_bytes(visit: Visit, id: str, seq: int) -> Response[Any]:
    _, entry = await _entry(visit, id, seq)
    return download(entry.body, f"step-{seq}.json", "application/json")


@screen("/runs/{id:str}/seals")
async def seals(visit: Visit, id: str) -> Response[str]:
    check = await verify_one_run(visit.service, visit.who, id)
    return visit.page("runs/seals.html", id=id, check=check)


HANDLERS = [run_page, step_page, step_bytes, seals]
