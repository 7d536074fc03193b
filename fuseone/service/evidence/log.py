"""The log as callers see it: checkpoints, proofs, and the record of a restore."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from fuseone.gate.draft import Draft
from fuseone.gate.errors import InvalidError, NotFoundError
from fuseone.gate.requests import Request
from fuseone.service.callers import Caller
from fuseone.service.core import Service, is_run_id, no_such_run
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Connection, fetch
from fuseone.store.log import tree
from fuseone.store.log.growth import log_waiting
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
    rows = await service.reports.fetch(
        "SELECT size, at_ms, note FROM checkpoints WHERE size < %s ORDER BY size DESC LIMIT %s",
        [query.before or 2**53, query.limit + 1],
    )
    page = [CheckpointView(size, to_datetime(at_ms), note) for size, at_ms, note in rows]
    more = len(page) > query.limit
    return CheckpointPage(page[: query.limit], page[-2].size if more else None)


async def log_status(service: Service, who: Caller) -> LogStatus:
    keys = service.keys
    keys.reload()
    rows = await service.reports.fetch(
        "SELECT size, at_ms, note FROM checkpoints ORDER BY size DESC LIMIT 1"
    )
    latest = CheckpointView(rows[0][0], to_datetime(rows[0][1]), rows[0][2]) if rows else None
    [(waiting,)] = await service.reports.fetch("SELECT count(*) FROM unlogged")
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


async def require_visible(service: Service, who: Caller, run: str) -> None:
    """Does not decode the run, so that it works on one that was tampered with."""
    if run == INSTALLATION:
        who.require_everywhere("auditor")
        return
    who.require("auditor", "approver", "integrator")
    query = "SELECT agent FROM runs WHERE id = %s"
    rows = await service.reports.fetch(query, [run]) if is_run_id(run) else []
    if not (rows and who.sees(rows[0][0])):
        raise no_such_run()


async def _size(connection: Connection, asked: int | None) -> int:
    [(size,)] = await fetch(connection, "SELECT coalesce(max(size), 0) FROM checkpoints")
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
