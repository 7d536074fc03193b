"""Legal holds, which stop both retention and erasure."""

import secrets
from collections.abc import Mapping

from fuseone.gate.draft import Draft
from fuseone.gate.errors import ConflictError, InvalidError, NotFoundError
from fuseone.service.callers import Caller
from fuseone.service.core import Service, no_such_run
from fuseone.service.erasure.receipts import is_step_number
from fuseone.service.erasure.scope import Scope, whole
from fuseone.service.erasure.views import (
    HoldFilter,
    LegalHoldList,
    LegalHoldView,
    NewLegalHold,
    Release,
)
from fuseone.service.evidence.damage import sound_acts
from fuseone.service.evidence.log import require_visible
from fuseone.service.runs.subjects import subject_digest
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries.erasure import not_erased
from fuseone.store.queries.sql import add, get, put
from fuseone.store.queries.subjects import Hold, find_holds
from fuseone.store.tables import LegalHoldRow, RunRow
from fuseone.trail.acts import LegalHoldPlaced, LegalHoldReleased
from fuseone.trail.seal import Step, to_time
from fuseone.trail.values import Json

MOST_RUNS_LISTED = 500


async def place_hold(service: Service, who: Caller, request: NewLegalHold) -> LegalHoldView:
    who.require_everywhere("admin")
    subject, run = request.subject, request.run
    if (subject is None) == (run is None):
        raise InvalidError("invalid_hold", "Give exactly one of `subject` and `run`.")
    digest = subject_digest(service.keys, subject) if subject else None
    salted = Json.of({"subject": subject, "salt": secrets.token_hex(16)}) if subject else None

    async def operation(work: UnitOfWork, chain: Draft) -> int:
        if run:
            await _require_content(work, run)
        whose, reason = chain.keep("subject", salted), chain.keep_text("reason", request.reason)
        hold = chain.seal(LegalHoldPlaced("run" if run else "subject", run, whose, reason))
        await add(work, LegalHoldRow(id=hold, run_id=run, subject=digest))
        return hold

    return await _get(service, await service.act(who, operation))


async def _require_content(work: UnitOfWork, run: str) -> None:
    if (row := await get(work, RunRow, run)) is None:
        raise no_such_run()
    if row.key is None:
        raise ConflictError("run_erased", f"Run {run} is erased, so there is nothing to hold.")


async def release_hold(service: Service, who: Caller, id: str, request: Release) -> LegalHoldView:
    """Releasing a hold twice is no error."""
    who.require_everywhere("admin")

    async def operation(work: UnitOfWork, chain: Draft) -> None:
        row = await get(work, LegalHoldRow, int(id)) if is_step_number(id) else None
        if row is None:
            raise NotFoundError("hold_not_found", "There is no legal hold with that id.")
        if row.released is None:
            step = chain.seal(LegalHoldReleased(int(id), chain.keep_text("reason", request.reason)))
            await put(work, LegalHoldRow, id=row.id, released=step)

    await service.act(who, operation)
    return await _get(service, int(id))


async def list_holds(service: Service, who: Caller, query: HoldFilter) -> LegalHoldList:
    who.require_everywhere("auditor")
    digest = subject_digest(service.keys, query.subject) if query.subject else None
    rows = await find_holds(service.reports, digest, query.released)
    return LegalHoldList(await _describe_all(service, rows))


async def _get(service: Service, hold: int) -> LegalHoldView:
    row = await get(service.reports, LegalHoldRow, hold)
    assert row
    return (await _describe_all(service, [row]))[0]


async def _describe_all(service: Service, rows: list[LegalHoldRow]) -> list[LegalHoldView]:
    scope = Scope(service.reports)
    covered = await scope.held_runs(
        [Hold(r.id, r.run_id, r.subject) for r in rows if not r.released]
    )
    kept = set(await not_erased(service.reports, set[str]().union(*covered.values())))
    steps = await sound_acts(service, [seq for row in rows for seq in (row.id, row.released)])
    return [
        _describe(row, steps, sorted(kept.intersection(covered.get(row.id, ())))) for row in rows
    ]


def _describe(
    row: LegalHoldRow, steps: Mapping[int | None, Step], runs: list[str]
) -> LegalHoldView:
    step, released = steps.get(row.id), steps.get(row.released)
    placed = step.data if step else LegalHoldPlaced("run" if row.run_id else "subject", row.run_id)
    assert isinstance(placed, LegalHoldPlaced)
    return LegalHoldView(
        id=str(row.id),
        scope=placed.scope,
        run=placed.run,
        subject=placed.subject.ref if placed.subject else None,
        reason=placed.reason.ref if placed.reason else None,
        placed_at=to_time(step.at_ms) if step else "",
        placed_by=step.actor if step else "",
        released_at=to_time(released.at_ms) if released else "" if row.released else None,
        runs=len(runs),
        run_ids=runs[:MOST_RUNS_LISTED],
        damaged=not step or bool(row.released and not released),
    )


async def holds_on(service: Service, who: Caller, run: str) -> list[int]:
    """The holds in force that keep some of the run's content."""
    await require_visible(service, who, run)
    held = await Scope(service.reports).holds_over(whole({run: "named"}))
    return next(iter(held.values()), [])
