"""Notices when a later release migrates the database, after which this one must not decide."""

from fuseone.service.core import Service
from fuseone.service.jobs import every


async def run(service: Service) -> None:
    await every(1, service.readiness.check_schema)
