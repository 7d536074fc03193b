"""Erases the runs whose retention has passed."""

from datetime import UTC, datetime

from fuseone.service.core import Service
from fuseone.service.erasure.retention import sweep
from fuseone.service.jobs import every


async def run(service: Service) -> None:
    async def job() -> None:
        await sweep(service, datetime.now(UTC))

    await every(10, job)
