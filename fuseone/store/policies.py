"""Every policy version, by digest, so that all replicas judge a run by the same text."""

import asyncio

from psycopg.types.json import Jsonb

from fuseone.policy.loading import compile_pack, pack_digest
from fuseone.policy.model import Policy
from fuseone.store.database import Connection, Database, fetch

NO_POLICY = Policy("", {}, {}, {}, {}, {})
MAX_KEPT = 32


class PolicyCache:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._kept = {"": NO_POLICY}
        self._compiling = asyncio.Lock()

    async def get(self, digest: str) -> Policy:
        """Raises KeyError if there is no such version, or its stored text was changed."""
        return self._kept.get(digest) or await self._load(digest)

    async def _load(self, digest: str) -> Policy:
        async with self._compiling:
            if policy := self._kept.get(digest):
                return policy
            if not digest:
                return NO_POLICY
            rows = await self._database.fetch(
                "SELECT sources FROM policies WHERE digest = %s", [digest]
            )
            if not rows or pack_digest(rows[0][0]) != digest:
                raise KeyError(digest)
            return self._keep(await asyncio.to_thread(compile_pack, rows[0][0]))

    async def put(self, connection: Connection, policy: Policy) -> None:
        await fetch(
            connection,
            "INSERT INTO policies VALUES (%s, %s) ON CONFLICT DO NOTHING",
            [policy.digest, Jsonb(dict(policy.sources))],
        )
        self._keep(policy)

    def _keep(self, policy: Policy) -> Policy:
        self._kept[policy.digest] = policy
        if len(self._kept) > MAX_KEPT:
            del self._kept[next(iter(self._kept))]
        return policy
