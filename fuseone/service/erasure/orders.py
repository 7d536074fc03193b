"""Previewing and ordering an erasure."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuseone.gate.draft import Draft, split_ref
from fuseone.gate.errors import ConflictError, InvalidError, NotFoundError
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure.progress import carry_out
from fuseone.service.erasure.receipts import get_erasure
from fuseone.service.erasure.scope import Scope, require_runs, whole
from fuseone.service.erasure.views import NewErasure, Preview, PreviewRun, Receipt, Selection
from fuseone.service.evidence.damage import broken, read_places
from fuseone.service.runs.subjects import subject_digest
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Database
from fuseone.store.queries.content import count_items, still_stored
from fuseone.store.queries.erasure import Target, add_erasure, add_targets, not_erased
from fuseone.store.queries.runs import read_states
from fuseone.store.queries.subjects import (
    content_of_released_holds,
    count_other_subjects,
    find_holds,
)
from fuseone.trail.acts import INSTALLATION, ErasureOrdered, ErasureScope
from fuseone.trail.parts import contents_in


@dataclass(frozen=True)
class Plan:
    scope: ErasureScope
    targets: list[Target]
    subject: str | None = None  # its digest


async def preview_erasure(service: Service, who: Caller, selection: Selection) -> Preview:
    who.require_everywhere("admin")
    database, plan = service.reports, await _plan(service, selection)
    taken = {each.run: each.why for each in plan.targets if not each.ref}
    refs = await still_stored(database, [each.ref for each in plan.targets if each.ref])
    states, items = await read_states(database, taken), await count_items(database, taken)
    others = await count_other_subjects(database, taken, plan.subject or "")
    runs = [
        PreviewRun(id, state.agent, state.status, taken[id], items[id], others[id])
        for id, state in sorted(states.items())
        if not state.erased
    ]
    near = {relative for state in states.values() for relative in state.relatives}
    near |= {each.run for each in plan.targets if each.why == "copy"}
    related = await not_erased(database, near - taken.keys() - {INSTALLATION})
    holds = list(map(str, await _holds_over(database, plan)))
    return Preview(runs, refs, sum(items.values()) + len(refs), related, holds)


async def erase(service: Service, who: Caller, request: NewErasure) -> Receipt:
    erasure = await order_erasure(service, who, request)
    return await complete_erasure(service, who, erasure)


async def order_erasure(service: Service, who: Caller, request: NewErasure) -> int:
    """Once this returns, the erasure will be completed whatever becomes of this process."""
    who.require_everywhere("admin")
    return await order(service, who, await _plan(service, request), request.reason)


async def order(service: Service, who: Caller, plan: Plan, reason: str) -> int:
    # What was rightly erased once waits only for the holds on its own runs. A hold that comes
    # after this check is seen by each batch.
    if plan.scope != "reapplied" and (holds := await _holds_over(service.reports, plan)):
        raise _held(holds, "Nothing was erased.")

    async def operation(work: UnitOfWork, chain: Draft) -> int:
        erasure = chain.seal(ErasureOrdered(plan.scope, chain.keep_text("reason", reason)))
        await add_erasure(work, erasure, plan.subject)
        await add_targets(work, erasure, plan.targets)
        return erasure

    return await service.act(who, operation)


async def complete_erasure(service: Service, who: Caller, erasure: int) -> Receipt:
    if holds := await carry_out(service, who.id, erasure):
        outcome = f"Erasure {erasure} has taken all else, and goes on by itself after the release."
        raise _held(holds, outcome, erasure=str(erasure))
    return await get_erasure(service, who, str(erasure))


def _held(holds: Sequence[int], outcome: str, **more: object) -> ConflictError:
    ids = list(map(str, holds))
    detail = f"A legal hold covers this content (hold {', '.join(ids)}). {outcome}"
    return ConflictError("legal_hold", detail, holds=ids, **more)


async def _holds_over(database: Database, plan: Plan) -> list[int]:
    """A hold on the subject refuses even where no run is the subject's yet."""
    own = await find_holds(database, plan.subject, released=False) if plan.subject else []
    held = await Scope(database).holds_over(plan.targets)
    return sorted({hold.id for hold in own}.union(*held.values()))


async def _plan(service: Service, selection: Selection) -> Plan:
    database = service.reports
    subject, run, ref = selection.subject, selection.run, selection.content
    if [subject, run, ref].count(None) != 2:
        raise InvalidError("invalid_erasure", "Give exactly one of `subject`, `run` and `content`.")
    if selection.also_runs and subject is None:
        raise InvalidError("invalid_erasure", "`also_runs` goes with `subject`.")
    await require_runs(database, [run] if run else selection.also_runs)
    scope = Scope(database)
    if subject is not None:
        digest = subject_digest(service.keys, subject)
        runs = await scope.of_subject(digest, dict.fromkeys(selection.also_runs, "named"))
        refs = await content_of_released_holds(database, digest)
        of_holds = [Target(INSTALLATION, each, "hold") for each in refs]
        return Plan("subject", await _with_copies(scope, whole(runs) + of_holds), digest)
    if run is not None:
        return Plan("run", await scope.with_copies([Target(run, "", "named")]))
    return Plan("content", await _with_copies(scope, [await _item(service, ref or "")]))


async def _with_copies(scope: Scope, targets: list[Target]) -> list[Target]:
    try:
        return await scope.with_copies(targets)
    except ValueError:  # an unreadable step may hide a copy
        raise broken("this content's copies") from None


async def _item(service: Service, ref: str) -> Target:
    """It is looked for in its step, so that erasing an item twice is no error."""
    run, seq, _ = split_ref(ref)
    checked = (await read_places(service, [(run, seq)])).get((run, seq))
    step = checked.read() if checked else None
    if checked and not step:
        raise broken(f"run {run}")
    if not (step and any(each.ref == ref for each in contents_in(step.data))):
        raise NotFoundError("content_not_found", "No step holds content with that ref.")
    return Target(run, ref, "named")
