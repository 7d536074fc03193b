"""Erasing the content of ended runs once the policy's `retention_days` have passed."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial

from fuseone.gate.draft import Draft, World
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure.destroying import RUNS_A_BATCH, destroy_runs, in_batch, load_runs
from fuseone.service.erasure.views import Backlog
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.acts import SERVICE
from fuseone.trail.kinds import ContentErased
from fuseone.trail.seal import from_datetime, to_time

PAUSE_S = 0.05  # between batches, which leaves the process to the Gate

# Each agent that has content, with its newest run's policy, at one index lookup an agent.
_AGENTS = """
    WITH RECURSIVE agents AS (
        (SELECT agent, policy FROM runs WHERE key IS NOT NULL
            ORDER BY agent DESC, started_at DESC LIMIT 1)
        UNION ALL
        SELECT next.* FROM agents, LATERAL (
            SELECT agent, policy FROM runs WHERE key IS NOT NULL AND agent < agents.agent
            ORDER BY agent DESC, started_at DESC LIMIT 1
        ) AS next
    )
    SELECT agent, policy FROM agents WHERE agent <> '$installation'
"""
_EXPIRED = """
    FROM runs WHERE key IS NOT NULL AND agent = %(agent)s
        AND started_at < %(before)s AND active_at < %(before)s
        AND status IN ('finished', 'failed', 'cancelled')
"""
_NEXT = f"""
    SELECT started_at, id {_EXPIRED} AND (started_at, id) > (%(started)s, %(id)s)
        AND id NOT IN (SELECT run_id FROM held_runs)
    ORDER BY started_at, id LIMIT %(most)s
"""
_BACKLOG = f"""
    SELECT count(*) FILTER (WHERE NOT held), count(*) FILTER (WHERE held),
        min(active_at) FILTER (WHERE NOT held)
    FROM (SELECT active_at, id IN (SELECT run_id FROM held_runs) AS held {_EXPIRED}) AS expired
"""


async def _periods(service: Service) -> dict[str, timedelta]:
    """Today's policy rules. An agent that it has dropped keeps the period that it last ran with."""
    await service.ledger.refresh()
    latest, periods = service.ledger.latest, {}
    for name, digest in await service.reports.fetch(_AGENTS):
        agent = latest.agents.get(name) or (await service.ledger.policies.get(digest)).agents[name]
        if days := agent.retention_days or latest.retention_days:
            periods[name] = timedelta(days=days)
    return periods


async def sweep(service: Service, now: datetime) -> int:
    """Goes once over all that is due. Returns how many runs it erased."""
    erased, periods = 0, await _periods(service)
    policy = service.ledger.latest
    for agent, period in periods.items():
        before, last = now - period, (datetime.min.replace(tzinfo=UTC), "")
        scope = {"agent": agent, "before": before, "most": RUNS_A_BATCH}
        while service.ledger.latest is policy and (
            rows := await service.reports.fetch(_NEXT, scope | {"started": last[0], "id": last[1]})
        ):
            runs, last = [id for _, id in rows], rows[-1]
            expire = partial(_expire, runs, from_datetime(before), policy.digest)
            erased += await in_batch(service, SERVICE, runs, expire)
            await asyncio.sleep(PAUSE_S)
    return erased


async def _expire(ids: list[str], before_ms: int, policy: str, work: UnitOfWork) -> int:
    """Judges each run again, now that it is locked."""
    held = await work.fetch("SELECT run_id FROM held_runs WHERE run_id = ANY(%s)", [ids])
    runs = await load_runs(work, [id for id in ids if (id,) not in held])
    due = [
        run
        for run in runs
        if not run.state.erased and run.state.active_ms < before_ms and await _is_over(work, run)
    ]
    if not due or work.latest.digest != policy:
        return 0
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
    for agent, period in periods.items():
        if who.sees(agent):
            scope = {"agent": agent, "before": now - period}
            [(due, held, oldest)] = await service.reports.fetch(_BACKLOG, scope)
            due_runs, held_runs = due_runs + due, held_runs + held
            due_since += [from_datetime(oldest + period)] if oldest else []
    query = "SELECT count(*) FROM erasures WHERE completed IS NULL"
    [(unfinished,)] = await service.reports.fetch(query)
    by_agent = any(agent.retention_days for agent in policy.agents.values())
    return Backlog(
        configured=bool(periods or by_agent or policy.retention_days),
        due_runs=due_runs,
        held_runs=held_runs,
        oldest_due_at=to_time(min(due_since)) if due_since else None,
        unfinished_erasures=unfinished,
    )
