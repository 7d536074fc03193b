"""A semaphore whose waiters pass in order of rank, and whose size may change."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from heapq import heappop, heappush
from itertools import count


class Turnstile:
    def __init__(self, size: Callable[[], int]) -> None:
        self._size = size
        self._inside = 0
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = count()

    @asynccontextmanager
    async def passing(self, rank: float) -> AsyncIterator[None]:
        """The lowest rank goes first. Whoever leaves and comes straight back keeps that right."""
        if self._inside < self._size() and not (self._waiting and self._waiting[0][0] < rank):
            self._inside += 1
        else:
            let_in = asyncio.get_running_loop().create_future()
            heappush(self._waiting, (rank, next(self._arrivals), let_in))
            self._let_in()
            try:
                await let_in
            except asyncio.CancelledError:
                if not let_in.cancelled():
                    self._leave()
                raise
        try:
            yield
        finally:
            self._leave()

    def _leave(self) -> None:
        self._inside -= 1
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._let_in)

    def _let_in(self) -> None:
        while self._waiting and self._inside < self._size():
            if not (let_in := heappop(self._waiting)[2]).cancelled():
                self._inside += 1
                let_in.set_result(None)
