"""Checks 11 and 12 for what is kept across runs: policies, sums, and rows of no run."""

from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from fuseone.gate.fold import TallyKey
from fuseone.store.database import Connection, fetch
from fuseone.store.log.walking import pages
from fuseone.verifier.policies import Policies
from fuseone.verifier.report import Check, Fault

_TALLIES = """
    SELECT CASE WHEN isfinite(day) THEN day - date 'epoch' END, agent, kind, name, measure, amount
    FROM tallies
"""
_BUDGETS = "SELECT name, spent_micros, held_micros FROM budgets"
_STRAY_CONTENT = """
    SELECT run_id, min(seq) FROM contents
    WHERE NOT EXISTS (SELECT FROM steps WHERE (run_id, seq) = (contents.run_id, contents.seq))
    GROUP BY run_id LIMIT 100
"""
_STRAY_CLAIMS = """
    SELECT run_id, (SELECT seq FROM runs WHERE id = run_id) FROM (
        SELECT run_id, generation, row_number() OVER (PARTITION BY key ORDER BY generation)
        FROM claims
    ) AS claim WHERE generation <> row_number LIMIT 100
"""
_WRONG_COUNTER = """
    SELECT counter FROM limit_counters FULL JOIN limit_shares USING (counter)
    GROUP BY counter, total
    HAVING total IS DISTINCT FROM coalesce(sum(amount) FILTER (WHERE at_ms >= since_ms), 0) LIMIT 1
"""

_read_amounts = msgspec.json.Decoder(list[tuple[int, str, str, str, str, int]]).decode


async def policy_faults(trail: Connection, policies: Policies) -> AsyncIterator[Fault]:
    for digest in list(policies.named):
        query = "SELECT sources::text FROM policies WHERE digest = %s"
        for (text,) in await fetch(trail, query, [digest]):
            try:
                files = msgspec.json.decode(text, type=dict[str, str])
            except ValueError:
                files = {}
            if fault := policies.offer(digest, files):
                yield fault
    for fault in policies.missing():
        yield fault


async def stray_rows(trail: Connection) -> AsyncIterator[Fault]:
    for run, seq in await fetch(trail, _STRAY_CONTENT):
        yield Fault(Check.CONTENT, "content is stored for a step that does not exist", run, seq)
    for run, seq in await fetch(trail, _STRAY_CLAIMS):
        yield Fault(Check.COPIES, "`claims` has a generation out of order", run, seq)
    for (counter,) in await fetch(trail, _WRONG_COUNTER):
        yield Fault(Check.COPIES, f"`limit_counters` disagrees with the steps: {counter!r}")


async def tally_fault(trail: Connection, expected: Counter[TallyKey]) -> Fault | None:
    stored: Counter[Any] = Counter()
    async for page in pages(trail, _TALLIES):
        stored.update({row[:-1]: row[-1] for row in page})
    async for page in pages(trail, "SELECT amounts::text FROM untallied"):
        try:
            for row in (row for (amounts,) in page for row in _read_amounts(amounts)):
                stored[row[:-1]] += row[-1]
        except ValueError:
            return Fault(Check.COPIES, "`untallied` has a malformed row")
    return _difference("tallies", expected, stored)


async def budget_fault(trail: Connection, expected: Counter[tuple[str, str]]) -> Fault | None:
    stored: Counter[Any] = Counter()
    for name, spent, held in await fetch(trail, _BUDGETS):
        stored.update({(name, "spent"): spent, (name, "held"): held})
    return _difference("budgets", expected, stored)


def _difference(table: str, expected: Counter[Any], stored: Counter[Any]) -> Fault | None:
    for key in (*expected, *stored):
        if stored[key] != expected[key]:
            found = f"{' '.join(map(str, key))} is {stored[key]}, not {expected[key]}"
            return Fault(Check.COPIES, f"`{table}` disagrees with the steps: {found}")
    return None
