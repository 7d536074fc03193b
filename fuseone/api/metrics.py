"""Prometheus metrics. No label takes a caller's text, so the series are few and fixed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from msgspec.structs import asdict
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.log import log_status
from fuseone.service.process.meter import LATENCY_BOUNDS_S, Meter
from fuseone.service.reports.health import Health, get_health
from fuseone.service.reports.workers import live_workers

CONTENT_TYPE = CONTENT_TYPE_LATEST


class _Figures:
    def __init__(self, meters: list[Meter], health: Health, unlogged: int) -> None:
        self._meters, self._health, self._unlogged = meters, health, unlogged

    def collect(self) -> Iterator[Metric]:
        if self._meters:
            yield from self._counters(self._meters)
        yield from self._gauges(self._health)

    def _counters(self, meters: list[Meter]) -> Iterator[Metric]:
        verdicts = sum((Counter(meter.verdicts) for meter in meters), Counter[str]())
        statuses = sum((Counter(meter.statuses) for meter in meters), Counter[int]())
        yield _filled(
            CounterMetricFamily("fuseone_decisions", "Decisions.", labels=["verdict"]), verdicts
        )
        yield _filled(
            CounterMetricFamily("fuseone_responses", "API answers.", labels=["status"]), statuses
        )
        counts = accumulate(map(sum, zip(*(meter.latencies for meter in meters), strict=True)))
        buckets = list(zip((*map(str, LATENCY_BOUNDS_S), "+Inf"), counts, strict=True))
        took_s = sum(meter.latency_sum_s for meter in meters)
        yield HistogramMetricFamily(
            "fuseone_decision_seconds", "Time to decide and commit.", buckets, took_s
        )

    def _gauges(self, health: Health) -> Iterator[Metric]:
        runs = GaugeMetricFamily("fuseone_open_runs", "Open runs.", labels=["standing"])
        yield _filled(runs, asdict(health.runs))
        yield GaugeMetricFamily("fuseone_pending_approvals", "Approvals.", health.pending_approvals)
        yield GaugeMetricFamily("fuseone_halts", "Halts in force.", len(health.halts))
        yield GaugeMetricFamily(
            "fuseone_unlogged_commits", "Not yet under a checkpoint.", self._unlogged
        )
        broken = int(health.policy_error is not None)
        yield GaugeMetricFamily(
            "fuseone_policy_broken", "1 while an edit cannot be loaded.", broken
        )


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[Any, int]) -> Metric:
    for label, value in values.items():
        family.add_metric([str(label)], value)
    return family


async def render_metrics(service: Service, who: Caller) -> bytes:
    """Sums this replica's workers. With several, all come from their reports, so none goes back."""
    replica = [
        each for each in await live_workers(service) if each.replica == service.settings.replica
    ]
    meters = [each.report.meter for each in replica] if len(replica) > 1 else [service.meter]
    health, log = await get_health(service, who), await log_status(service, who)
    # A process counts every agent's decisions together.
    return generate_latest(_Figures([] if who.agents else meters, health, log.commits_waiting))
