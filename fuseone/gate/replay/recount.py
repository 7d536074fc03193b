"""The counts that a draft's limits would have read."""

from collections.abc import Sequence

from fuseone.gate.limits import CountsInMemory, Share, window_end
from fuseone.policy.model import Policy
from fuseone.trail.kinds import GateDecided
from fuseone.trail.parts import Count


class Recount:
    """For one recorded decision. Where the draft counts as the policy then did, the sealed count
    stands. Any other limit is counted over the runs that have been replayed so far."""

    def __init__(
        self, replayed: CountsInMemory, asked: GateDecided, then: Policy, now_ms: int
    ) -> None:
        self._replayed, self._then, self._now_ms = replayed, then, now_ms
        self._sealed = {count.limit: count.used_micros for count in asked.counts}

    def read(self, shares: Sequence[Share]) -> tuple[Count, ...]:
        return tuple(share.counted(share.key, self._used(share)) for share in shares)

    def _used(self, share: Share) -> int:
        limit, old = share.limit, self._then.limits.get(share.limit.name)
        if old and old.counts_as(limit) and limit.name in self._sealed:
            return self._sealed[limit.name]
        # Runs are replayed whole, in order of start, so one that overlaps this run may have made a
        # later call. That counts too, if one window holds both.
        return self._replayed.used(share.key, share.since_ms, window_end(limit, self._now_ms))
