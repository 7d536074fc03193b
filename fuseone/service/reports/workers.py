"""What each serving process says of itself, so that any of them can speak for all."""

from datetime import datetime

import msgspec

from fuseone.service.core import Service
from fuseone.service.process.meter import Meter
from fuseone.store.queries.health import put_worker, workers_seen

REPORT_EVERY_S = 2


class Report(msgspec.Struct):
    version: str
    started_at: datetime
    policy_error: str | None
    meter: Meter
    recent_s: float  # the span that `recent_latencies` covers: up to a minute
    recent_latencies: list[int]


class Worker(msgspec.Struct):
    id: str
    replica: str  # the host and port, which the workers of one `fuseone serve` share
    seen_at: datetime
    report: Report


async def store_report(service: Service, report: Report) -> None:
    fields = msgspec.to_builtins(report)
    await put_worker(service.database, service.worker, service.settings.replica, fields)


async def live_workers(service: Service) -> list[Worker]:
    return [
        Worker(row.id, row.replica, row.seen_at, msgspec.convert(row.report, Report, str_keys=True))
        for row in await workers_seen(service.reports, within_s=3 * REPORT_EVERY_S)
    ]
