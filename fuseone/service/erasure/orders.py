"""Previewing and ordering an erasure."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuseone.gate.draft import Draft, split_ref
from fuseone.gate.errors import ConflictError, InvalidError, NotFoundError
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure.progress import add_targets, carry_out
from fuseone.service.erasure.receipts import get_erasure
from fuseone.service.erasure.scope import Target, note_copies, read_states, runs_reached
from fuseone.service.erasure.views import NewErasure, Preview, PreviewRun, Receipt, Selection
from fuseone.service.runs.subjects import subject_digest
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Database
from fuseone.trail.acts import INSTALLATION, ErasureOrdered, ErasureScope
from fuseone.trail.values import Json

_HOLDS = """
    SELECT hold FROM held_runs WHERE run_id = ANY(%(runs)s)
    UNION SELECT id FROM legal_holds
    WHERE released IS NULL AND (subject = %(subject)s OR id = ANY(%(steps)s))
    ORDER BY 1
"""
_OF_RELEASED_HOLDS = """
    SELECT contents.run_id || '.' || seq || '.' || field FROM legal_holds
    JOIN contents ON contents.run_id = '$installation' AND seq IN (id, released)
    WHERE subject = %s AND released IS NOT NULL ORDER BY 1
"""
_STORED = """
    SELECT ref FROM unnest(%s::text[], %s::text[], %s::integer[], %s::text[])
        AS item (ref, run_id, seq, field)
    JOIN contents USING (run_id, seq, field) ORDER BY ref
"""


@dataclass(frozen=True)
class Plan:
    scope: ErasureScope
    targets: list[Target]
    subject: str | None = None  # its digest


async def preview_erasure(service: Service, who: Caller, selection: Selection) -> Preview:
    who.require_everywhere("admin")
    database, plan = service.reports, await _plan(service, selection)
    whole = {each.run: each.why for each in plan.targets if not each.ref}
    refs = await _still_stored(database, [each.ref for each in plan.targets if each.ref])
    states = await read_states(database, whole)
    query = "SELECT run_id, count(*) FROM contents WHERE run_id = ANY(%s) GROUP BY 1"
    items: dict[str, int] = dict(await database.fetch(query, [list(whole)]))
    runs = [
        PreviewRun(id, state.agent, state.status, whole[id], items.get(id, 0))
        for id, state in sorted(states.items())
        if not state.erased
    ]
    near = {relative for state in states.values() for relative in state.relatives}
    near |= {each.run for each in plan.targets if each.why == "copy"}
    query = "SELECT id FROM runs WHERE id = ANY(%s) AND key IS NOT NULL ORDER BY id"
    related = [id for (id,) in await database.fetch(query, [list(near - whole.keys())])]
    holds = list(map(str, await _holds_over(database, plan)))
    return Preview(runs, refs, sum(items.values()) + len(refs), related, holds)


async def _still_stored(database: Database, refs: list[str]) -> list[str]:
    if not refs:
        return []
    places = map(list, zip(*map(split_ref, refs), strict=True))
    return [ref for (ref,) in await database.fetch(_STORED, [refs, *places])]


async def erase(service: Service, who: Caller, request: NewErasure) -> Receipt:
    erasure = await order_erasure(service, who, request)
    return await see_through(service, who, erasure)


async def order_erasure(service: Service, who: Caller, request: NewErasure) -> int:
    """Once this returns, the erasure will be completed whatever becomes of this process."""
    who.require_everywhere("admin")
    return await order(service, who, await _plan(service, request), request.reason)


async def order(service: Service, who: Caller, plan: Plan, reason: str) -> int:
    async def operation(work: UnitOfWork, chain: Draft) -> int:
        # What was rightly erased once waits only for the holds on its own runs.
        if plan.scope != "reapplied" and (holds := await _holds_over(work, plan)):
            raise _held(holds, "Nothing was erased.")
        erasure = chain.seal(ErasureOrdered(plan.scope, chain.keep_text("reason", reason)))
        await work.fetch(
            "INSERT INTO erasures (id, subject, active_at) VALUES (%s, %s, now())",
            [erasure, plan.subject],
        )
        await add_targets(work, erasure, plan.targets)
        return erasure

    return await service.act(who, operation)


async def see_through(service: Service, who: Caller, erasure: int) -> Receipt:
    if holds := await carry_out(service, who.id, erasure):
        outcome = f"Erasure {erasure} has taken all else, and goes on by itself after the release."
        raise _held(holds, outcome, erasure=str(erasure))
    return await get_erasure(service, who, str(erasure))


def _held(holds: Sequence[int], outcome: str, **more: object) -> ConflictError:
    ids = list(map(str, holds))
    detail = f"A legal hold covers this content (hold {', '.join(ids)}). {outcome}"
    return ConflictError("legal_hold", detail, holds=ids, **more)


async def _holds_over(source: Database | UnitOfWork, plan: Plan) -> list[int]:
    """A hold also covers its own subject and reason."""
    covered = {
        "runs": [each.run for each in plan.targets],
        "subject": plan.subject,
        "steps": [split_ref(each.ref)[1] for each in plan.targets if each.run == INSTALLATION],
    }
    return [hold for (hold,) in await source.fetch(_HOLDS, covered)]


async def _plan(service: Service, selection: Selection) -> Plan:
    database = service.reports
    subject, run, ref = selection.subject, selection.run, selection.content
    if [subject, run, ref].count(None) != 2:
        raise InvalidError("invalid_erasure", "Give exactly one of `subject`, `run` and `content`.")
    if selection.also_runs and subject is None:
        raise InvalidError("invalid_erasure", "`also_runs` goes with `subject`.")
    await _require_runs(database, [run] if run else selection.also_runs)
    if subject is not None:
        plan = await _plan_for(database, subject_digest(service.keys, subject), selection.also_runs)
    elif run is not None:
        plan = Plan("run", [Target(run, "", "named")])
    else:
        plan = Plan("content", [await _item(database, ref or "")])
    plan.targets.extend(await note_copies(database, plan.targets))
    return plan


async def _plan_for(database: Database, subject: str, named: Sequence[str]) -> Plan:
    reached = await runs_reached(database, subject, dict.fromkeys(named, "named"))
    targets = [Target(run, "", why) for run, why in reached.items()]
    refs = await database.fetch(_OF_RELEASED_HOLDS, [subject])
    return Plan(
        "subject", targets + [Target(INSTALLATION, ref, "hold") for (ref,) in refs], subject
    )


async def _require_runs(database: Database, runs: Sequence[str]) -> None:
    query = "SELECT unnest(%(runs)s::text[]) EXCEPT SELECT id FROM runs WHERE id = ANY(%(runs)s)"
    if runs and (missing := await database.fetch(query, {"runs": list(runs)})):
        raise NotFoundError("run_not_found", f"There is no run {missing[0][0]}.")


async def _item(database: Database, ref: str) -> Target:
    """It is looked for in its step, so that erasing an item twice is no error."""
    run, seq, _ = split_ref(ref)
    query = "SELECT 1 FROM steps WHERE run_id = %s AND seq = %s AND position(%s IN body) > 0"
    if not await database.fetch(query, [run, seq, b'"ref":%b' % Json.of(ref).raw]):
        raise NotFoundError("content_not_found", "No step holds content with that ref.")
    return Target(run, ref, "named")
