"""A gateway's request for a turn: find its run, record what is new, and ask."""

from dataclasses import replace
from functools import partial
from time import perf_counter

from msgspec import UNSET
from msgspec.structs import replace as changed

from fuseone.gate.commands import asking
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import InvalidError
from fuseone.gate.requests import AskCall, AskTurn, TurnEstimate
from fuseone.service.callers import Caller
from fuseone.service.conversations.joining import Joined, join_run
from fuseone.service.conversations.messages import NextTurn, NextTurnView
from fuseone.service.core import Service, visible_run
from fuseone.service.runs.calls import describe_decision, judge_call, world_for_deciding
from fuseone.service.runs.together import Change, commit_together, takes_shares
from fuseone.store.append.histories import add_places
from fuseone.store.append.unit_of_work import UnitOfWork

PROVIDER_TOOL_PREFIX = "provider/"
USUAL_OUTPUT_TOKENS = 1024  # held for a turn whose output nothing limits


async def next_turn(service: Service, who: Caller, request: NextTurn) -> NextTurnView:
    who.require("integrator")
    if request.history is None and request.run is None:
        raise InvalidError("invalid_request", "Give `history`, `run` or both.")
    if len(request.contents) > len(request.history or ()):
        raise InvalidError("invalid_request", "`contents` has more items than `history`.")
    began = perf_counter()
    changes = [Change(partial(_ask_turn, who, request), takes_shares)]
    if request.history is not None:
        changes.insert(0, Change(partial(join_run, who, request)))
    view = NextTurnView(run=request.run, console=service.settings.public_url)
    line = request.run or request.session or request.id
    view = (await commit_together(service, who, line, changes, Joined(view))).view
    if view.decision:
        service.meter.decided(view.decision.verdict, perf_counter() - began)
    return view


async def _ask_turn(who: Caller, request: NextTurn, work: UnitOfWork, progress: Joined) -> Joined:
    view = progress.view
    if view.run is None or view.stored is not UNSET:
        return progress
    run = await visible_run(work, who, view.run)
    world = await world_for_deciding(work, who, run)
    turn = AskTurn(provider=request.provider, model=request.model, id=request.id)
    turn.estimate, turn.prompt = _estimate(request, run), request.prompt
    ruling = await _forbidden_tool(work, run, request, world) or asking.ask_turn(run, turn, world)
    if progress.rows and run.digests:
        await add_places(
            work, [changed(row, step=row.step or ruling.step) for row in progress.rows]
        )
    decision = await describe_decision(work, who, run, ruling)
    return replace(progress, view=changed(view, position=ruling.step, decision=decision))


def _estimate(request: NextTurn, run: Draft) -> TurnEstimate | None:
    """A turn that fails midway costs its hold, so the hold must never be nothing."""
    estimate, agent = request.estimate, run.agent
    if estimate is None or estimate.output_tokens or agent.max_output_tokens:
        return estimate
    return None if agent.allowance_micros else changed(estimate, output_tokens=USUAL_OUTPUT_TOKENS)


async def _forbidden_tool(
    work: UnitOfWork, run: Draft, request: NextTurn, world: World
) -> asking.Ruling | None:
    """The provider runs its own tools unasked, so one that the policy declares is decided when it
    is offered. Only a refusal is sealed, since nothing says yet that the tool will run."""
    for number, name in enumerate(request.provider_tools):
        tool = PROVIDER_TOOL_PREFIX + name
        if run.policy.tools.get(tool):
            call = AskCall(tool=tool, id=f"{request.id[:120]}.{number}")
            judged = await judge_call(work, run, call, world)
            if isinstance(judged, asking.Ruling) or judged.decision.finding.verdict != "allow":
                return asking.seal_call(run, call, judged, world)
    return None
