"""Starting, steering and ending runs."""

import secrets
from collections.abc import Callable
from difflib import get_close_matches
from time import time

from msgspec import Raw

from fuseone.gate import requests
from fuseone.gate.commands import ending, reporting, stages, starting, steering
from fuseone.gate.commands.children import refuse_child
from fuseone.gate.describe import describe_step
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import ConflictError, ForbiddenError, InvalidError, ProblemError
from fuseone.gate.views import RunView, StepView
from fuseone.policy.model import Policy
from fuseone.service.access.authentication import confirm
from fuseone.service.callers import Caller, Role
from fuseone.service.core import Service, visible_run, world_of
from fuseone.service.runs.budgets import shared_budgets
from fuseone.service.runs.memory import begin_with_lookup, opening_result
from fuseone.service.runs.subjects import index_subjects, inherit_subjects
from fuseone.service.visibility import run_view
from fuseone.store.append.unit_of_work import UnitOfWork

INTEGRATOR_RESUMES = ("provider_failed", "no_action")


async def apply(
    service: Service,
    who: Caller,
    roles: tuple[Role, ...],
    id: str,
    command: Callable[[Draft, World], None],
    subjects: tuple[str, ...] = (),
) -> RunView:
    """Applies a command to a run, and answers with the run as it then stands."""
    who.require(*roles)

    async def operation(work: UnitOfWork) -> RunView:
        run = await visible_run(work, who, id, *roles)
        world = await world_of(work, who, run)
        command(run, world)
        index_subjects(work, run, subjects)
        return run_view(who, run, world)

    return await service.ledger.change(id, who.id, operation)


def new_run_id() -> str:
    """Sorts by time, which keeps new runs' rows together in the indexes."""
    return f"{int(time()):08x}{secrets.token_hex(6)}"


def require_agent(policy: Policy, who: Caller, name: str) -> None:
    valid = sorted(agent for agent in policy.agents if who.sees(agent))
    if not who.sees(name):
        mine = ", ".join(sorted(who.agents))
        raise ForbiddenError("agent_forbidden", f"This token is for the agents {mine}.")
    if name not in valid:
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, valid, n=1))
        detail = f"The policy has no agent {name}.{hint} Its agents: {', '.join(valid) or 'none'}."
        raise InvalidError("unknown_agent", detail, valid=valid)


async def start_run(
    service: Service, who: Caller, request: requests.StartRun
) -> tuple[RunView, bool]:
    """Also says whether the run is new: the same id with the same body is a retry."""
    who.require("integrator")
    id = request.id or new_run_id()

    async def operation(work: UnitOfWork) -> tuple[RunView, bool] | ProblemError:
        await confirm(work, who)
        if request.id and (existing := await work.run(id)):
            if not (who.sees_run(existing.state) and starting.is_retry(existing, request)):
                raise ConflictError("run_exists", f"Another run already has the id {id}.")
            view = run_view(who, existing, await world_of(work, who, existing))
            if recalled := await opening_result(work, existing):
                view.memory = Raw(recalled)
            return view, False
        if request.agent not in work.latest.agents:
            await work.check_epoch()
        require_agent(work.latest, who, request.agent)
        if request.parent:
            parent = await visible_run(work, who, request.parent)
            if refusal := refuse_child(parent, request.agent, await world_of(work, who, parent)):
                return refusal  # raised once its step is committed
        run = work.create(id)
        world = await world_of(work, who, run)
        starting.start(run, request, world)
        index_subjects(work, run, request.subjects)
        if request.parent:
            await inherit_subjects(work, run, request.parent)
        found = await begin_with_lookup(work, run, request, world)
        view = run_view(who, run, world)
        if found:
            view.memory = Raw(found.raw)
        return view, True

    started = await service.ledger.change(request.parent or id, who.id, operation)
    if isinstance(started, ProblemError):
        raise started
    return started


async def start_successor(
    service: Service, who: Caller, id: str, request: requests.Succeed
) -> RunView:
    who.require("integrator", "approver")
    new_id = request.id or new_run_id()

    async def operation(work: UnitOfWork) -> RunView:
        old = await visible_run(work, who, id, "integrator", "approver")
        world = await world_of(work, who, old)
        if old.state.successor == new_id:
            return run_view(who, world.runs[new_id], world)
        if request.id and await work.run(new_id):
            raise ConflictError("run_exists", f"Another run already has the id {new_id}.")
        require_agent(work.latest, who, old.state.agent)
        if request.ceilings or (old.state.stop and old.state.stop.code == "spend_refused"):
            require_approver(who, old)
            steering.judge_own_run(old, "raise its ceilings")
        new = work.create(new_id)
        starting.succeed(old, new, request, world, who.on(old.state.agent).has("integrator"))
        await inherit_subjects(work, new, id)
        return run_view(who, new, world)

    return await service.ledger.change(id, who.id, operation)


