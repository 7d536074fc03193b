"""Carrying out an ordered erasure. Any process can take it up at any point."""

from collections.abc import Sequence
from functools import partial

from fuseone.gate.draft import Draft
from fuseone.service.callers import SERVICE
from fuseone.service.core import Service
from fuseone.service.erasure.destroying import (
    RUNS_A_BATCH,
    destroy_item,
    destroy_runs,
    in_batch,
    load_runs,
)
from fuseone.service.erasure.scope import Target, note_copies, runs_reached
from fuseone.service.erasure.views import Why
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Database
from fuseone.trail.acts import ErasureCompleted
from fuseone.trail.kinds import ContentErased
from fuseone.trail.parts import Link

# Each look takes the subject's runs that began meanwhile. A subject may never stop beginning them.
MOST_LOOKS = 10

_LEFT = """
    SELECT run_id, ref, why FROM erasure_targets
    WHERE erasure = %(erasure)s AND step IS NULL AND run_id NOT IN (SELECT run_id FROM held_runs)
        AND (%(runs)s::text[] IS NULL OR run_id = ANY(%(runs)s))
    ORDER BY run_id, ref LIMIT %(most)s
"""
_ADD = """
    INSERT INTO erasure_targets (erasure, run_id, ref, why)
    SELECT %(erasure)s, run, item, why
    FROM unnest(%(runs)s::text[], %(refs)s::text[], %(whys)s::text[]) AS target (run, item, why)
    WHERE item = '' OR NOT EXISTS (
        SELECT FROM erasure_targets WHERE (erasure, run_id, ref) = (%(erasure)s, run, '')
    )
    ON CONFLICT DO NOTHING
"""
_DONE = """
    UPDATE erasure_targets SET step = done.step, items = done.items
    FROM unnest(%s::text[], %s::text[], %s::integer[], %s::integer[])
        AS done (run, ref, step, items)
    WHERE erasure = %s AND run_id = run AND erasure_targets.ref = done.ref
"""
_BLOCKING = """
    SELECT DISTINCT hold FROM erasure_targets JOIN held_runs USING (run_id)
    WHERE erasure = %s AND step IS NULL ORDER BY hold
"""


async def add_targets(work: UnitOfWork, erasure: int, targets: Sequence[Target]) -> None:
    if targets:
        runs, refs, whys = map(list, zip(*targets, strict=True))
        await work.fetch(_ADD, {"erasure": erasure, "runs": runs, "refs": refs, "whys": whys})


async def carry_out(service: Service, actor: str, erasure: int) -> list[int]:
    """Completes the erasure, or returns the legal holds that keep the rest of it waiting."""
    looks = 0
    while True:
        while await erase_batch(service, actor, erasure):
            pass
        if holds := await service.reports.fetch(_BLOCKING, [erasure]):
            return [hold for (hold,) in holds]
        looks += 1
        if looks <= MOST_LOOKS and await _look_again(service, erasure):
            continue
        if await service.act(SERVICE, partial(_complete, erasure)):
            return []


async def erase_batch(service: Service, actor: str, erasure: int) -> bool:
    """Returns whether there was anything left that no hold covers."""
    runs = sorted({each.run for each in await _left(service.reports, erasure, None)})
    if runs:
        await in_batch(service, actor, runs, partial(_erase, erasure, runs))
    return bool(runs)


async def _left(
    source: Database | UnitOfWork, erasure: int, runs: list[str] | None
) -> list[Target]:
    rows = await source.fetch(_LEFT, {"erasure": erasure, "runs": runs, "most": RUNS_A_BATCH})
    return [Target(*row) for row in rows]


async def _erase(erasure: int, runs: list[str], work: UnitOfWork) -> None:
    targets = await _left(work, erasure, runs)  # another process, or a hold, may have come first
    # Once the notes are locked, no lookup can add to their copies.
    await work.fetch("SELECT FROM notes WHERE run_id = ANY(%s) FOR UPDATE", [runs])
    await add_targets(work, erasure, await note_copies(work, targets))
    done = [
        (each.run, each.ref, *await destroy_item(work, each.ref, erasure))
        for each in targets
        if each.ref
    ]
    whole = await load_runs(work, [each.run for each in targets if not each.ref])
    lost = await destroy_runs(work, whole, ContentErased("request", erasure))
    done += [(run.state.id, "", run.state.erased or 0, lost[run.state.id]) for run in whole]
    if done:
        await work.fetch(_DONE, [*map(list, zip(*done, strict=True)), erasure])
    await work.fetch("UPDATE erasures SET active_at = now() WHERE id = %s", [erasure])


async def _look_again(service: Service, erasure: int) -> bool:
    """Takes the runs that the subject reached since the last look. Returns whether it had any."""
    database = service.reports
    [(subject,)] = await database.fetch("SELECT subject FROM erasures WHERE id = %s", [erasure])
    if subject is None:
        return False
    query = "SELECT run_id, why FROM erasure_targets WHERE erasure = %s AND ref = ''"
    known: dict[str, Why] = dict(await database.fetch(query, [erasure]))
    reached = await runs_reached(database, subject, known)
    fresh = [Target(run, "", why) for run, why in reached.items() if run not in known]

    async def operation(work: UnitOfWork) -> None:
        if not await _is_completed(work, erasure):
            await add_targets(work, erasure, fresh)

    if fresh:
        await in_batch(service, SERVICE.id, (), operation)
    return bool(fresh)


async def _is_completed(work: UnitOfWork, erasure: int) -> bool:
    query = "SELECT 1 FROM erasures WHERE id = %s AND completed IS NOT NULL"
    return bool(await work.fetch(query, [erasure]))


async def _complete(erasure: int, work: UnitOfWork, chain: Draft) -> bool:
    """This step moves the installation's chain, so every process drops the keys that it cached."""
    if await _is_completed(work, erasure):
        return True
    rows = await work.fetch(
        "SELECT run_id, ref, step, items FROM erasure_targets WHERE erasure = %s ORDER BY 1, 2",
        [erasure],
    )
    if any(step is None for _, _, step, _ in rows):
        return False
    completed = ErasureCompleted(
        erasure,
        items=sum(items for *_, items in rows),
        runs=tuple(Link(run, step) for run, ref, step, _ in rows if not ref),
        refs=tuple(ref for _, ref, _, _ in rows if ref),
    )
    await work.fetch(
        """
        WITH targets AS (DELETE FROM erasure_targets WHERE erasure = %(erasure)s),
            holds AS (
                UPDATE legal_holds SET subject = NULL WHERE released IS NOT NULL
                    AND '$installation.' || id || '.subject' = ANY(%(refs)s)
            )
        UPDATE erasures SET subject = NULL, completed = %(step)s WHERE id = %(erasure)s
        """,
        {"erasure": erasure, "refs": list(completed.refs), "step": chain.seal(completed)},
    )
    return True


async def finish_abandoned(service: Service) -> None:
    """Takes up the erasures that a crash cut short, or that a hold kept waiting."""
    rows = await service.database.fetch(
        "UPDATE erasures SET active_at = now()"
        " WHERE completed IS NULL AND active_at < now() - interval '3 s' RETURNING id"
    )
    for (erasure,) in rows:
        await carry_out(service, SERVICE.id, erasure)
