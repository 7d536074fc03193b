"""One attempt at a request: the runs that it reads, and its drafts of them."""

from asyncio import Future
from collections import OrderedDict, deque
from collections.abc import Collection, Generator, Sequence
from functools import partial
from operator import attrgetter
from time import time_ns
from types import coroutine
from typing import Any, LiteralString

from msgspec import Struct
from psycopg.rows import TupleRow

from fuseone.gate.content_cache import ContentCache
from fuseone.gate.draft import Draft, split_ref
from fuseone.gate.limits import Share
from fuseone.gate.state import CONTENT, Fact, Facts, KnownRecord, RunState, StoredContent
from fuseone.policy.model import Policy
from fuseone.store import mirrors
from fuseone.store.append.counts import load_counts
from fuseone.store.append.loader import Loader, load
from fuseone.store.append.places import ANY_RUN, Place, load_places
from fuseone.store.database import Connection, Database, Parameters, fetch
from fuseone.store.keys import Keys, RunKey, decrypt
from fuseone.store.policies import NO_POLICY, PolicyCache
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.effort import affordable_bytes, spend_on_reading
from fuseone.trail.parts import Count
from fuseone.trail.values import Json

_steps, _content_bytes = attrgetter("steps"), attrgetter("content_bytes")

PREFETCHED_BYTES = 64 * 1024
_CONTENTS = """
    SELECT wanted.seq, wanted.field, length(ciphertext),
        CASE WHEN sum(length(ciphertext)) OVER () <= %s THEN ciphertext END
    FROM unnest(%s::integer[], %s::text[]) AS wanted (seq, field), LATERAL (
        SELECT ciphertext FROM contents
        WHERE run_id = %s AND seq = wanted.seq AND field = wanted.field OFFSET 0
    ) AS found
"""


class RunSnapshot(Struct):
    """A run as it stood at one head. It is right for as long as the head is."""

    state: RunState
    key: RunKey | None
    facts: dict[str, Fact | None]
    shared: int = 0  # while another process writes to it too, it is cheaper to read than to guess
    contents: dict[str, StoredContent | None] | None = None  # those loaded with it


def _contents_wanted(run: str, keys: Collection[str], facts: dict[str, Fact | None]) -> list[str]:
    """Fetching records' small results at once saves an attempt that would only ask for them."""
    refs = {key[1:] for key in keys if key[0] == CONTENT}
    for fact in facts.values():
        if type(fact) is KnownRecord and fact.size <= PREFETCHED_BYTES:
            refs.add(f"{run}.{fact.step}.result")
    return list(refs)


class EpochMovedError(Exception):
    """The installation's chain has a step that bears on decisions, and this process lacks it."""


class BlockedError(Exception):
    """Another session holds a lock. The attempt is repeated after a pause."""


class LedgerReader:
    """The side of the ledger that an attempt reads from: the database, and what is cached of it."""

    def __init__(self, database: Database, keys: Keys) -> None:
        self.database = database
        self.keys = keys
        self.policies = PolicyCache(database)
        self.loader = Loader(partial(load, database))
        self.count_loader = Loader(partial(load_counts, database))
        self.place_loader = Loader(partial(load_places, database))
        self.cache: OrderedDict[str, RunSnapshot] = OrderedDict()
        self.contents = ContentCache(max_bytes=16 * 2**20)
        self.installation = RunState(INSTALLATION)
        self.epoch = 0  # the last step of that chain that can bear on a decision
        self.latest = NO_POLICY
        # For each run or family that is being changed, the requests that wait behind that change.
        self.lines: dict[str, deque[Future[None]]] = {}

    @coroutine
    def yield_to_batch(self) -> Generator[None, None, None]:
        """Lets other requests come this far. A processor is quicker at code that it just ran."""
        if len(self.lines) > 3:
            yield


