"""Limits across runs: what a call would add to each, and where the counts so far are read."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Protocol, Self

from msgspec import Struct

from fuseone.gate.fold.core import DAY_MS, Fold
from fuseone.policy.conditions import Condition, ConditionContext
from fuseone.policy.functions import key_text, money
from fuseone.policy.model import CallLimit
from fuseone.trail.money import LARGEST_AMOUNT, LARGEST_SEALED
from fuseone.trail.parts import Count

ONE_CALL = 1_000_000
MAX_KEY_PARTS = 8


class UncountableError(Exception):
    """The limit's `when`, `per` or `sum` gives nothing usable for this call."""


class Share(Struct, frozen=True):
    """What a call would add to one limit."""

    limit: CallLimit
    key: str  # the limit's name and the value of its `per`. It is content, so it is never stored
    amount_micros: int
    since_ms: int  # the start of the window

    def counted(self, counter: str, used_micros: int) -> Count:
        name, most, used = self.limit.name, self.limit.max_micros, min(used_micros, LARGEST_SEALED)
        return Count(name, counter, most, used, self.amount_micros, self.since_ms)


class Counts(Protocol):
    def read(self, shares: Sequence[Share]) -> tuple[Count, ...]:
        """For each share, in order, what other calls have used of its limit."""


def share_of(limit: CallLimit, situation: ConditionContext) -> Share | None:
    """None where the limit's `when` leaves the call out."""
    applies = limit.when is None or limit.when.holds(situation)
    if applies is None:
        raise UncountableError
    if not applies:
        return None
    parts = _key(limit.per, situation) if limit.per else ()
    key = "".join([f"{len(part)}:{part}" for part in (limit.name, *parts)])
    amount = _amount(limit.sum, situation) if limit.sum else ONE_CALL
    return Share(limit, key, amount, window_start(limit, situation.now_ms))


def _key(per: Condition, situation: ConditionContext) -> list[str]:
    value = per.value(situation)
    if not isinstance(value, list):
        return [_key_part(value)]
    if not 0 < len(value) <= MAX_KEY_PARTS:
        raise UncountableError
    return [_key_part(item.value()) for item in value]  # CEL leaves a list's items wrapped


def _key_part(value: object) -> str:
    if type(value) not in (str, int, float, bool) or value == "":
        raise UncountableError
    return key_text(value)


def _amount(total: Condition, situation: ConditionContext) -> int:
    value = total.value(situation)
    if type(value) not in (int, float, str):
        raise UncountableError
    try:
        micros = -(-money(value) // 1_000_000) if total.gives_money else money(value)
    except ValueError:
        raise UncountableError from None
    if not 0 <= micros <= LARGEST_AMOUNT * 1_000_000:
        raise UncountableError
    return micros


def window_start(limit: CallLimit, now_ms: int) -> int:
    """The first millisecond that counts."""
    if isinstance(limit.window, int):
        return max(now_ms - limit.window * 1000 + 1, 0)
    days_back = datetime.fromtimestamp(now_ms // 1000, UTC).day - 1
    return (now_ms // DAY_MS - (days_back if limit.window == "month" else 0)) * DAY_MS


def window_end(limit: CallLimit, now_ms: int) -> int:
    """The first millisecond at which a call that is released now stops counting."""
    if isinstance(limit.window, int):
        return now_ms + limit.window * 1000
    longest_ms = DAY_MS * (31 if limit.window == "month" else 1)
    return window_start(limit, window_start(limit, now_ms) + longest_ms)


class SealedCounts:
    """The counts that a recorded decision says that it read."""

    def __init__(self, counts: Iterable[Count]) -> None:
        self._by_limit = {count.limit: count for count in counts}

    def read(self, shares: Sequence[Share]) -> tuple[Count, ...]:
        return tuple(map(self._count, shares))

    def _count(self, share: Share) -> Count:
        """A count that is missing or does not fit the call reads as full, so an audit objects."""
        sealed = self._by_limit.get(share.limit.name)
        if sealed and sealed == share.counted(sealed.counter, sealed.used_micros):
            return sealed
        return share.counted("", LARGEST_SEALED)


class CountsInMemory:
    """Shares with no database, for policy tests and replay. Each key is its own counter."""

    def __init__(self) -> None:
        self._times: dict[str, list[int]] = {}
        self._totals: dict[str, list[int]] = {}  # of the shares before each of those times

    @classmethod
    def of(cls, runs: Iterable[Fold]) -> Self:
        counts = cls()
        for run in runs:
            for (counter, _, at_ms), amount in run.shares.items():
                counts.add(counter, at_ms, amount)
        return counts

    def add(self, counter: str, at_ms: int, amount: int) -> None:
        """Quick where shares come roughly in order of time."""
        times, totals = self._times.setdefault(counter, []), self._totals.setdefault(counter, [0])
        place = bisect_right(times, at_ms)
        times.insert(place, at_ms)
        totals[place + 1 :] = [total + amount for total in totals[place:]]

    def used(self, counter: str, since_ms: int, until_ms: int = LARGEST_SEALED) -> int:
        times, totals = self._times.get(counter, []), self._totals.get(counter, [0])
        return totals[bisect_left(times, until_ms)] - totals[bisect_left(times, since_ms)]

    def read(self, shares: Sequence[Share]) -> tuple[Count, ...]:
        return tuple(each.counted(each.key, self.used(each.key, each.since_ms)) for each in shares)
