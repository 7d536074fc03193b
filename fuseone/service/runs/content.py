"""Opening content: it takes a role and a reason, and is sealed before the value leaves."""

import json
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Raw, Struct

from fuseone.gate.draft import Draft, split_ref
from fuseone.gate.errors import ForbiddenError, GoneError, NotFoundError, ProblemError
from fuseone.gate.requests import Open
from fuseone.service.access.authentication import confirm
from fuseone.service.callers import Caller
from fuseone.service.core import Service, visible_run
from fuseone.service.runs.reviewing import WHAT_APPROVERS_OPEN, may_open
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import erasure_of, read_content
from fuseone.store.queries.content import kept_reasons
from fuseone.trail.acts import INSTALLATION, ListOpened
from fuseone.trail.kinds import ContentErased, ContentOpened
from fuseone.trail.seal import to_time

_REF = re.compile(r"[$A-Za-z0-9][A-Za-z0-9._:-]{0,127}\.[1-9][0-9]{0,8}\.[a-z0-9_]{1,32}")


class Opened(Struct):
    value: Raw


def _no_such_content() -> NotFoundError:
    return NotFoundError("content_not_found", "There is no such content among what you may see.")


async def open_content(service: Service, who: Caller, ref: str, request: Open) -> Opened:
    who.require("auditor", "approver")
    if not _REF.fullmatch(ref):
        raise _no_such_content()
    id, _, _ = split_ref(ref)
    permitted = await may_open(service, who, ref)

    async def operation(work: UnitOfWork) -> Opened:
        run = await _holder(work, who, id)
        if not permitted:
            raise ForbiddenError("role_required", WHAT_APPROVERS_OPEN)
        # The reason for an opening outlives its run, on the installation's chain.
        held = (await kept_reasons(work, [ref])).get(ref, ref) if run.state.erased else ref
        value = await read_content(work, held)
        if value is None:
            raise await _absence(work, held)
        chain = run if held == ref else await work.run(INSTALLATION)
        assert chain
        chain.seal(ContentOpened(held, chain.keep_text("reason", request.reason)))
        return Opened(Raw(value))

    return await service.ledger.change(id, who.id, operation)


async def open_listed(service: Service, who: Caller, refs: Sequence[str]) -> dict[str, Any]:
    """The values of a page's items, by ref, under one sealed step. What is erased is left out."""
    who.require_everywhere("auditor")

    async def operation(work: UnitOfWork, chain: Draft) -> dict[str, Any]:
        moved, values = await kept_reasons(work, list(refs)), {}
        for ref in refs:
            if value := await read_content(work, moved.get(ref, ref)):
                values[ref] = json.loads(value)
        chain.seal(ListOpened(tuple(moved.get(ref, ref) for ref in values)))
        return values

    return await service.act(who, operation)


async def _holder(work: UnitOfWork, who: Caller, id: str) -> Draft:
    if id != INSTALLATION:
        return await visible_run(work, who, id)
    who.require_everywhere("auditor")
    await confirm(work, who)
    chain = await work.run(id)
    assert chain
    return chain


async def _absence(work: UnitOfWork, ref: str) -> ProblemError:
    step = await erasure_of(work, ref)
    if step is None or not isinstance(step.data, ContentErased):
        return _no_such_content()
    at, ground = to_time(step.at_ms), step.data.ground
    detail = f"This content was erased at {at}, on the ground of {ground}."
    return GoneError("erased", detail, erased_at=at, ground=ground, step=step.seq)
