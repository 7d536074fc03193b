"""Erasing the content of ended runs once the policy's `retention_days` have passed."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial

from fuseone.gate.draft import Draft, World
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure.destroying import (
    RUNS_A_BATCH,
    destroy_runs,
    in_batch,
    load_runs,
    queue_note_copies,
)
from fuseone.service.erasure.progress import RETENTION, erase_all_unheld
from fuseone.service.erasure.scope import Scope, whole
from fuseone.service.erasure.views import Backlog
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries import erasure as erasures
from fuseone.trail.acts import SERVICE
from fuseone.trail.kinds import ContentErased
from fuseone.trail.seal import from_datetime, to_time

PAUSE_S = 0.05  # between batches, which leaves the process to the Gate


async def _periods(service: Service) -> dict[str, timedelta]:
    """Today's policy rules. An agent that it has dropped keeps the period that it last ran with."""
    await service.ledger.refresh()
    latest, periods = service.ledger.latest, {}
    for name, digest in (await erasures.newest_policies(service.reports)).items():
        agent = latest.agents.get(name) or (await service.ledger.policies.get(digest)).agents[name]
        if days := agent.retention_days or latest.retention_days:
            periods[name] = timedelta(days=days)
    return periods


async def sweep(service: Service, now: datetime) -> int:
    """Goes once over all that is due. Returns how many runs it erased."""
    erased, periods = 0, await _periods(service)
    policy = service.ledger.latest
    for agent, period in periods.items():
        before, last = now - period, None
        while service.ledger.latest is policy and (
            rows := await erasures.expired_after(service.reports, agent, before, last, RUNS_A_BATCH)
        ):
            runs, last = [row.id for row in rows], rows[-1]
            expire = partial(_expire, runs, from_datetime(before), policy.digest)
            erased += await in_batch(service, SERVICE, runs, expire)
            await asyncio.sleep(PAUSE_S)
    await erase_all_unheld(service, SERVICE, RETENTION)
    await erasures.forget_taken(service.reports, RETENTION)
    return erased


async def _expire(ids: list[str], before_ms: int, policy: str, work: UnitOfWork) -> int:
    """Judges each run again, now that it is locked."""
    targets = whole(dict.fromkeys(ids, "named"))
    held = await Scope(work).holds_over(targets)
    runs = await load_runs(work, [each.run for each in targets if each not in held])
    due = [
        run
        for run in runs
        if not run.state.erased and run.state.active_ms < before_ms and await _is_over(work, run)
    ]
    if not due or work.latest.digest != policy:
        return 0
    await queue_note_copies(work, RETENTION, whole({run.state.id: "named" for run in due}))
    await destroy_runs(work, due, ContentErased("retention"))
    return len(due)


async def _is_over(work: UnitOfWork, run: Draft) -> bool:
    """An open relative needs this run's key to learn which writes it has already released."""
    await work.family(run)
    family = [run, *World(work.drafts, work.latest).relatives(run)]
    return all(each.state.ended for each in family)


async def get_backlog(service: Service, who: Caller) -> Backlog:
    now, periods = datetime.now(UTC), await _periods(service)
    policy, due_runs, held_runs, due_since = service.ledger.latest, 0, 0, []
    covered = await Scope(service.reports).all_held() if periods else set()
    for agent, period in periods.items():
        if who.sees(agent):
            due, held, oldest = await erasures.count_expired(
                service.reports, agent, now - period, covered
            )
            due_runs, held_runs = due_runs + due, held_runs + held
            due_since += [from_datetime(oldest + period)] if oldest else []
    by_agent = any(agent.retention_days for agent in policy.agents.values())
    return Backlog(
        configured=bool(periods or by_agent or policy.retention_days),
        due_runs=due_runs,
        held_runs=held_runs,
        oldest_due_at=to_time(min(due_since)) if due_since else None,
        unfinished_erasures=0 if who.agents else await erasures.count_unfinished(service.reports),
    )
