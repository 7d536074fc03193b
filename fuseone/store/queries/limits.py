"""The calls that a limit has counted."""

from typing import NamedTuple

from sqlmodel import col

from fuseone.store.database import Source
from fuseone.store.queries.sql import pick, rows
from fuseone.store.queries.visibility import Viewer, seen_by
from fuseone.store.tables import LimitShareRow, RunRow


class CountedCall(NamedTuple):
    run: str
    step: int
    at_ms: int
    amount_micros: int  # 0 once it has been given back


async def counted_calls(
    source: Source, who: Viewer, counter: str, since_ms: int, until_ms: int, limit: int
) -> list[CountedCall]:
    """Newest first. Both times are included."""
    share = LimitShareRow
    found = pick(share.run_id, share.seq, share.at_ms, share.amount).where(
        share.counter == counter,
        col(share.at_ms).between(since_ms, until_ms),
        RunRow.id == share.run_id,
        seen_by(who),
    )
    return await rows(source, CountedCall, found.order_by(col(share.at_ms).desc()).limit(limit))
