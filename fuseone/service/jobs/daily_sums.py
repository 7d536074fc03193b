"""Adds what commits have counted to the daily sums."""

from functools import partial

from fuseone.service.core import Service
from fuseone.service.jobs import every

_MERGE = """
    WITH taken AS (
        DELETE FROM untallied
        WHERE ctid = ANY(ARRAY(SELECT ctid FROM untallied LIMIT 20000 FOR UPDATE SKIP LOCKED))
        RETURNING amounts
    )
    INSERT INTO tallies
    SELECT date 'epoch' + (entry ->> 0)::integer,
        entry ->> 1, entry ->> 2, entry ->> 3, entry ->> 4, sum((entry ->> 5)::bigint)
    FROM taken, jsonb_array_elements(amounts) AS entry
    GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5
    ON CONFLICT (day, agent, kind, name, measure)
    DO UPDATE SET amount = tallies.amount + excluded.amount
"""


async def run(service: Service) -> None:
    await every(0.5, partial(merge_tallies, service))


async def merge_tallies(service: Service) -> None:
    await service.database.fetch(_MERGE)
