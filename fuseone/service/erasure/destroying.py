"""Destroying keys and content, in the transaction that seals the record of it."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from fuseone.gate.commands.ending import cancel
from fuseone.gate.draft import Draft, World, split_ref
from fuseone.gate.state import NotLoadedError
from fuseone.service.core import Service
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import erasure_of
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.kinds import ContentErased

T = TypeVar("T")

# The Gate waits for a run that is locked, and so do the requests committed together with its.
RUNS_A_BATCH = 20


async def in_batch(
    service: Service,
    actor: str,
    runs: Iterable[str],
    operation: Callable[[UnitOfWork], Awaitable[T]],
) -> T:
    """Locks the installation's chain too, so a batch sees every legal hold that was answered.

    The Gate only reads that chain, and does not wait for it.
    """
    return await service.ledger.transact([INSTALLATION, *runs], actor, operation)


async def load_runs(work: UnitOfWork, ids: Iterable[str]) -> list[Draft]:
    return [run for id in ids if (run := await work.run(id))]


async def destroy_runs(work: UnitOfWork, runs: list[Draft], record: ContentErased) -> Counter[str]:
    """Cancels those that are open. Returns how many items each run lost."""
    await _cancel(work, [run for run in runs if not run.state.ended])
    for run in runs:
        if not run.state.erased:
            run.seal(record)
    rows = await work.fetch(
        """
        WITH keys AS (UPDATE runs SET key = NULL WHERE id = ANY(%(runs)s)),
            tags AS (DELETE FROM subjects WHERE run_id = ANY(%(runs)s)),
            memory AS (DELETE FROM notes WHERE run_id = ANY(%(runs)s)),
            items AS (DELETE FROM contents WHERE run_id = ANY(%(runs)s) RETURNING run_id)
        SELECT run_id, count(*) FROM items GROUP BY run_id
        """,
        {"runs": [run.state.id for run in runs]},
    )
    return Counter(dict(rows))


async def _cancel(work: UnitOfWork, runs: list[Draft]) -> None:
    for run in runs:
        await work.family(run)
    world, lacking = World(work.drafts, work.latest), None
    for run in runs:
        try:
            cancel(run, "erased", world)
        except NotLoadedError as error:
            lacking = error  # going on lets one more attempt load what all the runs lack
    if lacking:
        raise lacking


async def destroy_item(work: UnitOfWork, ref: str, erasure: int) -> tuple[int, int]:
    """Returns the step that says the item is erased, and 0 if it was gone already, or else 1."""
    id, seq, field = split_ref(ref)
    if earlier := await erasure_of(work, ref):
        return earlier.seq, 0
    [run] = await load_runs(work, [id])
    await work.fetch(
        "DELETE FROM contents WHERE run_id = %s AND seq = %s AND field = %s", [id, seq, field]
    )
    if field == "arguments":
        await work.fetch("DELETE FROM notes WHERE run_id = %s AND seq = %s", [id, seq])
    return run.seal(ContentErased("request", erasure, ref)), 1
