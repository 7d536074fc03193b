"""Finishes the erasures that a crash cut short, or that a legal hold kept waiting."""

from functools import partial

from fuseone.service.core import Service
from fuseone.service.erasure.progress import finish_abandoned
from fuseone.service.jobs import every


async def run(service: Service) -> None:
    await every(1, partial(finish_abandoned, service))
