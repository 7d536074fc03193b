"""Carrying out an ordered erasure. Any process can take it up at any point."""

from functools import partial

from fuseone.gate.draft import Draft, split_ref
from fuseone.service.callers import SERVICE
from fuseone.service.core import Service
from fuseone.service.erasure.copies import moved_reasons
from fuseone.service.erasure.destroying import (
    RUNS_A_BATCH,
    destroy_item,
    destroy_runs,
    in_batch,
    load_runs,
    queue_note_copies,
)
from fuseone.service.erasure.scope import Scope, whole
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Source
from fuseone.store.queries import erasure as erasures
from fuseone.store.queries.erasure import Taken, Target
from fuseone.store.queries.sql import get
from fuseone.store.tables import ErasureRow
from fuseone.trail.acts import ErasureCompleted
from fuseone.trail.kinds import ContentErased
from fuseone.trail.parts import Link

# Each look takes the subject's runs that began meanwhile. A subject may never stop beginning them.
MOST_LOOKS = 10
RETENTION = 0  # stands for an erasure's id on the copies of notes whose runs have expired


async def carry_out(service: Service, actor: str, erasure: int) -> list[int]:
    """Completes the erasure, or returns the legal holds that keep the rest of it waiting."""
    looks = 0
    while True:
        if holds := await erase_all_unheld(service, actor, erasure):
            return holds
        looks += 1
        if looks <= MOST_LOOKS and await _look_again(service, erasure):
            continue
        if await service.act(SERVICE, partial(_complete, erasure)):
            return []


async def erase_all_unheld(service: Service, actor: str, erasure: int) -> list[int]:
    """Returns the holds over what is left."""
    while True:
        left = await erasures.targets_left(service.reports, erasure)
        held = await Scope(service.reports).holds_over(left)
        if not (free := [each for each in left if each not in held]):
            return sorted({id for ids in held.values() for id in ids})
        for start in range(0, len(free), RUNS_A_BATCH):
            await erase_batch(service, actor, erasure, free[start : start + RUNS_A_BATCH])


async def erase_batch(service: Service, actor: str, erasure: int, targets: list[Target]) -> None:
    await in_batch(
        service, actor, {each.run for each in targets}, partial(_erase, erasure, targets)
    )


async def _erase(erasure: int, wanted: list[Target], work: UnitOfWork) -> None:
    # Another process, or a hold, may have come first.
    left = await erasures.targets_left(work, erasure, among_these=wanted)
    held = await Scope(work).holds_over(left)
    targets = [each for each in left if each not in held]
    items = [each.ref for each in targets if each.ref]
    await queue_note_copies(work, erasure, targets)
    moved = [Target(split_ref(ref)[0], ref, "copy") for ref in await moved_reasons(work, items)]
    await erasures.add_targets(work, erasure, moved)
    record = (
        ContentErased("retention") if erasure == RETENTION else ContentErased("request", erasure)
    )
    taken = [Taken(split_ref(ref)[0], ref, *await destroy_item(work, ref, record)) for ref in items]
    runs = await load_runs(work, [each.run for each in targets if not each.ref])
    lost = await destroy_runs(work, runs, record)
    taken += [Taken(run.state.id, "", run.state.erased, lost[run.state.id]) for run in runs]
    await erasures.mark_taken(work, erasure, taken)


async def _look_again(service: Service, erasure: int) -> bool:
    """Takes the runs that the subject reached since the last look. Returns whether it had any."""
    row, scope = await get(service.reports, ErasureRow, erasure), Scope(service.reports)
    if not (row and row.subject):
        return False
    known = {each.run: each.why for each in await erasures.whole_runs(service.reports, erasure)}
    reached = await scope.of_subject(row.subject, known)
    fresh = await scope.with_copies(whole({r: why for r, why in reached.items() if r not in known}))

    async def operation(work: UnitOfWork) -> None:
        if not await _is_completed(work, erasure):
            await erasures.add_targets(work, erasure, fresh)

    if fresh:
        await in_batch(service, SERVICE.id, (), operation)
    return bool(fresh)


async def _is_completed(source: Source, erasure: int) -> bool:
    row = await get(source, ErasureRow, erasure)
    return bool(row and row.completed)


async def _complete(erasure: int, work: UnitOfWork, chain: Draft) -> bool:
    """This step moves the installation's chain, so every process drops the keys that it cached."""
    if await _is_completed(work, erasure):
        return True
    taken = await erasures.taken_so_far(work, erasure)
    if any(each.step is None for each in taken):
        return False
    completed = ErasureCompleted(
        erasure,
        items=sum(each.items for each in taken),
        runs=tuple(Link(each.run, each.step) for each in taken if each.step and not each.ref),
        refs=tuple(each.ref for each in taken if each.ref),
    )
    await erasures.complete(work, erasure, chain.seal(completed), completed.refs)
    return True


async def finish_abandoned(service: Service) -> None:
    """Takes up the erasures that a crash cut short, or that a hold kept waiting."""
    for erasure in await erasures.take_up_idle(service.database, idle_s=3):
        await carry_out(service, SERVICE.id, erasure)
