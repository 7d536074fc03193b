"""Logs the heads that commits have moved, and signs a checkpoint."""

from functools import partial
from time import time_ns

import structlog

from fuseone.service.core import Service
from fuseone.service.evidence.log import cover_all
from fuseone.service.jobs import every
from fuseone.store.log.tree import BrokenLogError
from fuseone.store.queries.evidence import any_unlogged, checkpoints_before

EVERY_S = 0.5

log = structlog.get_logger()


async def run(service: Service) -> None:
    await every(EVERY_S, partial(_sign_if_due, service))


async def _just_signed(service: Service) -> bool:
    """However many processes serve, only about one checkpoint is signed in each interval."""
    now_ms, latest = time_ns() // 1_000_000, await checkpoints_before(service.database, None, 1)
    return any(0 <= now_ms - each.at_ms <= EVERY_S * 800 for each in latest)


async def _sign_if_due(service: Service) -> None:
    if await any_unlogged(service.database) and not await _just_signed(service):
        try:
            await cover_all(service)
        except BrokenLogError as error:
            log.error("log_broken", problem=error.problem, hint="run `fuseone verify`")
