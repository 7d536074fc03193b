"""An admin's halt of a tool, an agent or everything. It binds running runs at once."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from fuseone.gate.draft import Draft
from fuseone.gate.errors import InvalidError, NotFoundError
from fuseone.gate.requests import Name, Request, Text
from fuseone.policy.model import Policy
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.visibility import visible_halts
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries.runs import policies_of_open_runs
from fuseone.trail import acts

Scope = Literal["tool", "agent", "everything"]


class NewHalt(Request):
    scope: Scope
    name: Name | None = None
    reason: Text | None = None


class HaltView(Struct):
    id: str  # the step of the installation's chain that set it
    scope: Scope
    name: str | None


class HaltList(Struct):
    halts: list[HaltView]


def halts_in_force(service: Service, who: Caller) -> list[HaltView]:
    halts = visible_halts(who, service.ledger.installation.halts, service.ledger.latest)
    return [HaltView(str(step), halt.scope, halt.name) for step, halt in halts.items()]


async def list_halts(service: Service, who: Caller) -> HaltList:
    return HaltList(halts_in_force(service, who))


async def set_halt(service: Service, who: Caller, request: NewHalt) -> HaltView:
    who.require_everywhere("admin")
    scope, name = request.scope, request.name
    if (scope == "everything") != (name is None):
        raise InvalidError("invalid_halt", "Give `name` for a tool or an agent, and not otherwise.")
    if name:
        await _require_known(service, scope, name)

    async def operation(work: UnitOfWork, chain: Draft) -> HaltView:
        for step, halt in chain.state.halts.items():
            if (halt.scope, halt.name) == (scope, name):
                return HaltView(str(step), scope, name)
        step = chain.seal(acts.HaltSet(scope, name, chain.keep_text("reason", request.reason)))
        return HaltView(str(step), scope, name)

    return await service.act(who, operation)


async def policies_in_use(service: Service) -> AsyncIterator[Policy]:
    """Today's, then those of open runs. One whose stored text is damaged decides nothing."""
    await service.ledger.refresh()
    yield service.ledger.latest
    for digest in await policies_of_open_runs(service.database):
        with suppress(KeyError):
            yield await service.ledger.policies.get(digest)


async def _require_known(service: Service, scope: Scope, name: str) -> None:
    """A misspelt halt would stop nothing."""
    known: set[str] = set()
    async for policy in policies_in_use(service):
        declared = policy.tools if scope == "tool" else policy.agents
        if name in declared:
            return
        known.update(declared)
    detail = f"No policy in use has the {scope} {name}. They have: {', '.join(sorted(known))}."
    raise InvalidError(f"unknown_{scope}", detail, valid=sorted(known))


async def lift_halt(service: Service, who: Caller, id: str) -> HaltList:
    who.require_everywhere("admin")

    async def operation(work: UnitOfWork, chain: Draft) -> None:
        if id not in map(str, chain.state.halts):
            raise NotFoundError("halt_not_found", "No halt with that id is in force.")
        chain.seal(acts.HaltLifted(int(id)))

    await service.act(who, operation)
    return HaltList(halts_in_force(service, who))
