"""What some requests read and write, packed for one call of `commit_batch`."""

from collections.abc import Sequence
from typing import Any

import msgspec
from psycopg import AsyncRawCursor

from fuseone.gate.draft import Draft
from fuseone.gate.fold import TallyKey
from fuseone.store import mirrors
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Connection
from fuseone.trail.events import EVENTS
from fuseone.trail.kinds import GateDecided
from fuseone.trail.seal import to_time

Rows = list[tuple[Any, ...]]

# It writes all the requests' steps and gives null, or none and gives the stale ones' positions.
COMMIT = b"""
    SELECT CASE WHEN $1::jsonb ? 'shares'
        THEN commit_limited_batch($1, $2::bytea) ELSE commit_batch($1, $2) END
"""
_encode = msgspec.json.Encoder().encode


class _Lists(msgspec.Struct, omit_defaults=True):
    """The SQL function takes each row's columns by position."""

    reads: Rows = []
    absent: Rows = []
    heads: Rows = []
    steps: Rows = []
    contents: Rows = []
    facts: Rows = []
    amounts: Rows = []
    shares: list[dict[str, Any]] = []
    more: dict[str, list[Any]] = {}  # the lists of `append_rarer_rows`


class _Batch:
    """Bodies and ciphertext are laid end to end, apart from the JSON, which gives their places."""

    def __init__(self) -> None:
        self.lists = _Lists()
        self.bulk: list[bytes] = []
        self.size = 0
        self.tallies: dict[TallyKey, int] = {}

    def add(self, request: int, work: UnitOfWork) -> None:
        lists, epoch = self.lists, work.epoch
        for id, draft in work.drafts.items():
            lists.reads.append((request, id, draft.base.seal if draft.base.seq else None, epoch))
            for key in draft.facts.assumed:
                lists.absent.append((request, id, key))
            if draft.steps:
                self._add_steps(id, draft)
                self._add_contents(id, draft, work)
                self._add_state(id, draft)
            for budget, (spent, held) in draft.draws.items():
                draw = {"name": budget, "spent": spent, "held": held, "request": request}
                self._add_rare("draws", draw | {"most": work.limits.get(budget)})
            if draft.shares:
                self._add_shares(request, draft)
        for name, row in work.more:
            self._add_rare(name, row)

    def _add_steps(self, id: str, draft: Draft) -> None:
        rows, bulk, start = self.lists.steps, self.bulk, self.size
        for step in draft.steps:
            size = len(step.body)
            rows.append((id, step.seq, step.seal, start, size))
            bulk.append(step.body)
            start += size
            if notable := mirrors.notable(step):
                self._add_rare("notable", notable)
            if step.data.kind in EVENTS:
                self._add_rare("events", {"run_id": id, "seq": step.seq, "at": to_time(step.at_ms)})
        self.size = start

    def _add_contents(self, id: str, draft: Draft, work: UnitOfWork) -> None:
        key, state = work.key_of(id), draft.state
        if key and not draft.base.seq:
            row = {"id": id, "agent": state.agent, "policy": state.policy, "key": key.wrapped}
            self._add_rare("runs", row | {"started_at": to_time(state.started_ms)})
        for seq, field, plain in draft.contents:
            assert key, "a draft with no key keeps no content"
            sealed = key.encrypt(f"{id}.{seq}.{field}", plain)
            self.lists.contents.append((id, seq, field, self.size, len(sealed)))
            self.bulk.append(sealed)
            self.size += len(sealed)

    def _add_state(self, id: str, draft: Draft) -> None:
        state, encode, tallies = draft.state, mirrors.encode, self.tallies
        self.lists.heads.append(
            (id, state.seq, state.seal, encode(state), *mirrors.standing(state))
        )
        for name, fact in draft.facts.changed.items():
            self.lists.facts.append((id, name, fact.due_ms, encode(fact)))
        for key, amount in draft.tallies.items():
            tallies[key] = tallies.get(key, 0) + amount

    def _add_shares(self, request: int, draft: Draft) -> None:
        admitted = {
            count.counter: count
            for step in draft.steps
            if isinstance(step.data, GateDecided) and step.data.verdict == "allow"
            for count in step.data.counts
        }
        for (counter, seq, at_ms), amount in draft.shares.items():
            row = {"request": request, "run_id": draft.state.id, "seq": seq, "counter": counter}
            row |= {"at_ms": at_ms, "amount": amount}
            if count := admitted.get(counter):
                # One that is admitted though it does not fit has been approved by a person.
                most = count.max_micros if count.fits else None
                row |= {"start_ms": count.since_ms, "most": most}
            self.lists.shares.append(row)

    def _add_rare(self, name: str, row: object) -> None:
        self.lists.more.setdefault(name, []).append(row)


async def commit_alone(connection: Connection, work: UnitOfWork) -> bool:
    """Outside any batch. False, with nothing written, if what it read was stale."""
    batch, bulk = pack([work])
    cursor = await AsyncRawCursor(connection).execute(COMMIT, (batch.decode(), bulk))
    return await cursor.fetchone() == (None,)


def pack(works: Sequence[UnitOfWork]) -> tuple[bytes, bytes]:
    """The parameters of `COMMIT`. No two of the works may have read the same run."""
    batch = _Batch()
    for request, work in enumerate(works):
        batch.add(request, work)
    batch.lists.amounts = [(*key, amount) for key, amount in batch.tallies.items() if amount]
    return _encode(batch.lists), b"".join(batch.bulk)
