"""Logs the heads that commits have moved, and signs a checkpoint."""

from functools import partial
from time import time_ns

import structlog

from fuseone.service.core import Service
from fuseone.service.evidence.log import cover_all
from fuseone.service.jobs import every
from fuseone.store.log.tree import BrokenLogError

EVERY_S = 0.5

# However many processes serve, only about one checkpoint is signed in each interval.
_DUE = """
    SELECT EXISTS (SELECT FROM unlogged) AND NOT EXISTS (
        SELECT FROM (SELECT at_ms FROM checkpoints ORDER BY size DESC LIMIT 1) AS latest
        WHERE at_ms BETWEEN %(now)s::bigint - %(gap)s AND %(now)s
    )
"""

log = structlog.get_logger()


async def run(service: Service) -> None:
    await every(EVERY_S, partial(_sign_if_due, service))


async def _sign_if_due(service: Service) -> None:
    times = {"now": time_ns() // 1_000_000, "gap": int(EVERY_S * 800)}
    if await service.database.fetch(_DUE, times) == [(True,)]:
        try:
            await cover_all(service)
        except BrokenLogError as error:
            log.error("log_broken", problem=error.problem, hint="run `fuseone verify`")
