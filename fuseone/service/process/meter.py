"""What this process has answered, and how quickly. Every label comes from a fixed set."""

from bisect import bisect_left

from msgspec import Struct, field

LATENCY_BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Meter(Struct):
    verdicts: dict[str, int] = field(default_factory=dict)
    statuses: dict[int, int] = field(default_factory=dict)
    # Decisions by the first bound that they were within; the last counts those past all bounds.
    latencies: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS_S) + 1))
    latency_sum_s: float = 0

    def decided(self, verdict: str, took_s: float) -> None:
        self.verdicts[verdict] = self.verdicts.get(verdict, 0) + 1
        self.latencies[bisect_left(LATENCY_BOUNDS_S, took_s)] += 1
        self.latency_sum_s += took_s

    def answered(self, status: int) -> None:
        self.statuses[status] = self.statuses.get(status, 0) + 1

    def add(self, helper: "Meter") -> None:
        """Takes in the decisions that a helper process made."""
        for verdict, count in helper.verdicts.items():
            self.verdicts[verdict] = self.verdicts.get(verdict, 0) + count
        for bound, count in enumerate(helper.latencies):
            self.latencies[bound] += count
        self.latency_sum_s += helper.latency_sum_s


def latency_within(latencies: list[int], share: float) -> float | None:
    """The first bound within which that share of the decisions came, if any did."""
    total, seen = sum(latencies), 0
    for bound, count in zip(LATENCY_BOUNDS_S, latencies, strict=False):
        seen += count
        if total and seen >= share * total:
            return bound
    return None
