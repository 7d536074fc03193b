"""Finishes the model gateway's runs once they have been idle for a week, so that retention applies.

Nothing tells a gateway that a conversation is over. One that does go on gets a new run, which
inherits the finished one's taint and released writes.
"""

from datetime import UTC, datetime, timedelta
from functools import partial

from fuseone.gate.commands.ending import finish
from fuseone.gate.draft import World
from fuseone.service.core import Service
from fuseone.service.jobs import every
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries.conversations import idle_conversations
from fuseone.trail.acts import SERVICE
from fuseone.trail.seal import from_datetime

IDLE_FOR = timedelta(days=7)
BATCH = 200


async def run(service: Service) -> None:
    await every(600, lambda: finish_idle(service, datetime.now(UTC)))


async def finish_idle(service: Service, now: datetime) -> bool:
    ids = await idle_conversations(service.reports, now - IDLE_FOR, BATCH)
    for id in ids:
        await service.ledger.change(id, SERVICE, partial(_finish, id, now - IDLE_FOR))
    return len(ids) == BATCH


async def _finish(id: str, since: datetime, work: UnitOfWork) -> None:
    run = await work.run(id)
    if run and run.state.status == "running" and run.state.active_ms <= from_datetime(since):
        await work.family(run)
        finish(run, None, World(work.drafts, work.latest))
