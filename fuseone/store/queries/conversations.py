"""The model gateway's conversations, outside any change."""

from datetime import datetime

from sqlmodel import col, exists, select

from fuseone.store.database import Source
from fuseone.store.queries.sql import every, execute, pick
from fuseone.store.queries.visibility import Viewer, seen_by
from fuseone.store.tables import HistoryRow, RunRow


async def idle_conversations(source: Source, since: datetime, limit: int) -> list[str]:
    """Running runs that a gateway named itself, after their first turn, and so nobody will end."""
    own = exists().where(col(HistoryRow.run_id) == RunRow.id, col(HistoryRow.turn) == RunRow.id)
    idle = select(RunRow.id).where(RunRow.status == "running", RunRow.started_at < since)
    return await every(source, idle.where(RunRow.active_at < since, own).limit(limit))


async def tool_offers(source: Source, who: Viewer, agent: str, limit: int) -> list[tuple[str, int]]:
    """The run and step of the agent's newest `tools_offered` steps."""
    offers = pick(HistoryRow.run_id, HistoryRow.step).where(HistoryRow.kind == "tools")
    offers = offers.where(HistoryRow.run_id == RunRow.id, RunRow.agent == agent, seen_by(who))
    newest = offers.order_by(col(RunRow.started_at).desc(), col(HistoryRow.step).desc())
    return await execute(source, newest.limit(limit))