async def add_message(service: Service, who: Caller, id: str, request: requests.Message) -> RunView:
    def command(run: Draft, world: World) -> None:
        steering.add_message(run, request, world)

    return await apply(service, who, ("integrator",), id, command, request.subjects)


async def finish_run(service: Service, who: Caller, id: str, request: requests.Finish) -> RunView:
    def command(run: Draft, world: World) -> None:
        ending.finish(run, request.answer, world)

    return await apply(service, who, ("integrator",), id, command)


async def fail_run(service: Service, who: Caller, id: str, request: requests.Stop) -> RunView:
    def command(run: Draft, world: World) -> None:
        ending.fail(run, "agent_failed", world, reason=request.reason)

    return await apply(service, who, ("integrator",), id, command)


async def cancel_run(service: Service, who: Caller, id: str, request: requests.Stop) -> RunView:
    def command(run: Draft, world: World) -> None:
        ending.cancel(run, "cancelled", world, request.reason)

    return await apply(service, who, ("integrator", "approver"), id, command)


def require_approver(who: Caller, run: Draft) -> None:
    """Under `self_approval`, whoever started a run stands in for an approver."""
    if not (run.agent.self_approval and who.id in run.state.starters):
        who.on(run.state.agent).require("approver")


async def resume_run(service: Service, who: Caller, id: str, request: requests.Resume) -> RunView:
    who.require("integrator", "approver")

    async def operation(work: UnitOfWork) -> RunView:
        run = await visible_run(work, who, id, "integrator", "approver")
        world, stop = await world_of(work, who, run), run.state.stop
        if request.ceilings or (stop and stop.code not in INTEGRATOR_RESUMES):
            require_approver(who, run)
        if stop and stop.ceiling and stop.ceiling.budget:
            world.budgets = await shared_budgets(work, run, world)
        steering.resume(run, request, world)
        return run_view(who, run, world)

    return await service.ledger.change(id, who.id, operation)


async def retry_run(service: Service, who: Caller, id: str, request: requests.Resume) -> RunView:
    def command(run: Draft, world: World) -> None:
        require_approver(who, run)
        steering.resume(run, request, world, new_attempt=True)

    return await apply(service, who, ("integrator", "approver"), id, command)


async def grant_root(
    service: Service, who: Caller, id: str, request: requests.GrantRoot
) -> RunView:
    def command(run: Draft, world: World) -> None:
        require_approver(who, run)
        steering.grant_root(run, request.path)

    return await apply(service, who, ("integrator", "approver"), id, command)


async def record_outcome(
    service: Service, who: Caller, id: str, call: str, request: requests.RecordOutcome
) -> RunView:
    def command(run: Draft, world: World) -> None:
        require_approver(who, run)
        reporting.record_outcome(run, call, request)

    return await apply(service, who, ("integrator", "approver"), id, command)


async def sleep_run(service: Service, who: Caller, id: str, request: requests.Sleep) -> RunView:
    def command(run: Draft, world: World) -> None:
        steering.sleep(run, request, world)

    return await apply(service, who, ("integrator",), id, command)


async def end_stage(
    service: Service, who: Caller, id: str, stage: str, request: requests.EndStage
) -> RunView:
    def command(run: Draft, world: World) -> None:
        stages.end_stage(run, stage, request, world)

    return await apply(service, who, ("integrator",), id, command)


async def declare_grants(
    service: Service, who: Caller, id: str, request: requests.DeclareGrants
) -> RunView:
    def command(run: Draft, world: World) -> None:
        steering.add_grants(run, request.grants, world)

    return await apply(service, who, ("integrator",), id, command)


async def correct_step(
    service: Service, who: Caller, id: str, request: requests.Correct
) -> StepView:
    who.require("integrator", "approver", "auditor")

    async def operation(work: UnitOfWork) -> StepView:
        run = await visible_run(work, who, id)
        steering.correct(run, request)
        return describe_step(run.steps[-1].body, run.steps[-1].seal)

    return await service.ledger.change(id, who.id, operation)
