"""Is anything stuck, slow or halted?"""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from litestar import Response

from fuseone.console import charts
from fuseone.console.formats import number
from fuseone.console.forms import Form, filled, submit
from fuseone.console.handlers import action, screen
from fuseone.console.visit import Visit
from fuseone.gate.errors import ConflictError, InvalidError
from fuseone.policy.globs import is_glob
from fuseone.service.access.tokens import names_of
from fuseone.service.erasure.retention import get_backlog
from fuseone.service.evidence.log import LogStatus, log_status
from fuseone.service.process.meter import latency_within
from fuseone.service.reports import failures
from fuseone.service.reports.health import get_health
from fuseone.service.reports.workers import Worker, live_workers
from fuseone.service.runs import halts

LAGGING_AFTER = timedelta(minutes=1)


class Throughput(NamedTuple):
    """Of all replicas together, over the last minute."""

    decisions: int
    per_s: float
    median_s: float | None
    slowest_s: float | None  # the bound within which 99 in 100 came


def _throughput(workers: list[Worker]) -> Throughput:
    reports = [worker.report for worker in workers]
    counts = [sum(each) for each in zip(*(r.recent_latencies for r in reports), strict=True)]
    per_s = sum(sum(r.recent_latencies) / r.recent_s for r in reports if r.recent_s)
    return Throughput(sum(counts), per_s, latency_within(counts, 0.5), latency_within(counts, 0.99))


@screen("/runtime", lane="urgent")
async def runtime_page(visit: Visit) -> Response[str]:
    return await _show(visit)


async def _show(
    visit: Visit, status: int = 200, typed: Form | None = None, error: str = ""
) -> Response[str]:
    service, who = visit.service, visit.who
    history = await failures.failure_history(service, who)
    series = {f"{each.provider} {each.code}": each.by_hour for each in history.failures}
    health = await get_health(service, who)
    workers = [] if who.agents else await live_workers(service)  # their counts are every agent's
    log = await log_status(service, who)
    in_force = await failures.halt_steps(service, who)
    return visit.page(
        "runtime.html",
        status,
        health=health,
        history=history,
        chart=charts.stacked({hour: f"{hour:%H:%M}" for hour in history.hours}, series, number),
        overdue=await failures.overdue_calls(service, who),
        workers=workers,
        throughput=_throughput(workers),
        log=log,
        log_lags=_lags(log),
        backlog=await get_backlog(service, who),
        halt_steps=in_force,
        names=await names_of(service, {halt.actor for halt in in_force.values()}),
        targets=await _targets(visit),
        typed=typed or {},
        error=error,
    )


def _lags(log: LogStatus) -> bool:
    return bool(
        log.commits_waiting and log.latest and datetime.now(UTC) - log.latest.at > LAGGING_AFTER
    )


async def _targets(visit: Visit) -> list[tuple[str, str]]:
    """Open runs may still use what today's policy has dropped."""
    if not visit.who.has("admin"):
        return []
    service, latest = visit.service, visit.service.ledger.latest
    policies = [policy async for policy in halts.policies_in_use(service)]
    named = {("agent", name) for policy in policies for name in policy.agents}
    named |= {("tool", name) for policy in policies for name in policy.tools if not is_glob(name)}
    targets = [("", "Choose…"), ("everything", "Everything")]
    for scope, name in sorted(named):
        dropped = name not in (latest.tools if scope == "tool" else latest.agents)
        targets.append((f"{scope} {name}", f"The {scope} {name}{' (open runs only)' * dropped}"))
    return targets


@action("/runtime/halts")
async def halt(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        scope, _, name = form.get("target", "").partition(" ")
        if not scope:
            raise InvalidError("invalid_halt", "Fill in `target`.")
        request = filled(halts.NewHalt, form, scope=scope, name=name)
        visit.who.require_everywhere("admin")
        if scope == "everything":
            warning = "This blocks every call and turn of every agent, in open runs too."
            visit.confirm(warning, "Halt everything", back="/runtime")
        earlier = halts.halts_in_force(visit.service, visit.who)
        made = await halts.set_halt(visit.service, visit.who, request)
        if made in earlier:
            raise ConflictError("already_halted", "That was already halted, so nothing changed.")
        return visit.done("/runtime", "The halt is in force.")

    return await submit(visit, act, _show)


@action("/runtime/halts/{id:str}/lift")
async def lift(visit: Visit, id: str) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        await halts.lift_halt(visit.service, visit.who, id)
        return visit.done("/runtime", "The halt is lifted.")

    return await submit(visit, act, _show)


HANDLERS = [runtime_page, halt, lift]
