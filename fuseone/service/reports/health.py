"""Is anything stuck, and if so on what?"""

from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

from fuseone.gate.describe import IDLE_AFTER_MS
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.reports.workers import live_workers
from fuseone.service.runs.halts import HaltView, halts_in_force
from fuseone.trail.seal import from_datetime

RECENT = timedelta(minutes=15)


class OpenRuns(Struct):
    """Each open run is counted once."""

    waiting_for_person: int = 0
    waiting_for_provider: int = 0
    waiting_for_tool: int = 0
    sleeping: int = 0
    working: int = 0
    idle: int = 0
    overdue: int = 0  # a call or turn passed its deadline, and the run has done nothing since


class ProviderFailures(Struct):
    """In the last 15 minutes."""

    provider: str
    failures: int
    codes: dict[str, int]
    runs: int
    scope: Literal["one_run", "many_runs"]


class Health(Struct):
    active_runs: int
    parked_runs: int
    pending_approvals: int
    runs: OpenRuns
    providers: list[ProviderFailures]
    halts: list[HaltView]
    policy: str
    policy_error: str | None
    replicas: int


_OPEN = """
    SELECT status = 'parked', CASE
        WHEN status = 'running' AND (
            id IN (SELECT run_id FROM facts WHERE due_ms <= %(now_ms)s AND key LIKE 'q%%')
            OR 'warning:outcome_unknown' = ANY(tags) AND EXISTS (
                SELECT FROM notable
                WHERE run_id = id AND kind = 'outcome_unknown' AND at > active_at
            )
        ) THEN 'overdue'
        WHEN waits_for = 'sleep' THEN 'sleeping'
        WHEN waits_for IS NOT NULL THEN 'waiting_for_' || waits_for
        WHEN active_at < %(idle_since)s THEN 'idle'
        ELSE 'working'
    END, count(*)
    FROM runs WHERE status IN ('running', 'waiting', 'parked')
        AND (cardinality(%(agents)s::text[]) = 0 OR agent = ANY(%(agents)s))
    GROUP BY 1, 2
"""
_PENDING = """
    SELECT count(*) FROM facts JOIN runs ON id = run_id
    WHERE due_ms IS NOT NULL AND facts.key LIKE 'a%%'
        AND (cardinality(%(agents)s::text[]) = 0 OR agent = ANY(%(agents)s))
"""
_FAILURES = """
    SELECT name, code, count(*), count(DISTINCT run_id) FROM notable
    WHERE kind = 'provider_failed' AND at > %s
    GROUP BY GROUPING SETS ((name), (name, code)) ORDER BY name, code NULLS FIRST
"""


async def get_health(service: Service, who: Caller) -> Health:
    now = datetime.now(UTC)
    scope = {"agents": list(who.agents)}
    times = {
        "now_ms": from_datetime(now),
        "idle_since": now - timedelta(milliseconds=IDLE_AFTER_MS),
    }
    counts: dict[str, int] = {}
    parked = 0
    for is_parked, standing, count in await service.reports.fetch(_OPEN, scope | times):
        counts[standing] = counts.get(standing, 0) + count
        parked += count * is_parked
    [(pending,)] = await service.reports.fetch(_PENDING, scope)
    workers = await live_workers(service)
    others = (each.report.policy_error for each in workers if each.id != service.worker)
    return Health(
        active_runs=sum(counts.values()),
        parked_runs=parked,
        pending_approvals=pending,
        runs=OpenRuns(**counts),
        providers=await _provider_failures(service, now - RECENT),
        halts=halts_in_force(service),
        policy=service.ledger.latest.digest,
        policy_error=service.policy_error or next(filter(None, others), None),
        replicas=len({each.replica for each in workers} | {service.settings.replica}),
    )


async def _provider_failures(service: Service, since: datetime) -> list[ProviderFailures]:
    found: list[ProviderFailures] = []
    for provider, code, failures, runs in await service.reports.fetch(_FAILURES, [since]):
        if code is None:
            found.append(
                ProviderFailures(
                    provider, failures, {}, runs, "many_runs" if runs > 1 else "one_run"
                )
            )
        else:
            found[-1].codes[code] = failures
    return found
