"""Acts on whatever has come due: calls and turns with no result, approvals, sleeping runs."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import groupby
from time import monotonic, time

from fuseone.gate.commands.approving import expire
from fuseone.gate.errors import UnavailableError
from fuseone.gate.state import FACT_KINDS
from fuseone.service.core import Service
from fuseone.service.jobs import every
from fuseone.service.process.logs import log_crash
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries.facts import due_facts
from fuseone.trail.acts import SERVICE

BATCH = 200
SET_ASIDE_S = 60
SLOW_S = 1


async def run(service: Service) -> None:
    await every(0.25, partial(expire_due, service, {}))


async def expire_due(service: Service, set_aside: dict[str, float]) -> bool:
    """A run is set aside while it is worked on, or if it is damaged, to hold up no other."""
    for id in [id for id, until in set_aside.items() if until < monotonic()]:
        del set_aside[id]
    rows = await due_facts(service.database, int(time() * 1000), set_aside, BATCH)

    async def attempt(id: str, keys: list[str]) -> None:
        set_aside[id] = monotonic() + SET_ASIDE_S
        try:
            with suppress(UnavailableError):  # tried again at the next look
                await expire_run(service, id, keys)
            set_aside.pop(id, None)
        except Exception as error:
            log_crash("deadline_failed", error, run=id)

    by_run = groupby(sorted(rows), key=lambda row: row.run)
    if tasks := [asyncio.create_task(attempt(id, [row.key for row in due])) for id, due in by_run]:
        await asyncio.wait(tasks, timeout=SLOW_S)
    return len(rows) == BATCH


async def expire_run(service: Service, id: str, keys: list[str]) -> None:
    facts = [(FACT_KINDS[key[0]], key[1:]) for key in keys]

    async def operation(work: UnitOfWork) -> None:
        if run := await work.run(id):
            for kind, name in facts:
                run.facts.get(kind, name)  # so that those not at hand are loaded together
            for kind, name in facts:
                expire(run, kind, name)

    await service.ledger.change(id, SERVICE, operation)
