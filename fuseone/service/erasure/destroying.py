"""Destroying keys and content, in the transaction that seals the record of it."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from fuseone.gate.commands.ending import cancel
from fuseone.gate.draft import Draft, World, split_ref
from fuseone.gate.state import NotLoadedError
from fuseone.service.core import Service
from fuseone.service.erasure.copies import copies_of_notes
from fuseone.service.erasure.scope import Scope
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import erasure_of
from fuseone.store.queries.content import opening_reasons, read_items
from fuseone.store.queries.erasure import Target, add_targets, delete_item, delete_runs_content
from fuseone.store.queries.subjects import add_traces, lock_notes
from fuseone.trail.acts import INSTALLATION, ReasonKept
from fuseone.trail.kinds import ContentErased
from fuseone.trail.values import Json

T = TypeVar("T")

# A run's requests wait for as long as its batch has it locked.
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


async def queue_note_copies(work: UnitOfWork, erasure: int, targets: list[Target]) -> None:
    """Call it before the targets are destroyed, which takes the index of their copies too."""
    await lock_notes(work, [each.run for each in targets])
    await add_targets(work, erasure, await copies_of_notes(work, targets))


async def destroy_runs(work: UnitOfWork, runs: list[Draft], record: ContentErased) -> Counter[str]:
    """Cancels those that are open. Returns how many items each run lost."""
    if not (ids := [run.state.id for run in runs]):
        return Counter()
    await _cancel(work, [run for run in runs if not run.state.ended])
    for run in runs:
        if not run.state.erased:
            run.seal(record)
    if traces := await Scope(work).traces_of(ids):
        await add_traces(work, traces)
    await _keep_opening_reasons(work, ids)
    return await delete_runs_content(work, ids)


async def _keep_opening_reasons(work: UnitOfWork, ids: list[str]) -> None:
    """Why someone looked at a run is the auditor's record, so it must outlive the run."""
    if refs := await opening_reasons(work, ids):
        [chain] = await load_runs(work, [INSTALLATION])
        for ref, text in (
            await read_items(work, {id: work.key_of(id) for id in ids}, refs)
        ).items():
            chain.seal(ReasonKept(ref, chain.keep("reason", Json(text))))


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


async def destroy_item(work: UnitOfWork, ref: str, record: ContentErased) -> tuple[int, int]:
    """Returns the step that says the item is erased, and 0 if it was gone already, or else 1."""
    if earlier := await erasure_of(work, ref):
        return earlier.seq, 0
    [run] = await load_runs(work, [split_ref(ref)[0]])
    await delete_item(work, ref)
    return run.seal(replace(record, ref=ref)), 1
