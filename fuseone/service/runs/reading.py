"""Reading one run, its steps, and what its agent may do."""

from time import monotonic
from typing import Annotated

from msgspec import Meta, Struct

from fuseone.gate.describe import describe_agent, describe_step
from fuseone.gate.errors import NotFoundError
from fuseone.gate.requests import Id, Request
from fuseone.gate.views import AgentView, RunView, StepView
from fuseone.service.callers import READERS, Caller
from fuseone.service.core import Service, is_run_id, no_such_run, visible_run, world_of
from fuseone.service.evidence.damage import describe_damage, read_checked
from fuseone.service.visibility import run_view
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.pacing import in_slices
from fuseone.store.queries.runs import length_of
from fuseone.trail.acts import INSTALLATION

MAX_WAIT_S = 60
LAST_STEP = 2**31 - 1


class Wait(Request):
    wait: Annotated[
        float, Meta(ge=0, description="Seconds to wait. More than 60 counts as 60.")
    ] = 0

    @property
    def seconds(self) -> float:
        return min(self.wait, MAX_WAIT_S)


class StepRange(Request):
    after: Annotated[int, Meta(ge=0, le=LAST_STEP)] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000


class StepPage(Struct):
    steps: list[StepView]
    next: int | None  # give it as `after` for the next page


class AgentQuery(Request):
    run: Id | None = None  # answer by this run's policy, not today's


async def get_run(service: Service, who: Caller, id: str, query: Wait) -> RunView:
    """With `wait`, answers as soon as the run is neither waiting nor parked."""
    who.require(*READERS)

    async def operation(work: UnitOfWork) -> tuple[RunView, int]:
        run = await visible_run(work, who, id)
        return run_view(who, run, await world_of(work, who, run)), run.state.seq

    give_up_at = monotonic() + query.seconds
    while True:
        view, seq = await service.ledger.read(operation)
        left_s = give_up_at - monotonic()
        if view.status not in ("waiting", "parked") or left_s <= 0 or service.watcher.draining:
            return view
        await service.watcher.until_moved(id, seq, left_s)


async def list_steps(service: Service, who: Caller, id: str, query: StepRange) -> StepPage:
    who.require(*READERS)
    if not (is_run_id(id) and await length_of(service.reports, who, id)):
        raise no_such_run()
    return await _page(service, id, query)


async def list_installation_steps(service: Service, who: Caller, query: StepRange) -> StepPage:
    who.require_everywhere("auditor")
    return await _page(service, INSTALLATION, query)


async def _page(service: Service, id: str, query: StepRange) -> StepPage:
    first, last = (min(query.after + n, LAST_STEP) for n in (1, query.limit + 1))
    rows = await read_checked(service, [(id, first, last)])
    steps = await in_slices(
        describe_damage(id, seq, damage) if damage else describe_step(body, seal)
        for _, seq, body, seal, damage in rows[: query.limit]
    )
    return StepPage(steps, steps[-1].seq if len(rows) > query.limit else None)


async def get_agent(service: Service, who: Caller, name: str, query: AgentQuery) -> AgentView:
    async def operation(work: UnitOfWork) -> AgentView:
        policy = (await visible_run(work, who, query.run)).policy if query.run else work.latest
        valid = sorted(agent for agent in policy.agents if who.sees(agent))
        if name not in valid:
            detail = (
                f"There is no such agent. Those that you may see: {', '.join(valid) or 'none'}."
            )
            raise NotFoundError("unknown_agent", detail, valid=valid)
        return describe_agent(policy.agents[name], policy)

    return await service.ledger.read(operation)
