"""What a report says about a period. Totals are complete, and lists have a limit."""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

from fuseone.trail.seal import Step

MOST_LISTED = 1000

T = TypeVar("T")


class Event(NamedTuple):
    """A step, with what the steps before it say that it is about."""

    step: Step
    agent: str = ""
    tool: str = ""
    rules: tuple[str, ...] = ()
    wait_s: int = 0


class Listing:
    """The earliest events of those that were added in any order, and how many there were."""

    def __init__(self) -> None:
        self.total = 0
        self.events: list[Event] = []

    def add(self, event: Event) -> None:
        self.total += 1
        insort(self.events, event, key=lambda each: (each.step.at_ms, each.step.run, each.step.seq))
        del self.events[MOST_LISTED:]


class Totals(Generic[T]):
    """Named counts for each key."""

    def __init__(self) -> None:
        self._rows: defaultdict[T, Counter[str]] = defaultdict(Counter)

    def __getitem__(self, key: T) -> Counter[str]:
        return self._rows[key]

    def __iter__(self) -> Iterator[T]:
        return iter(self._rows)

    def rows(self, by: str) -> list[tuple[T, Counter[str]]]:
        """The largest first."""
        return sorted(self._rows.items(), key=lambda row: (-row[1][by], row[0]))

    def total(self, name: str) -> int:
        return sum(counts[name] for counts in self._rows.values())


class Waits:
    """Counted by whole seconds, so that a median needs no list of every answer."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def add(self, wait_s: int) -> None:
        self._counts[wait_s] += 1

    @property
    def longest_s(self) -> int:
        return max(self._counts)

    @property
    def median_s(self) -> int:
        """Of two in the middle, the shorter."""
        waits, half = sorted(self._counts), self._counts.total() / 2
        so_far = accumulate(self._counts[each] for each in waits)
        return next(each for each, count in zip(waits, so_far, strict=True) if count >= half)


@dataclass
class Figures:
    currency: str = ""
    runs: Totals[tuple[str, str]] = field(default_factory=Totals)  # by agent and policy
    blocks: Totals[tuple[str, str, str, str]] = field(default_factory=Totals)  # with rule and code
    requests: Totals[str] = field(default_factory=Totals)  # for approval, by agent
    approvers: Totals[tuple[str, tuple[str, ...]]] = field(default_factory=Totals)  # with groups
    waits: defaultdict[tuple[str, tuple[str, ...]], Waits] = field(
        default_factory=lambda: defaultdict(Waits)
    )
    openers: Totals[str] = field(default_factory=Totals)
    erased: Totals[tuple[str, str]] = field(default_factory=Totals)  # by agent and ground
    spend: Totals[tuple[str, str]] = field(default_factory=Totals)  # by agent, and model or tool

    policy_changes: Listing = field(default_factory=Listing)
    earlier_policies: Listing = field(default_factory=Listing)  # how those in use came in force
    blocked: Listing = field(default_factory=Listing)
    answers: Listing = field(default_factory=Listing)
    interventions: Listing = field(default_factory=Listing)
    openings: Listing = field(default_factory=Listing)
    disclosures: Listing = field(default_factory=Listing)
    erasures: Listing = field(default_factory=Listing)
    holds: Listing = field(default_factory=Listing)
    holds_in_force: Listing = field(default_factory=Listing)  # at the period's end

    @property
    def listings(self) -> list[Listing]:
        return [each for each in vars(self).values() if isinstance(each, Listing)]

    @property
    def people(self) -> set[str]:
        listed = {event.step.actor for each in self.listings for event in each.events}
        return {*listed, *self.openers, *(actor for actor, _ in self.approvers)}
