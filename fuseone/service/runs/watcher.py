"""Long polls. One query watches every awaited run, so they work across processes and poolers."""

import asyncio
from contextlib import suppress

from fuseone.gate.errors import UnavailableError
from fuseone.store.append.lookups import lengths
from fuseone.store.database import Database
from fuseone.store.log.tree import logged_size

LOOK_EVERY_S = 0.1
MAX_WAITING = 10_000
LOG = "$log"  # in place of a run, awaits the growth of the Merkle log


class Watcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[asyncio.Event, tuple[str, int]] = {}
        self._looking: asyncio.Task[None] | None = None
        self.draining = False

    async def until_moved(self, run: str, seq: int, timeout_s: float) -> None:
        """Returns when the run has a step after `seq`, time is up, or the service is stopping."""
        if len(self._waiting) >= MAX_WAITING:
            raise UnavailableError("overloaded", "Too many requests are waiting. Try again.")
        moved = asyncio.Event()
        self._waiting[moved] = (run, seq)
        self._looking = self._looking or asyncio.create_task(self._look())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(moved.wait(), timeout_s)
        finally:
            del self._waiting[moved]

    async def _look(self) -> None:
        try:
            while self._waiting:
                await asyncio.sleep(LOOK_EVERY_S)
                waiting = list(self._waiting.items())
                heads = await self._heads([run for _, (run, _) in waiting])
                for moved, (run, seq) in waiting:
                    if self.draining or heads.get(run) != seq:
                        moved.set()
        finally:
            self._looking = None

    async def _heads(self, runs: list[str]) -> dict[str, int]:
        try:
            heads = await lengths(self._database, runs)
            if LOG in runs:
                async with self._database.connection() as connection:
                    heads[LOG] = await logged_size(connection)
        except UnavailableError:
            return {}  # wakes everybody, and each then meets the outage itself
        return heads
