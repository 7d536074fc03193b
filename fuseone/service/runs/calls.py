"""Asking about calls and turns, and reporting what became of them."""

from functools import partial
from time import perf_counter

import structlog
from msgspec import Raw

from fuseone.gate import requests
from fuseone.gate.checks.identity import without_result
from fuseone.gate.commands import asking, reporting
from fuseone.gate.commands.asking import Ruling
from fuseone.gate.commands.memory import MEMORY_TOOLS
from fuseone.gate.decide import shares_of
from fuseone.gate.describe import describe_ruling
from fuseone.gate.draft import Draft, World, split_ref
from fuseone.gate.views import DecisionView, HeartbeatView, RunView
from fuseone.service.callers import Caller
from fuseone.service.core import Service, visible_run, world_of
from fuseone.service.runs.budgets import shared_budgets
from fuseone.service.runs.memory import answer_memory
from fuseone.service.runs.subjects import index_subjects, inherit_subjects
from fuseone.service.runs.telling import add_tells
from fuseone.service.visibility import run_view
from fuseone.store.append.lookups import claims_on
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import read_content

log = structlog.get_logger()


async def ask(
    service: Service, who: Caller, id: str, request: requests.AskCall | requests.AskTurn
) -> DecisionView:
    who.require("integrator")
    began = perf_counter()
    view = await service.ledger.change(id, who.id, partial(decide, who, id, request))
    service.meter.decided(view.verdict, perf_counter() - began)
    return view


async def decide(
    who: Caller, id: str, request: requests.AskCall | requests.AskTurn, work: UnitOfWork
) -> DecisionView:
    run = await visible_run(work, who, id)
    world = await world_for_deciding(work, who, run)
    await work.ledger.yield_to_batch()
    if isinstance(request, requests.AskTurn):
        return await describe_decision(work, who, run, asking.ask_turn(run, request, world))
    if request.tool in MEMORY_TOOLS:
        ruling = await answer_memory(work, run, request, world)
    elif request.key:
        ruling = await _ask_with_key(work, run, request, request.key, world)
    else:
        judged = await judge_call(work, run, request, world)
        await work.ledger.yield_to_batch()
        ruling = asking.seal_call(run, request, judged, world)
    index_subjects(work, run, request.subjects)
    return await describe_decision(work, who, run, ruling)


async def world_for_deciding(work: UnitOfWork, who: Caller, run: Draft) -> World:
    run.names = {who.id: who.name}
    world = await world_of(work, who, run)
    if world.latest.has_budgets:
        world.budgets = await shared_budgets(work, run, world)
    return world


async def judge_call(
    work: UnitOfWork, run: Draft, request: requests.AskCall, world: World
) -> asking.Judged | Ruling:
    prepared = asking.prepare_call(run, request, world)
    if isinstance(prepared, Ruling):
        return prepared
    if shares := shares_of(prepared.case):
        return prepared.judge(await work.counts(shares))
    await work.ledger.yield_to_batch()
    return prepared.judge(())


async def _ask_with_key(
    work: UnitOfWork, run: Draft, request: requests.AskCall, key: str, world: World
) -> Ruling:
    """Two runs that race for one key both claim its next generation, and only one can commit."""
    world.key = work.ledger.keys.digest("key", f"{run.state.agent}\0{key}")
    claims = await claims_on(work, world.key)
    await work.runs({claim.run for claim in claims})
    world.claims = tuple((claim.run, claim.call) for claim in claims)
    ruling = asking.seal_call(run, request, await judge_call(work, run, request, world), world)
    decided = ruling.decided
    if asking.claims_its_key(run, ruling):
        claim = {"key": world.key, "generation": claims[0].generation + 1 if claims else 1}
        work.more.append(("claims", {**claim, "run_id": run.state.id, "call_id": decided.id}))
    elif decided.earlier and run.steps and decided.code == "already_done":
        await inherit_subjects(work, run, decided.earlier.run)
    return ruling


async def describe_decision(
    work: UnitOfWork, who: Caller, run: Draft, ruling: Ruling
) -> DecisionView:
    decided = ruling.decided
    later = await work.ledger.policies.get(decided.tightened_by) if decided.tightened_by else None
    view = describe_ruling(ruling, run, later)
    if decided.tells:
        await add_tells(work, view, decided.tells)
    if decided.earlier and decided.earlier.result:
        await _hand_back(work, who, run, decided.earlier.result, view)
    return view


async def _hand_back(
    work: UnitOfWork, who: Caller, run: Draft, ref: str, view: DecisionView
) -> None:
    """Adds an earlier call's result, and records where it went so that erasure can follow."""
    giver = await work.run(split_ref(ref)[0])
    if not (giver and who.sees_run(giver.state)):
        view.result_withheld = True
        view.reason = without_result(view.reason)
    elif (result := await read_content(work, ref)) is None:
        view.result_erased = True
    else:
        view.result = Raw(result)
        if run.steps and giver is not run:
            handed = {"source": giver.state.id, "run_id": run.state.id, "why": "recipient"}
            work.more.append(("derived_runs", handed))


async def report_call(
    service: Service, who: Caller, id: str, call: str, request: requests.CallResult
) -> RunView:
    who.require("integrator")
    return await service.ledger.change(id, who.id, partial(record, who, id, call, request))


async def report_turn(
    service: Service, who: Caller, id: str, turn: str, request: requests.TurnResult
) -> RunView:
    who.require("integrator")

    async def operation(work: UnitOfWork) -> tuple[RunView, bool]:
        return await record(who, id, turn, request, work), is_newly_unpriced(work.drafts[id])

    view, unpriced = await service.ledger.change(id, who.id, operation)
    if unpriced:
        warn_of_unpriced(id)
    return view


async def record(
    who: Caller,
    id: str,
    question: str,
    result: requests.CallResult | requests.TurnResult,
    work: UnitOfWork,
) -> RunView:
    run = await visible_run(work, who, id, "integrator")
    world = await world_of(work, who, run)
    if isinstance(result, requests.TurnResult):
        reporting.report_turn(run, question, result, world)
    else:
        reporting.report_call(run, question, result, world)
        index_subjects(work, run, result.subjects)
    return run_view(who, run, world)


def is_newly_unpriced(run: Draft) -> bool:
    return "unpriced_model" in run.state.warnings and "unpriced_model" not in run.base.warnings


def warn_of_unpriced(run: str) -> None:
    log.warning("unpriced_model", run=run, hint="add the model under `rates.models` in the pack")


async def heartbeat(
    service: Service, who: Caller, id: str, question: str, *, what: reporting.What
) -> HeartbeatView:
    who.require("integrator")

    async def operation(work: UnitOfWork) -> HeartbeatView:
        run = await visible_run(work, who, id)
        return reporting.heartbeat(run, question, what, await world_of(work, who, run))

    return await service.ledger.change(id, who.id, operation)
