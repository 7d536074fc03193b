"""Reading erasures back, and their receipts."""

import re
from typing import TypeVar

from fuseone.gate.errors import ConflictError, NotFoundError
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure.scope import Scope
from fuseone.service.erasure.views import ErasureFilter, ErasurePage, ErasureView, Receipt
from fuseone.service.evidence import exports
from fuseone.service.evidence.damage import broken, sound_acts
from fuseone.store.queries.erasure import erasures_before, taken_so_far, targets_left
from fuseone.store.queries.sql import get
from fuseone.store.tables import ErasureRow
from fuseone.trail.acts import INSTALLATION, ErasureCompleted, ErasureOrdered
from fuseone.trail.seal import Step, to_time

V = TypeVar("V", bound=ErasureView)

is_step_number = re.compile(r"[1-9][0-9]{0,8}").fullmatch


async def list_erasures(service: Service, who: Caller, query: ErasureFilter) -> ErasurePage:
    who.require_everywhere("auditor")
    rows = await erasures_before(service.reports, query.before, query.limit + 1)
    steps = await sound_acts(service, [seq for row in rows for seq in (row.id, row.completed)])
    page = ErasurePage([], str(rows[query.limit - 1].id) if len(rows) > query.limit else None)
    for row in rows[: query.limit]:
        if steps.keys() >= {row.id, row.completed or row.id}:
            view = await _describe(service, ErasureView, steps[row.id], steps.get(row.completed))
            page.erasures.append(view)
        else:
            page.damaged.append(str(row.id))
    return page


async def get_erasure(service: Service, who: Caller, id: str) -> Receipt:
    who.require_everywhere("auditor")
    row = await get(service.reports, ErasureRow, int(id)) if is_step_number(id) else None
    if row is None:
        raise NotFoundError("erasure_not_found", "There is no erasure with that id.")
    steps = await sound_acts(service, [row.id, row.completed])
    if not steps.keys() >= {row.id, row.completed or row.id}:
        raise broken(f"erasure {id}")
    completion = steps.get(row.completed)
    receipt = await _describe(service, Receipt, steps[row.id], completion)
    if completion and isinstance(completed := completion.data, ErasureCompleted):
        receipt.runs, receipt.refs = [each.run for each in completed.runs], list(completed.refs)
        places = [(INSTALLATION, row.id), (INSTALLATION, completion.seq)]
        receipt.bundle = (await exports.receipt(service, places)).decode()
    return receipt


async def receipt_bundle(service: Service, who: Caller, id: str) -> bytes:
    receipt = await get_erasure(service, who, id)
    if receipt.bundle is None:
        raise ConflictError("erasure_unfinished", f"Erasure {id} has no receipt until it is done.")
    return receipt.bundle.encode()


async def _describe(service: Service, kind: type[V], order: Step, completion: Step | None) -> V:
    assert isinstance(order.data, ErasureOrdered)
    view = kind(
        id=str(order.seq),
        scope=order.data.scope,
        status="under_way",
        ordered_at=to_time(order.at_ms),
        ordered_by=order.actor,
        reason=order.data.reason.ref if order.data.reason else None,
        completed_at=None,
        run_count=0,
        items=0,
    )
    if completion:
        assert isinstance(completion.data, ErasureCompleted)
        view.status, view.completed_at = "completed", to_time(completion.at_ms)
        view.run_count, view.items = len(completion.data.runs), completion.data.items
        return view
    taken = [each for each in await taken_so_far(service.reports, order.seq) if each.step]
    view.run_count, view.items = (
        sum(not each.ref for each in taken),
        sum(each.items for each in taken),
    )
    if await Scope(service.reports).holds_over(await targets_left(service.reports, order.seq)):
        view.status = "held"
    return view
