"""Reading what is used of limits. The commit checks again that each admission fits."""

from collections.abc import Sequence

from fuseone.gate.limits import Share
from fuseone.store.database import Source
from fuseone.store.keys import Keys
from fuseone.trail.parts import Count

Window = tuple[str, int]  # a counter, and the first millisecond that counts

_READ = "SELECT * FROM read_limits(string_to_array(%s, ' '), string_to_array(%s, ' ')::bigint[])"


class CountsNotLoadedError(Exception):
    """The service loads these, and has the call decided again."""

    def __init__(self, windows: list[Window]) -> None:
        self.windows = windows


class StoredCounts:
    """The counts that one attempt at a request has loaded."""

    __slots__ = ("_keys", "used")

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self.used: dict[Window, int] = {}

    def read(self, shares: Sequence[Share]) -> tuple[Count, ...]:
        windows = [(self._keys.digest("limit", share.key), share.since_ms) for share in shares]
        if not all(window in self.used for window in windows):
            raise CountsNotLoadedError(windows)
        pairs = zip(shares, windows, strict=True)
        return tuple([share.counted(window[0], self.used[window]) for share, window in pairs])


async def load_counts(source: Source, requests: list[list[Window]]) -> dict[Window, int]:
    used = {window: 0 for windows in requests for window in windows}
    lists = [" ".join([counter for counter, _ in used]), " ".join([str(ms) for _, ms in used])]
    for counter, since_ms, amount in await source.fetch(_READ, lists):
        used[counter, since_ms] = int(amount)
    return used
