"""Every policy version, by digest, so that all replicas judge a run by the same text."""

import asyncio
from collections import OrderedDict

from psycopg.types.json import Jsonb

from fuseone.policy.loading import compile_pack, pack_digest
from fuseone.policy.model import Policy
from fuseone.store.database import Connection, Database, fetch

NO_POLICY = Policy("", {}, {}, {}, {}, {})
KEPT_VERSIONS = 8  # whatever their size
KEPT_CHARACTERS = 6 * 2**20  # of the packs' text, which takes about 30 times as much once compiled


class PolicyCache:
    """When it is full, the version that was used longest ago goes."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._kept: OrderedDict[str, Policy] = OrderedDict()
        self._loading: dict[str, asyncio.Task[Policy]] = {}
        self._compiling = asyncio.Lock()  # each further thread would slow the event loop as much

    async def get(self, digest: str) -> Policy:
        """Raises KeyError if there is no such version, or its stored text was changed."""
        if policy := self._kept.get(digest):
            self._kept.move_to_end(digest)
            return policy
        if not digest:
            return NO_POLICY
        if digest not in self._loading:
            self._loading[digest] = asyncio.create_task(self._load(digest))
        return await asyncio.shield(self._loading[digest])

    async def _load(self, digest: str) -> Policy:
        try:
            rows = await self._database.fetch(
                "SELECT sources FROM policies WHERE digest = %s", [digest]
            )
            if not rows or pack_digest(rows[0][0]) != digest:
                raise KeyError(digest)
            async with self._compiling:
                return self._keep(await asyncio.to_thread(compile_pack, rows[0][0]))
        finally:
            del self._loading[digest]

    async def put(self, connection: Connection, policy: Policy) -> None:
        await fetch(
            connection,
            "INSERT INTO policies VALUES (%s, %s) ON CONFLICT DO NOTHING",
            [policy.digest, Jsonb(dict(policy.sources))],
        )
        self._keep(policy)

    def _keep(self, policy: Policy) -> Policy:
        self._kept[policy.digest] = policy
        size = sum(map(_size, self._kept.values()))
        while size > KEPT_CHARACTERS and len(self._kept) > KEPT_VERSIONS:
            size -= _size(self._kept.popitem(last=False)[1])
        return policy


def _size(policy: Policy) -> int:
    return max(sum(map(len, policy.sources.values())), 2000)
