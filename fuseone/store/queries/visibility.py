"""Which runs a caller may see. Every query over several agents' rows takes its filter from here."""

from typing import Protocol

from sqlalchemy import ColumnElement, true

from fuseone.store.queries.sql import among
from fuseone.store.tables import RunRow


class Viewer(Protocol):
    @property
    def agents(self) -> frozenset[str]:
        """Empty for a caller who sees every agent."""


def seen_by(who: Viewer, agent: object = RunRow.agent) -> ColumnElement[bool]:
    """`agent` is the column that says whose the row is."""
    return among(agent, who.agents) if who.agents else true()
