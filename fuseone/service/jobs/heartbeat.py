"""Says every few seconds that this process is serving, and how it fares."""

from collections import deque
from datetime import UTC, datetime
from importlib.metadata import version
from time import monotonic

from fuseone.service.core import Service
from fuseone.service.jobs import every
from fuseone.service.reports.workers import REPORT_EVERY_S, Report, store_report
from fuseone.store.queries.health import forget_workers


async def run(service: Service) -> None:
    release, started_at, meter = version("fuseone"), datetime.now(UTC), service.meter
    history: deque[tuple[float, list[int]]] = deque(maxlen=60 // REPORT_EVERY_S)

    async def report() -> None:
        if not history:
            await forget_workers(service.database, silent_s=3600)
        history.append((monotonic(), list(meter.latencies)))
        then, before = history[0]
        recent = [now - old for now, old in zip(meter.latencies, before, strict=True)]
        span_s = monotonic() - then
        await store_report(
            service, Report(release, started_at, service.policy_error, meter, span_s, recent)
        )

    await every(REPORT_EVERY_S, report)
