"""Requests that want the same thing at about the same time read it once."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from fuseone.store.pacing import metered

T = TypeVar("T")

KEPT_S = 1
MOST_KEPT = 32


class SharedReads:
    def __init__(self) -> None:
        self._reads: dict[Hashable, asyncio.Task[Any]] = {}

    async def share(self, key: Hashable, read: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """A failure is shared too, for as long as a result would be."""
        if (task := self._reads.get(key)) is None:
            if len(self._reads) >= MOST_KEPT:
                return await read()
            work = metered(read(), on_behalf_of=asyncio.current_task())
            task = self._reads[key] = asyncio.create_task(work)
            asyncio.get_running_loop().call_later(KEPT_S, self._reads.pop, key)
        answer: T = await asyncio.shield(task)
        return answer
