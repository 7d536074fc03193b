"""Is anything stuck, and if so on what?"""

from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.reports.workers import live_workers
from fuseone.service.runs.halts import HaltView, halts_in_force
from fuseone.service.visibility import visible_policy_error
from fuseone.store.queries.facts import count_pending
from fuseone.store.queries.health import count_failures, count_open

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


async def get_health(service: Service, who: Caller) -> Health:
    now = datetime.now(UTC)
    counts: dict[str, int] = {}
    parked = 0
    for is_parked, standing, count in await count_open(service.reports, who, now):
        counts[standing] = counts.get(standing, 0) + count
        parked += count * is_parked
    workers = await live_workers(service)
    others = (each.report.policy_error for each in workers if each.id != service.worker)
    return Health(
        active_runs=sum(counts.values()),
        parked_runs=parked,
        pending_approvals=await count_pending(service.reports, who),
        runs=OpenRuns(**counts),
        providers=await _provider_failures(service, who, now - RECENT),
        halts=halts_in_force(service, who),
        policy=service.ledger.latest.digest,
        policy_error=visible_policy_error(
            who, service.policy_error or next(filter(None, others), None)
        ),
        replicas=len({each.replica for each in workers} | {service.settings.replica}),
    )


async def _provider_failures(
    service: Service, who: Caller, since: datetime
) -> list[ProviderFailures]:
    found: list[ProviderFailures] = []
    for provider, code, failures, runs, *_ in await count_failures(service.reports, who, since):
        if code is None:
            found.append(
                ProviderFailures(
                    provider, failures, {}, runs, "many_runs" if runs > 1 else "one_run"
                )
            )
        else:
            found[-1].codes[code] = failures
    return found
