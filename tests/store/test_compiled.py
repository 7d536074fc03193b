"""A query's SQL is written once, and never holds one caller's values for the next."""

import asyncio

from sqlmodel import select

from fuseone.service.callers import Caller
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.sql import among
from fuseone.store.queries.visibility import seen_by
from fuseone.store.tables import RunRow


class Echo:
    async def fetch(self, sql, parameters):
        return [(sql, [value for name, value in parameters.items() if f"%({name})s" in sql])]


def test_callers_share_a_statement_and_none_of_its_values():
    built = []

    @query(as_tuple)
    def runs(who, ids, status):
        built.append(status)
        found = select(RunRow.id).where(among(RunRow.id, ids), seen_by(who))
        return found.where(not status or RunRow.status == status)

    def asked(agents, *arguments):
        who = Caller("id", "name", frozenset({"auditor"}), agents=frozenset(agents))
        return asyncio.run(runs(Echo(), who, *arguments))[0]

    everything, first = asked([], ["a"], None), asked(["sales"], ["a"], None)
    second, third = asked(["support"], {"b"}, None), asked(["support"], ["b"], "parked")

    assert "runs.agent" not in everything[0] and "runs.agent" in first[0]
    assert second == (first[0], [["b"], ["support"]])
    assert third[1] == [["b"], ["support"], "parked"]
    assert len(built) == 3
