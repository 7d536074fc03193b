"""Legal holds, which stop both retention and erasure."""

import secrets

from psycopg.rows import TupleRow

from fuseone.gate.draft import Draft
from fuseone.gate.errors import ConflictError, InvalidError, NotFoundError
from fuseone.service.callers import Caller
from fuseone.service.core import Service, no_such_run
from fuseone.service.erasure.receipts import is_step_number
from fuseone.service.erasure.views import (
    HoldFilter,
    LegalHoldList,
    LegalHoldView,
    NewLegalHold,
    Release,
)
from fuseone.service.runs.subjects import subject_digest
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.acts import LegalHoldPlaced, LegalHoldReleased
from fuseone.trail.seal import from_datetime, read_step, to_time
from fuseone.trail.values import Json

_HOLDS = """
    SELECT body, seal, notable.at, (SELECT count(*) FROM held_runs WHERE hold = id)
    FROM legal_holds
    JOIN steps ON (steps.run_id, steps.seq) = ('$installation', id)
    LEFT JOIN notable ON (notable.run_id, notable.seq) = ('$installation', released)
    WHERE id = coalesce(%s, id) AND (%s OR released IS NULL)
        AND subject IS NOT DISTINCT FROM coalesce(%s, subject)
    ORDER BY id DESC
"""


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
        await work.fetch(
            "INSERT INTO legal_holds (id, run_id, subject) VALUES (%s, %s, %s)", [hold, run, digest]
        )
        return hold

    return await _get(service, await service.act(who, operation))


async def _require_content(work: UnitOfWork, run: str) -> None:
    rows = await work.fetch("SELECT key IS NULL FROM runs WHERE id = %s", [run])
    if not rows:
        raise no_such_run()
    if rows[0][0]:
        raise ConflictError("run_erased", f"Run {run} is erased, so there is nothing to hold.")


async def release_hold(service: Service, who: Caller, id: str, request: Release) -> LegalHoldView:
    """Releasing a hold twice is no error."""
    who.require_everywhere("admin")

    async def operation(work: UnitOfWork, chain: Draft) -> None:
        query = "SELECT released FROM legal_holds WHERE id = %s"
        rows = is_step_number(id) and await work.fetch(query, [int(id)])
        if not rows:
            raise NotFoundError("hold_not_found", "There is no legal hold with that id.")
        if rows[0][0] is None:
            step = chain.seal(LegalHoldReleased(int(id), chain.keep_text("reason", request.reason)))
            await work.fetch("UPDATE legal_holds SET released = %s WHERE id = %s", [step, int(id)])

    await service.act(who, operation)
    return await _get(service, int(id))


async def list_holds(service: Service, who: Caller, query: HoldFilter) -> LegalHoldList:
    who.require_everywhere("auditor")
    digest = subject_digest(service.keys, query.subject) if query.subject else None
    rows = await service.reports.fetch(_HOLDS, [None, query.released, digest])
    return LegalHoldList([_describe(row) for row in rows])


async def _get(service: Service, hold: int) -> LegalHoldView:
    [row] = await service.reports.fetch(_HOLDS, [hold, True, None])
    return _describe(row)


def _describe(row: TupleRow) -> LegalHoldView:
    body, seal, released_at, runs = row
    step = read_step(body, seal)
    placed = step.data
    assert isinstance(placed, LegalHoldPlaced)
    return LegalHoldView(
        id=str(step.seq),
        scope=placed.scope,
        run=placed.run,
        subject=placed.subject.ref if placed.subject else None,
        reason=placed.reason.ref if placed.reason else None,
        placed_at=to_time(step.at_ms),
        placed_by=step.actor,
        released_at=to_time(from_datetime(released_at)) if released_at else None,
        runs=runs,
    )
