"""What was spent, by day, agent, model and tool, from the daily sums."""

import asyncio
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from fuseone.gate.errors import InvalidError
from fuseone.gate.requests import Name, Request
from fuseone.service.callers import READERS, Caller
from fuseone.service.core import Service
from fuseone.service.reports.listing import RunLine, describe_line
from fuseone.service.reports.market import market_rate
from fuseone.service.runs.budgets import budgets_in_force
from fuseone.store.mirrors import decode_state
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.money import to_micros
from fuseone.trail.parts import Usage
from fuseone.trail.seal import from_datetime

Split = Literal["agent", "model", "tool"]
SPLITS: tuple[Split, ...] = get_args(Split)

LONGEST_PERIOD_DAYS = 366
DEAREST = 10
TOKEN_KINDS = Usage.__struct_fields__

# Commits that are not yet in the daily sums count too, so a call shows as soon as it is settled.
_SUMS = """
    SELECT day, agent, kind, name, jsonb_object_agg(measure, amount) FROM (
        SELECT day, agent, kind, name, measure, sum(amount) AS amount FROM (
            SELECT day, agent, kind, name, measure, amount FROM tallies
            UNION ALL
            SELECT date 'epoch' + (entry ->> 0)::integer,
                entry ->> 1, entry ->> 2, entry ->> 3, entry ->> 4, (entry ->> 5)::bigint
            FROM untallied, jsonb_array_elements(amounts) AS entry
        ) AS counted
        WHERE day BETWEEN %(first)s AND %(last)s AND kind IN ('model', 'tool')
            AND (%(agents)s::text[] IS NULL OR agent = ANY(%(agents)s))
        GROUP BY 1, 2, 3, 4, 5
    ) AS summed
    WHERE amount <> 0 GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
"""
_DEAREST = """
    SELECT state FROM runs JOIN (
        SELECT id FROM runs
        WHERE started_at BETWEEN %(since)s AND %(until)s AND cost_micros > 0
            AND (%(agents)s::text[] IS NULL OR agent = ANY(%(agents)s))
        ORDER BY cost_micros DESC, id LIMIT %(most)s
    ) AS dearest USING (id) ORDER BY cost_micros DESC, id
"""


class Period(Request):
    """Whole days in UTC, both ends included."""

    first: date
    last: date
    agent: Name | None = None

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(days=n) for n in range((self.last - self.first).days + 1)]


class DailySum(NamedTuple):
    day: date
    agent: str
    kind: Literal["model", "tool"]
    name: str
    measures: dict[str, int]

    def under(self, by: Split) -> str | None:
        """The agent, model or tool that it counts towards, if any."""
        return self.agent if by == "agent" else self.name if by == self.kind else None


class SharedBudget(Struct):
    owner: str | None  # an agent, or none for the installation
    period: str  # such as 2026-12, or 2026-12-25
    limit_micros: int
    spent_micros: int
    held_micros: int


class MarketPrice(Struct):
    """In US dollars. It is a reference, and no part of accounting."""

    input_micros: int  # for a million tokens
    output_micros: int
    total_micros: int  # of the tokens that were used


def _agents(who: Caller, period: Period) -> list[str] | None:
    who.require(*READERS)
    if not 0 <= (period.last - period.first).days < LONGEST_PERIOD_DAYS:
        raise InvalidError(
            "invalid_period",
            f"A period cannot end before it starts, and may have {LONGEST_PERIOD_DAYS} days.",
        )
    if period.agent:
        return [period.agent] if who.sees(period.agent) else []
    return list(who.agents) or None


async def daily_sums(service: Service, who: Caller, period: Period) -> list[DailySum]:
    scope = {"agents": _agents(who, period), "first": period.first, "last": period.last}
    return [DailySum(*row) for row in await service.reports.fetch(_SUMS, scope)]


def totals_by(sums: list[DailySum], by: Split) -> dict[str, Counter[str]]:
    """Each one's measures, the dearest first."""
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for each in sums:
        if name := each.under(by):
            totals[name].update(each.measures)
    return dict(sorted(totals.items(), key=lambda pair: (-pair[1]["cost_micros"], pair[0])))


async def dearest_runs(service: Service, who: Caller, period: Period) -> list[RunLine]:
    """Among those that started in the period, by their own cost without their children's."""
    scope = {
        "agents": _agents(who, period),
        "since": datetime.combine(period.first, time.min, UTC),
        "until": datetime.combine(period.last, time.max, UTC),
        "most": DEAREST,
    }
    rows = await service.reports.fetch(_DEAREST, scope)
    now_ms = from_datetime(datetime.now(UTC))
    return [describe_line(decode_state(state), now_ms) for (state,) in rows]


async def budgets_today(service: Service, who: Caller) -> list[SharedBudget]:
    who.require(*READERS)
    policy, now_ms = service.ledger.latest, from_datetime(datetime.now(UTC))
    limits: dict[str, int] = {}
    for owner in filter(who.sees, (INSTALLATION, *sorted(policy.agents))):
        limits |= budgets_in_force(policy, owner, now_ms)
    rows = await service.reports.fetch(
        "SELECT name, spent_micros, held_micros FROM budgets WHERE name = ANY(%s)", [list(limits)]
    )
    used = {name: (spent, held) for name, spent, held in rows}
    budgets = []
    for name, most in limits.items():
        owner, _, period = name.rpartition("/")
        whose = None if owner == INSTALLATION else owner
        budgets.append(SharedBudget(whose, period, most, *used.get(name, (0, 0))))
    return budgets


async def market_prices(models: dict[str, Counter[str]]) -> dict[str, MarketPrice]:
    """For those of the models that have a list price."""
    return await asyncio.to_thread(_market_prices, models)


def _market_prices(models: dict[str, Counter[str]]) -> dict[str, MarketPrice]:
    prices = {}
    for name, used in models.items():
        if rate := market_rate(*name.split("/", 1)):
            parts = (
                used[kind] * getattr(rate, kind.removesuffix("_tokens")) for kind in TOKEN_KINDS
            )
            prices[name] = MarketPrice(
                to_micros(rate.input), to_micros(rate.output), round(sum(parts))
            )
    return prices
