"""The log as callers see it: checkpoints, proofs, and the record of a restore."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from fuseone.gate.draft import Draft
from fuseone.gate.errors import InvalidError, NotFoundError
from fuseone.gate.requests import Request
from fuseone.service.callers import READERS, Caller
from fuseone.service.core import Service, is_run_id, no_such_run
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Connection
from fuseone.store.log import tree
from fuseone.store.log.growth import log_waiting
from fuseone.store.queries.evidence import checkpoints_before, count_unlogged
from fuseone.store.queries.runs import length_of
from fuseone.trail.acts import INSTALLATION, DatabaseRestored
from fuseone.trail.seal import to_datetime
from fuseone.verifier.entries import head_entry
from fuseone.verifier.notes import Checkpoint, to_base64

Size = Annotated[int, Meta(ge=1, lt=2**53)]


class CheckpointView(Struct):
    size: int
    at: datetime
    note: str


class CheckpointRange(Request):
    before: Size | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class CheckpointPage(Struct):
    checkpoints: list[CheckpointView]  # newest first
    next: int | None


class LogStatus(Struct):
    origin: str
    keys: list[str]  # the verifier keys in use, newest last
    retired_keys: list[str]
    latest: CheckpointView | None
    commits_waiting: int


class ConsistencyQuery(Request):
    old: Size
    size: Size | None = None


class ConsistencyProof(Struct):
    old: int
    size: int
    proof: list[str]


class InclusionQuery(Request):
    step: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    size: Size | None = None


class InclusionProof(Struct):
    """Of the first head at or after the step. The steps between link to it through `prev`."""

    run: str
    seq: int
    seal: str
    entry: str
    position: int
    size: int
    proof: list[str]


async def cover_all(service: Service) -> Checkpoint:
    """A checkpoint that covers every step committed so far."""
    async with service.database.connection() as connection:
        return require_checkpoint(await log_waiting(connection, service.keys))


def require_checkpoint(checkpoint: Checkpoint | None) -> Checkpoint:
    if checkpoint is None:
        raise tree.BrokenLogError("it has no checkpoint")
    return checkpoint


async def get_checkpoint(service: Service, who: Caller) -> Checkpoint:
    async with service.reports.connection() as connection:
        latest = await tree.latest_checkpoint(connection)
    return latest or await cover_all(service)


async def list_checkpoints(service: Service, who: Caller, query: CheckpointRange) -> CheckpointPage:
    who.require("auditor")
    page = await _checkpoints(service, query.before, query.limit + 1)
    more = len(page) > query.limit
    return CheckpointPage(page[: query.limit], page[-2].size if more else None)


async def _checkpoints(service: Service, before: int | None, limit: int) -> list[CheckpointView]:
    rows = await checkpoints_before(service.reports, before, limit)
    return [CheckpointView(row.size, to_datetime(row.at_ms), row.note) for row in rows]


async def log_status(service: Service, who: Caller) -> LogStatus:
    keys = service.keys
    keys.reload()
    latest = next(iter(await _checkpoints(service, None, 1)), None)
    waiting = await count_unlogged(service.reports)
    held = keys.secrets
    return LogStatus(held.origin, keys.names("signing"), held.retired, latest, waiting)


async def prove_consistency(
    service: Service, who: Caller, query: ConsistencyQuery
) -> ConsistencyProof:
    async with service.reports.connection() as connection:
        size = await _size(connection, query.size)
        if query.old > size:
            raise InvalidError("invalid_size", f"`old` may be at most `size`, which is {size}.")
        proof = await tree.consistency_proof(connection, query.old, size)
    return ConsistencyProof(query.old, size, [to_base64(one) for one in proof])


async def prove_inclusion(
    service: Service, who: Caller, run: str, query: InclusionQuery
) -> InclusionProof:
    """Without a step, the run's last logged head is proved."""
    await require_visible(service, who, run)
    async with service.reports.connection() as connection:
        size = await _size(connection, query.size)
        head = await tree.head_over(connection, run, query.step, size)
        if head is None:
            detail = f"The log's first {size} leaves do not cover it. A new step takes two seconds."
            raise NotFoundError("not_logged", detail)
        position, _, seq, seal = head
        proof = [to_base64(one) for one in await tree.inclusion_proof(connection, position, size)]
    entry = head_entry(run, seq, seal.hex())
    return InclusionProof(run, seq, seal.hex(), entry, position, size, proof)


async def require_visible(service: Service, who: Caller, run: str) -> int:
    """Returns the run's length. Does not decode it, so works on one that was tampered with."""
    if run == INSTALLATION:
        who.require_everywhere("auditor")
    who.require(*READERS)
    length = (
        await length_of(service.reports, who, run)
        if is_run_id(run) or run == INSTALLATION
        else None
    )
    if length is None:
        raise no_such_run()
    return length


async def _size(connection: Connection, asked: int | None) -> int:
    size = await tree.logged_size(connection)
    if asked and asked > size:
        raise InvalidError("invalid_size", f"The log has {size} leaves, not {asked}.")
    return asked or size


async def record_restore(service: Service, who: Caller, reason: str) -> DatabaseRestored:
    """Seals where the restored log stops. Call it before any replica serves again."""
    who.require_everywhere("admin")

    async def operation(work: UnitOfWork, chain: Draft) -> DatabaseRestored:
        assert work.connection
        found = await tree.latest_checkpoint(work.connection)
        size, root = (found.size, to_base64(found.root)) if found else (0, "")
        restored = DatabaseRestored(size, root, chain.keep_text("reason", reason))
        chain.seal(restored)
        return restored

    restored = await service.act(who, operation)
    async with service.database.connection() as connection:
        # The backup may be older than the signing key.
        await log_waiting(connection, service.keys, also_trusted=service.keys.retired_keys)
    return restored
