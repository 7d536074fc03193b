"""Reading many items of content. Nothing here is cached, so what is erased is gone at once."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sqlmodel import col, func, select, tuple_

from fuseone.gate.draft import split_ref
from fuseone.store.contents import decrypt
from fuseone.store.database import Source
from fuseone.store.keys import Keys, RunKey
from fuseone.store.queries.sql import execute, pick, unnest
from fuseone.store.tables import ContentRow, RunRow

PLACE = (col(ContentRow.run_id), col(ContentRow.seq), col(ContentRow.field))


class Item(NamedTuple):
    run: str
    seq: int
    field: str
    agent: str = ""
    raw: bytes | None = None  # absent where the stored bytes are damaged

    @property
    def ref(self) -> str:
        return f"{self.run}.{self.seq}.{self.field}"


async def items_after(
    source: Source, keys: Keys, after: Item, last_run: str, most_items: int, most_bytes: int
) -> list[Item]:
    """A page in order of place. It ends with the item that reaches `most_bytes`."""
    size = func.octet_length(ContentRow.ciphertext).label("size")
    ahead = pick(ContentRow, size).where(tuple_(*PLACE) > after[:3], ContentRow.run_id <= last_run)
    *row, own = ahead.order_by(*PLACE).limit(most_items).subquery().c
    before = func.sum(own).over(order_by=row[:3]) - own
    *place, sealed, bytes_before = pick(*row, before.label("before")).subquery().c
    page = pick(*place, RunRow.agent, RunRow.key, sealed).order_by(*place)
    found = await execute(source, page.where(RunRow.id == place[0], bytes_before < most_bytes))
    wrapped = {run: key for run, *_, key, _ in found if key}
    run_keys = {run: keys.run_key(run, key) for run, key in wrapped.items()}
    return [
        Item(run, seq, field, agent, decrypt(run_keys.get(run), f"{run}.{seq}.{field}", sealed))
        for run, seq, field, agent, _, sealed in found
    ]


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
