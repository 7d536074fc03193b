"""Reading many items of content. Nothing here is cached, so what is erased is gone at once."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sqlalchemy import ClauseElement, literal
from sqlmodel import and_, col, exists, func, select, tuple_

from fuseone.gate.draft import split_ref
from fuseone.store.database import Source
from fuseone.store.keys import Keys, KeysError, RunKey, decrypt
from fuseone.store.pacing import in_slices
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.sql import among, every, execute, pick, rows, unnest
from fuseone.store.queries.steps import STEP
from fuseone.store.tables import ContentRow, NotableRow, RunRow, StepRow
from fuseone.trail.acts import INSTALLATION, ReasonKept
from fuseone.trail.kinds import ContentOpened
from fuseone.trail.seal import Step, read_step

PLACE = (col(ContentRow.run_id), col(ContentRow.seq), col(ContentRow.field))
# The reason for an opening is the one content in a run that is the auditor's, not the run's.
IS_RUNS_OWN = ~exists().where(
    and_(
        NotableRow.run_id == ContentRow.run_id,
        NotableRow.seq == ContentRow.seq,
        NotableRow.kind == ContentOpened.kind,
    )
).correlate(ContentRow)


class Item(NamedTuple):
    run: str
    seq: int
    field: str
    agent: str = ""
    raw: bytes | None = None  # absent where the stored bytes are damaged

    @property
    def ref(self) -> str:
        return f"{self.run}.{self.seq}.{self.field}"


@query(as_tuple)
def _page_after(after: Item, last_run: str, most_items: int, most_bytes: int) -> ClauseElement:
    size = func.octet_length(ContentRow.ciphertext).label("size")
    ahead = pick(ContentRow, size).where(
        tuple_(*PLACE) > tuple_(*after[:3]), ContentRow.run_id <= last_run
    )
    *row, own = ahead.order_by(*PLACE).limit(most_items).subquery().c
    before = func.sum(own).over(order_by=row[:3]) - own
    *place, sealed, bytes_before = pick(*row, before.label("before")).subquery().c
    page = pick(*place, RunRow.agent, RunRow.key, sealed).order_by(*place)
    return page.where(RunRow.id == place[0], bytes_before < most_bytes)


async def items_after(
    source: Source, keys: Keys, after: Item, last_run: str, most_items: int, most_bytes: int
) -> list[Item]:
    """A page in order of place. It ends with the item that reaches `most_bytes`."""
    found = await _page_after(source, Item(*after[:3]), last_run, most_items, most_bytes)
    key_of = cache(lambda run, wrapped: wrapped and keys.run_key(run, wrapped))
    return await in_slices(
        Item(run, seq, field, agent, decrypt(key_of(run, key), f"{run}.{seq}.{field}", sealed))
        for run, seq, field, agent, key, sealed in found
    )


async def read_items(
    source: Source, keys: Mapping[str, RunKey | None], refs: Iterable[str]
) -> dict[str, bytes]:
    """By ref, given each run's key. What is erased or damaged is left out."""
    wanted = unnest("wanted", [split_ref(ref) for ref in refs], *PLACE).c
    # A subquery, since for a join the planner may scan the whole table.
    stored = select(ContentRow.ciphertext).where(tuple_(*PLACE) == tuple_(*wanted))
    plain = {}
    for run, seq, field, sealed in await execute(source, pick(*wanted, stored.scalar_subquery())):
        ref = f"{run}.{seq}.{field}"
        if sealed and (text := decrypt(keys.get(run), ref, sealed)):
            plain[ref] = text
    return plain


async def read_refs(source: Source, keys: Keys, refs: Collection[str]) -> dict[str, bytes]:
    """As `read_items`, for a caller that has loaded none of their runs."""
    runs = pick(RunRow.id, RunRow.key).where(among(RunRow.id, {split_ref(ref)[0] for ref in refs}))
    run_keys = {}
    for run, wrapped in await execute(source, runs.where(col(RunRow.key).is_not(None))):
        with suppress(KeysError):
            run_keys[run] = keys.run_key(run, wrapped)
    return await read_items(source, run_keys, refs)


@query(as_tuple)
def _item_counts(runs: Iterable[str]) -> ClauseElement:
    found = pick(ContentRow.run_id, func.count()).where(among(ContentRow.run_id, runs), IS_RUNS_OWN)
    return found.group_by(ContentRow.run_id)


async def count_items(source: Source, runs: Iterable[str]) -> Counter[str]:
    """Of each run's own."""
    return Counter(dict(await _item_counts(source, runs)))


async def still_stored(source: Source, refs: Iterable[str]) -> list[str]:
    if not (places := [split_ref(ref) for ref in refs]):
        return []
    wanted = unnest("wanted", places, *PLACE).c
    found = select(func.concat_ws(".", *PLACE)).where(tuple_(*PLACE) == tuple_(*wanted))
    return sorted(await every(source, found))


async def steps_with_fields(source: Source, run: str, fields: Iterable[str]) -> list[Step]:
    """The steps of a run that still have content in one of these fields."""
    found = pick(*STEP).where(ContentRow.run_id == run, among(ContentRow.field, fields))
    return await rows(
        source, read_step, found.where(StepRow.run_id == run, StepRow.seq == ContentRow.seq)
    )


@query(str)
def opening_reasons(runs: Iterable[str]) -> ClauseElement:
    found = select(func.concat_ws(".", *PLACE)).where(among(ContentRow.run_id, runs), ~IS_RUNS_OWN)
    return found.order_by(*PLACE)


async def kept_reasons(source: Source, refs: Iterable[str]) -> dict[str, str]:
    """For each reason of an opening that outlived its run, its ref on the installation's chain."""
    kept = func.concat_ws(".", INSTALLATION, NotableRow.seq, "reason")
    is_kept = NotableRow.kind == literal(ReasonKept.kind, literal_execute=True)  # for the index
    found = pick(NotableRow.name, kept).where(is_kept, among(NotableRow.name, refs))
    return dict(await execute(source, found))
