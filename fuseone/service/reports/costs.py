"""What was spent, by day, agent, model and tool, from the daily sums."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Any, Literal, TypeVar, get_args

from msgspec import Struct
from msgspec.structs import astuple

from fuseone.gate.budgets import budgets_in_force
from fuseone.gate.errors import ForbiddenError, InvalidError
from fuseone.gate.requests import Name, Request
from fuseone.service.callers import READERS, Caller
from fuseone.service.core import Service
from fuseone.service.reports.listing import RunLine, describe_line
from fuseone.service.reports.market import market_rate
from fuseone.store.append.lookups import budgets_used
from fuseone.store.pacing import in_slices
from fuseone.store.queries import costs
from fuseone.store.queries.costs import DailySum as DailySum
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.money import to_micros
from fuseone.trail.parts import Usage
from fuseone.trail.seal import from_datetime

T = TypeVar("T")
Split = Literal["agent", "model", "tool"]
SPLITS: tuple[Split, ...] = get_args(Split)

LONGEST_PERIOD_DAYS = 366
RUNS_SHOWN = 10
TOKEN_KINDS = Usage.__struct_fields__


class Period(Request):
    """Whole days in UTC, both ends included."""

    first: date
    last: date
    agent: Name | None = None

    @property
    def days(self) -> list[date]:
        return [self.first + timedelta(days=n) for n in range((self.last - self.first).days + 1)]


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


def _require_valid(who: Caller, period: Period) -> None:
    who.require(*READERS)
    if who.own_runs:
        detail = "Costs add up everyone's runs, and this token sees only its own. Each has `spend`."
        raise ForbiddenError("role_required", detail)
    if not 0 <= (period.last - period.first).days < LONGEST_PERIOD_DAYS:
        raise InvalidError(
            "invalid_period",
            f"A period cannot end before it starts, and may have {LONGEST_PERIOD_DAYS} days.",
        )


async def daily_sums(service: Service, who: Caller, period: Period) -> list[DailySum]:
    _require_valid(who, period)
    return await costs.daily_sums(service.reports, who, period.agent, period.first, period.last)


class Spending:
    """By agent, model and tool: each one's measures, and its cost on each day."""

    def __init__(self) -> None:
        self._totals = {by: defaultdict[str, Counter[str]](Counter) for by in SPLITS}
        self.by_day = {by: defaultdict[str, Counter[date]](Counter) for by in SPLITS}

    def add(self, each: DailySum) -> None:
        names: dict[Split, str] = {"agent": each.agent, each.kind: each.name}
        for by, name in names.items():
            self.by_day[by][name][each.day] += each.measures.get("cost_micros", 0)
            self._totals[by][name].update(each.measures)

    def totals(self, by: Split) -> dict[str, Counter[str]]:
        """The most expensive first."""
        pairs = self._totals[by].items()
        return dict(sorted(pairs, key=lambda pair: (-pair[1]["cost_micros"], pair[0])))


async def _shared_if_busy(
    service: Service,
    who: Caller,
    period: Period,
    what: str,
    read: Callable[[], Coroutine[Any, Any, T]],
) -> T:
    """Under full load the figures are out of date at once, so those who see the same agents share
    them for a second."""
    _require_valid(who, period)
    if service.pacer.load() < 1:
        return await read()
    return await service.cost_reads.share((what, who.agents, astuple(period)), read)


async def spending(service: Service, who: Caller, period: Period) -> Spending:
    async def read() -> Spending:
        spent = Spending()
        await in_slices(map(spent.add, await daily_sums(service, who, period)))
        return spent

    return await _shared_if_busy(service, who, period, "spending", read)


async def most_expensive_runs(service: Service, who: Caller, period: Period) -> list[RunLine]:
    """Among those that started in the period, by their own cost without their children's."""
    since = datetime.combine(period.first, time.min, UTC)
    until = datetime.combine(period.last, time.max, UTC)
    read = partial(
        costs.most_expensive, service.reports, who, period.agent, since, until, RUNS_SHOWN
    )
    states = await _shared_if_busy(service, who, period, "runs", read)
    now_ms = from_datetime(datetime.now(UTC))
    return [describe_line(state, now_ms) for state in states]


async def budgets_today(service: Service, who: Caller) -> list[SharedBudget]:
    who.require(*READERS)
    policy, now_ms = service.ledger.latest, from_datetime(datetime.now(UTC))
    limits: dict[str, int] = {}
    for owner in filter(who.sees, (INSTALLATION, *sorted(policy.agents))):
        limits |= budgets_in_force(policy, owner, now_ms)
    used = await budgets_used(service.reports, limits)
    budgets = []
    for name, most in limits.items():
        owner, _, period = name.rpartition("/")
        whose = None if owner == INSTALLATION else owner
        budgets.append(SharedBudget(whose, period, most, *used[name]))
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
