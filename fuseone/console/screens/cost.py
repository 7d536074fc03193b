"""What was spent, and on what."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

from litestar import Response

from fuseone.api.responses import download
from fuseone.console import charts
from fuseone.console.formats import money
from fuseone.console.forms import filled
from fuseone.console.handlers import screen
from fuseone.console.options import agent_options, day_of
from fuseone.console.visit import Visit
from fuseone.gate.errors import InvalidError
from fuseone.service.reports import costs, spreadsheets
from fuseone.service.reports.listing import remarks_on
from fuseone.store.pacing import in_slices
from fuseone.trail.money import to_decimal

USUAL_DAYS = 30

_COUNTS = ("calls", "turns", "unpriced_turns", *costs.TOKEN_KINDS)
_AMOUNTS = {
    "cost": "cost_micros",
    "cost_where_reported": "compared_micros",
    "reported_cost": "reported_micros",
    "estimated_cost": "estimated_micros",
}
_MORE_COUNTS = ("estimated_turns", "provider_tool_uses")  # last, so that no older column moves


def _period(visit: Visit) -> costs.Period:
    since, until = visit.query("from"), visit.query("to")
    last = day_of(until) if until else datetime.now(UTC).date()
    first = day_of(since) if since else last - timedelta(days=USUAL_DAYS - 1)
    return filled(costs.Period, {"agent": visit.query("agent")}, first=first, last=last)


@screen("/cost")
async def cost_page(visit: Visit) -> Response[str]:
    service, who = visit.service, visit.who
    by = next((split for split in costs.SPLITS if split == visit.query("by")), costs.SPLITS[0])
    asked = {name: visit.query(name) for name in ("from", "to", "agent")}
    frame: dict[str, Any] = {
        "by": by,
        "agents": agent_options(visit),
        "currency": service.ledger.installation.currency,
    }
    try:
        period = _period(visit)
        spending = await costs.spending(service, who, period)
    except InvalidError as error:
        return visit.page("cost.html", error.status, asked=asked, error=error.detail, **frame)
    totals = {split: spending.totals(split) for split in costs.SPLITS}
    by_agent = spending.by_day["agent"].values()
    most_expensive = await costs.most_expensive_runs(service, who, period)
    frame |= await remarks_on(service, most_expensive)
    return visit.page(
        "cost.html",
        asked=asked | {"from": period.first, "to": period.last},
        error="",
        policy=service.ledger.latest,
        totals=totals,
        total=sum(totals["agent"].values(), Counter[str]()),
        tokens=lambda used: sum(used[kind] for kind in costs.TOKEN_KINDS),
        days={day: sum(spent[day] for spent in by_agent) for day in period.days},
        chart=charts.stacked(
            {day: f"{day:%b} {day.day}" for day in period.days}, spending.by_day[by], money
        ),
        most_expensive=most_expensive,
        budgets=await costs.budgets_today(service, who),
        market=await costs.market_prices(totals["model"]),
        **frame,
    )


@screen("/cost.csv")
async def cost_csv(visit: Visit) -> Response[Any]:
    period, currency = _period(visit), visit.service.ledger.installation.currency
    rows = (
        (
            *(each.day, each.agent, each.kind, each.name),
            *(each.measures.get(measure, 0) for measure in _COUNTS),
            currency,
            *(Decimal(to_decimal(each.measures.get(measure, 0))) for measure in _AMOUNTS.values()),
            *(each.measures.get(measure, 0) for measure in _MORE_COUNTS),
        )
        for each in await costs.daily_sums(visit.service, visit.who, period)
    )
    headings = ("day", "agent", "kind", "name", *_COUNTS, "currency", *_AMOUNTS, *_MORE_COUNTS)
    name = f"cost-{period.first}-to-{period.last}.csv"
    lines = await in_slices(spreadsheets.csv_rows([row]) for row in chain([headings], rows))
    return download(b"".join(lines), name, spreadsheets.CONTENT_TYPE)


HANDLERS = [cost_page, cost_csv]
