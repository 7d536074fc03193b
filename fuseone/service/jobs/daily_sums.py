"""Adds what commits have counted to the daily sums."""

from functools import partial

from fuseone.service.core import Service
from fuseone.service.jobs import every
from fuseone.store.queries import costs


async def run(service: Service) -> None:
    await every(0.5, partial(merge_tallies, service))


async def merge_tallies(service: Service) -> None:
    await costs.merge_tallies(service.database)
