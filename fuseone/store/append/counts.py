"""Reading what is used of limits. The commit checks again that each admission fits."""

from fuseone.store.database import Source

Window = tuple[str, int]  # a counter, and the first millisecond that counts

_READ = "SELECT * FROM read_limits(string_to_array(%s, ' '), string_to_array(%s, ' ')::bigint[])"


async def load_counts(source: Source, requests: list[list[Window]]) -> dict[Window, int]:
    used = {window: 0 for windows in requests for window in windows}
    lists = [" ".join([counter for counter, _ in used]), " ".join([str(ms) for _, ms in used])]
    for counter, since_ms, amount in await source.fetch(_READ, lists):
        used[counter, since_ms] = int(amount)
    return used
