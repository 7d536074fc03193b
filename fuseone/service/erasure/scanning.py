"""Reading many items of content, a few megabytes at a time."""

from collections.abc import AsyncIterator

from fuseone.service.core import Service
from fuseone.store.queries.content import Item, items_after

PAGE_BYTES = 2 * 2**20
PAGE_ITEMS = 500


async def scan(service: Service, run: str | None = None) -> AsyncIterator[list[Item]]:
    """One run's items, or everybody's, in order. Each page reads its keys afresh."""
    after, limits = Item(run or "", 0, ""), (run or "~", PAGE_ITEMS, PAGE_BYTES)
    while page := await items_after(service.reports, service.keys, after, *limits):
        yield page
        after = page[-1]