class UnitOfWork:
    __slots__ = (
        "actor",
        "connection",
        "drafts",
        "epoch",
        "fresh",
        "installation",
        "known",
        "latest",
        "ledger",
        "limits",
        "more",
        "now_ms",
        "wanted",
    )

    def __init__(
        self,
        ledger: LedgerReader,
        actor: str,
        wanted: dict[str, set[str]] | None,
        connection: Connection | None,
    ) -> None:
        """`wanted` names facts to load with each run. Without it, the cache is trusted."""
        self.ledger = ledger
        self.actor = actor
        self.wanted = wanted
        self.connection = connection  # given where the work runs in a transaction of its own
        self.installation = ledger.installation
        self.epoch = ledger.epoch
        self.latest = ledger.latest
        self.now_ms = time_ns() // 1_000_000
        self.fresh = True  # whether all that it read came from the database
        self.drafts: dict[str, Draft] = {}
        self.known: dict[str, RunSnapshot | None] = {}  # None: there is no such run
        self.more: list[tuple[str, Any]] = []
        self.limits: dict[str, int] = {}  # shared budgets that an admission must fit

    async def fetch(self, query: LiteralString, parameters: Parameters = ()) -> list[TupleRow]:
        if self.connection:
            return await fetch(self.connection, query, parameters)
        return await self.ledger.database.fetch(query, parameters)

    async def run(self, id: str) -> Draft | None:
        """The run, if there is one. The commit holds only if its head has not moved by then."""
        if id in self.drafts:
            return self.drafts[id]
        if not self._is_at_hand(id):
            await self._load([id])
        known = self.known[id]
        if known is None:
            return None
        return self._draft(known, await self.ledger.policies.get(known.state.policy))

    async def runs(self, ids: Collection[str]) -> list[Draft]:
        """As `run`, with one query for them all."""
        if missing := [id for id in ids if not self._is_at_hand(id)]:
            await self._load(missing)
        return [run for id in ids if (run := await self.run(id))]

    async def family(self, run: Draft) -> None:
        """Loads every run that links lead to."""
        seen, level = {run.state.id}, [run]
        while ids := {id for each in level for id in each.state.relatives} - seen:
            seen |= ids
            level = await self.runs(ids)

    def create(self, id: str) -> Draft:
        """A new run under today's policy. The commit holds only if the id is free."""
        key = self.ledger.keys.new_run_key(id, self.installation.wrapping_key)
        return self._draft(RunSnapshot(RunState(id), key, {}), self.latest)

    def _draft(self, known: RunSnapshot, policy: Policy) -> Draft:
        state, digests = known.state, known.key.digests if known.key else None
        facts = Facts(known.facts if state.seq else None)
        facts.source = self.ledger.contents.get
        if known.contents:
            facts.contents.update(known.contents)
        self.known[state.id] = known
        self.drafts[state.id] = Draft(state, facts, digests, policy, self.actor, self.now_ms)
        return self.drafts[state.id]

    def _is_at_hand(self, id: str) -> bool:
        """Takes the run from the cache, if that is trusted."""
        if id in self.known:
            return True
        cached = self.ledger.cache.get(id) if self.wanted is None else None
        if cached is None or cached.shared:
            return False
        self.known[id], self.fresh = cached, False
        return True

    async def _load(self, ids: list[str]) -> None:
        # What an earlier attempt read is likely to be read again, and comes in the same query.
        again = {id: keys for id, keys in (self.wanted or {}).items() if id not in self.known}
        ledger, wanted = self.ledger, dict.fromkeys(ids, ()) | again
        rows = await (
            load(self.connection, [wanted]) if self.connection else ledger.loader.submit(wanted)
        )
        if rows.epoch not in (None, self.epoch):
            raise EpochMovedError
        for id, keys in wanted.items():
            self.known[id] = None
            if id in rows.runs:
                state, wrapped = rows.runs[id]
                values = {key: rows.facts.get((id, key)) for key in keys if key[0] != CONTENT}
                facts: dict[str, Fact | None] = {
                    key: mirrors.decode_fact(v) if v else None for key, v in values.items()
                }
                known = RunSnapshot(mirrors.decode_state(state), self._key(id, wrapped), facts)
                self.known[id] = known
                if refs := _contents_wanted(id, keys, facts) if keys else None:
                    known.contents = await self._load_contents(known, refs)

    async def _load_contents(
        self, run: RunSnapshot, refs: list[str]
    ) -> dict[str, StoredContent | None]:
        """An item that is gone or damaged is None."""
        cache, erasures = self.ledger.contents, run.state.erasures
        found = {ref: cache.get((ref, erasures)) for ref in refs}
        places = [split_ref(ref) for ref in refs if found[ref] is None]
        if not (places and run.key):
            return found
        columns = [[seq for _, seq, _ in places], [field for _, _, field in places]]
        rows = await self.fetch(_CONTENTS, [affordable_bytes(), *columns, run.state.id])
        spend_on_reading(sum(size for _, _, size, _ in rows))
        for seq, field, _, ciphertext in rows:
            ref = f"{run.state.id}.{seq}.{field}"
            if text := decrypt(run.key, ref, ciphertext):
                found[ref] = content = StoredContent(Json(text))
                cache.put((ref, erasures), content)
        return found

    def _key(self, id: str, wrapped: bytes | None) -> RunKey | None:
        cached = self.ledger.cache.get(id)
        if cached and cached.key and cached.key.wrapped == wrapped:
            return cached.key
        return self.ledger.keys.run_key(id, wrapped) if wrapped else None

    async def counts(self, shares: Sequence[Share]) -> tuple[Count, ...]:
        """What is used of these limits. Requests that come together share one query."""
        ledger = self.ledger
        windows = [(ledger.keys.digest("limit", share.key), share.since_ms) for share in shares]
        used = await (
            load_counts(self, [windows]) if self.connection else ledger.count_loader.submit(windows)
        )
        pairs = zip(shares, windows, strict=True)
        return tuple([share.counted(window[0], used[window]) for share, window in pairs])

    async def places(self, digests: Collection[str], run: str | None = None) -> list[Place]:
        """Where conversations have had these digests: in one run, or in any."""
        if not (wanted := [(digest, run or ANY_RUN) for digest in digests]):
            return []
        loader = self.ledger.place_loader
        found = await (load_places(self, [wanted]) if self.connection else loader.submit(wanted))
        return [place for each in wanted for place in found[each]]

    async def check_epoch(self) -> None:
        """For an answer that rests on the installation's chain alone and seals nothing."""
        if await self.fetch("SELECT seq FROM epoch") != [(self.epoch,)]:
            raise EpochMovedError

    @property
    def is_certain(self) -> bool:
        """Whether an answer that seals nothing may rest on what was read."""
        return self.fresh and not any(draft.facts.assumed for draft in self.drafts.values())

    def key_of(self, id: str) -> RunKey | None:
        known = self.known[id]
        return known.key if known else None

    @property
    def seals_anything(self) -> bool:
        return any(map(_steps, self.drafts.values()))

    @property
    def content_bytes(self) -> int:
        return sum(map(_content_bytes, self.drafts.values()))
