"""Which runs a caller may see. Every query over several agents' rows takes its filter from here."""

from typing import Protocol

from sqlalchemy import ColumnElement, Text, false, func, true, type_coerce
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import aliased
from sqlmodel import select

from fuseone.store.queries.sql import among
from fuseone.store.tables import RunRow, StepRow


class Viewer(Protocol):
    @property
    def agents(self) -> frozenset[str]:
        """Empty for a caller who sees every agent."""

    @property
    def id(self) -> str: ...

    @property
    def own_runs(self) -> bool: ...


def seen_by(who: Viewer, agent: object = RunRow.agent) -> ColumnElement[bool]:
    """`agent` is the column that says whose the row is. Outside `runs`, such a row sums all of an
    agent's runs, so a caller who sees only its own gets none."""
    agents = among(agent, who.agents) if who.agents else true()
    if not who.own_runs:
        return agents
    return agents & _started_by(who.id) if agent is RunRow.agent else false()


def _started_by(principal: str) -> ColumnElement[bool]:
    """A run's first step names its starters, so no column is kept up for this on each decision."""
    first = aliased(StepRow)
    step = func.convert_from(first.body, "UTF8").cast(JSONB)
    starters = func.coalesce(step["data"]["starters"], step["actor"], type_=JSONB)
    named = select(starters.has_key(type_coerce(principal, Text)))
    named = named.where(first.run_id == RunRow.id, first.seq == 1)
    return named.correlate_except(first).scalar_subquery()
