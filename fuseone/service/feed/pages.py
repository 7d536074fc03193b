"""Pages of the feed, whose order is that of the Merkle log's leaves.

One process at a time adds leaves, from an outbox in which a commit shows only once it is durable.
So no leaf ever appears behind a reader, and a decision does nothing for the feed's sake.
"""

import asyncio
from collections.abc import Iterator
from time import monotonic
from typing import Annotated

from msgspec import Meta, Struct, json

from fuseone.gate.views import StepView
from fuseone.service.access.authentication import confirm
from fuseone.service.callers import READERS, Caller
from fuseone.service.core import Service
from fuseone.service.evidence.log import cover_all
from fuseone.service.feed.cursors import START, Cursor, end_of, read_cursor, write_cursor
from fuseone.service.feed.texts import steps_text
from fuseone.service.runs.reading import Wait
from fuseone.service.runs.watcher import LOG, LOOK_EVERY_S
from fuseone.store.log.tree import logged_size
from fuseone.store.queries.feed import Stretch, newest_unlogged, stretches

MAX_LEAVES = 50_000  # that one page looks through for the caller's own
FULL_BYTES = 8 * 2**20  # a page takes no further batch once it is this large
BATCH = 1000  # rows of one query; the Gate has the event loop between two
CHECKPOINT_DUE_S = 1


class FeedQuery(Wait):
    after: Annotated[
        str, Meta(description="Leave it out to read from the start. `now` skips all so far.")
    ] = ""
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 1000


class FeedPage(Struct):
    """Describes the answer, which is put together from the steps' stored bytes."""

    steps: Annotated[list[StepView], Meta(description="Each chain's steps come in order.")]
    next: Annotated[str, Meta(description="An empty page has one too.")]
    more: Annotated[bool, Meta(description="False once the page reaches the end of the feed.")]


class _Plan(Struct):
    stretches: list[Stretch]
    next: Cursor
    size: int  # of the log
    more: bool


async def read_feed(service: Service, who: Caller, query: FeedQuery) -> bytes:
    """A `FeedPage`, as JSON."""
    who.require(*READERS)
    give_up_at = monotonic() + query.seconds
    if query.after == "now":
        await _await_checkpoint(service)
        after = end_of(await _size(service))
    else:
        after = await read_cursor(service, query.after) if query.after else START
    plan = await _plan(service, who, after, query.limit)
    while not (plan.stretches or service.watcher.draining) and monotonic() < give_up_at:
        if not plan.more:
            await service.watcher.until_moved(LOG, plan.size, give_up_at - monotonic())
        after = plan.next
        plan = await _plan(service, who, after, query.limit)
    # A reader that does not wait, or is given nothing, will take it that it has everything.
    if not (plan.more or (query.wait and plan.stretches)) and await _await_checkpoint(service):
        plan = await _plan(service, who, after, query.limit)
    if query.wait:  # the token may have been revoked meanwhile
        await service.ledger.read(lambda work: confirm(work, who))
    return await _page(service, plan)


async def _size(service: Service) -> int:
    async with service.reports.connection() as connection:
        return await logged_size(connection)


async def _await_checkpoint(service: Service) -> bool:
    """Returns once all that was committed before is in the log: True if some of it was not.

    It leaves the signing to the job while that keeps up, so that readers add no checkpoints.
    """
    newest = await newest_unlogged(service.reports)
    if newest is None:
        return False
    overdue_at = monotonic() + CHECKPOINT_DUE_S
    while monotonic() < overdue_at:
        await asyncio.sleep(LOOK_EVERY_S)
        if await newest_unlogged(service.reports, up_to=newest) is None:
            return True
    await cover_all(service)
    return True


async def _plan(service: Service, who: Caller, after: Cursor, limit: int) -> _Plan:
    """Which steps the page will hold. Followers that keep up, and see the same, share one."""
    size, whole = await _size(service), who.has_everywhere("auditor")
    key = (whole, who.agents, who.own_runs and who.id, after, limit, size)
    return await service.feed_reads.share(
        key, lambda: _choose(service, who, after, limit, size, whole)
    )


async def _choose(
    service: Service, who: Caller, after: Cursor, limit: int, size: int, whole: bool
) -> _Plan:
    start, stop = after.position, min(size, after.position + MAX_LEAVES)
    chosen: list[Stretch] = []
    while start < stop:
        count = min(limit + 2, BATCH)  # the cursor's own leaf, and one to tell that there is more
        found = await stretches(service.reports, who, start, stop, count, with_installation=whole)
        for position, run, first, last in found:
            if position == after.position:
                first = max(first, after.seq + 1)
            if first + limit <= last:
                chosen += [(position, run, first, first + limit - 1)] if limit else []
                return _Plan(chosen, Cursor(position, first + limit - 1), size, more=True)
            if first <= last:
                chosen.append((position, run, first, last))
                limit -= last - first + 1
        start = found[-1][0] + 1 if len(found) == count else stop
    return _Plan(chosen, Cursor(stop, 0) if stop < size else end_of(size), size, stop < size)


def _batches(whole: list[Stretch]) -> Iterator[list[Stretch]]:
    batch: list[Stretch] = []
    room = BATCH
    for position, run, first, last in whole:
        while last - first + 1 >= room:
            yield [*batch, (position, run, first, first + room - 1)]
            batch, first, room = [], first + room, BATCH
        if first <= last:
            batch.append((position, run, first, last))
            room -= last - first + 1
    if batch:
        yield batch


async def _page(service: Service, plan: _Plan) -> bytes:
    parts: list[bytes] = []
    cursor, more = plan.next, plan.more
    for batch in _batches(plan.stretches):
        if sum(map(len, parts)) >= FULL_BYTES:
            cursor, more = Cursor(batch[0][0], batch[0][2] - 1), True
            break
        parts += b",", await steps_text(service, tuple([stretch[1:] for stretch in batch]))
    rest = json.encode({"next": await write_cursor(service, cursor), "more": more})
    return b"".join([b'{"steps":[', *parts[1:], b"],", rest[1:]])
