"""The forms of a run's page."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from litestar import Response

from fuseone.console.formats import step_address
from fuseone.console.forms import Form, filled, submit
from fuseone.console.handlers import action
from fuseone.console.offers import offers
from fuseone.console.screens.run import show_run, standing
from fuseone.console.visit import Visit
from fuseone.gate import requests
from fuseone.gate.checks.ceiling import figure
from fuseone.gate.default_ceilings import AXES
from fuseone.gate.errors import ConflictError, InvalidError, NotFoundError
from fuseone.service.reports.trails import read_overview
from fuseone.service.runs import lifecycle
from fuseone.trail.money import to_micros
from fuseone.trail.parts import Limit

Done = Response[Any]


def _ceilings(form: Form) -> requests.NewCeilings | None:
    typed = {axis: text for axis in AXES if (text := form.get(axis, "").strip())}
    figures = {axis: _figure(axis, text) for axis, text in typed.items()}
    return filled(requests.NewCeilings, {}, **figures) if figures else None


def _figure(axis: str, text: str) -> int:
    """A comma is refused, as 1,500 means two things."""
    try:
        return requests.Money(to_micros(text)) if axis == "cost" else int(text)
    except ValueError:
        form = "an amount such as 12.50" if axis == "cost" else "a whole number such as 1500"
        raise InvalidError(
            "invalid_ceiling", f"The {axis} ceiling must be {form}, with no comma or unit."
        ) from None


async def _resumption(visit: Visit, id: str, form: Form) -> requests.Resume:
    """A ceiling typed on an old page could undo what somebody else has set since."""
    run = (await read_overview(visit.service, visit.who, id)).run
    if form.get("as_of", standing(run)) != standing(run):
        detail = "The run was stopped, resumed or given other ceilings after you opened the page"
        raise ConflictError("run_changed", f"{detail}, so nothing was done. It stands as below.")
    request = filled(requests.Resume, form, ceilings=_ceilings(form))
    limit = run.state.stop.ceiling if run.state.stop and not run.state.ended else None
    if limit and offers(visit.who, run).approve and (warning := _no_room(id, limit, request)):
        visit.confirm(warning, "Resume anyway", f"/runs/{id}")
    return request


def _no_room(id: str, limit: Limit, request: requests.Resume) -> str | None:
    """The Gate lets such a resume through, since the run can still read for free and finish."""
    if limit.budget or limit.run not in (None, id):
        shared = "The run stopped at a budget or ceiling that it shares, and this does not raise"
        return f"{shared} that. Unless it has room again, the run will park once more."
    new = getattr(request.ceilings, limit.axis, None) or limit.limit
    needed = limit.spent + max(limit.estimate, 1)
    if not limit.limit <= new < needed:
        return None
    return (
        f"A {limit.axis} ceiling of {figure(limit.axis, new)} has no room for what the run last "
        f"asked, which takes at least {figure(limit.axis, needed)}. If it asks again, it will park."
    )


async def _resume(visit: Visit, id: str, form: Form) -> Done:
    await lifecycle.resume_run(visit.service, visit.who, id, await _resumption(visit, id, form))
    return visit.done(f"/runs/{id}", "The run is resumed.")


async def _set_ceilings(visit: Visit, id: str, form: Form) -> Done:
    request = await _resumption(visit, id, form)
    if request.ceilings is None:
        raise InvalidError("invalid_ceiling", "Give at least one new ceiling.")
    await lifecycle.resume_run(visit.service, visit.who, id, request)
    return visit.done(f"/runs/{id}", "The new ceilings are in force.")


async def _retry(visit: Visit, id: str, form: Form) -> Done:
    await lifecycle.retry_run(visit.service, visit.who, id, await _resumption(visit, id, form))
    return visit.done(f"/runs/{id}", "A new attempt has begun.")


async def _succeed(visit: Visit, id: str, form: Form) -> Done:
    new = await lifecycle.start_successor(
        visit.service, visit.who, id, filled(requests.Succeed, form)
    )
    return visit.done(f"/runs/{new.id}", f"This run takes over from {id}.")


async def _cancel(visit: Visit, id: str, form: Form) -> Done:
    await lifecycle.cancel_run(visit.service, visit.who, id, filled(requests.Stop, form))
    return visit.done(f"/runs/{id}", "The run is cancelled.")


async def _grant_root(visit: Visit, id: str, form: Form) -> Done:
    await lifecycle.grant_root(visit.service, visit.who, id, filled(requests.GrantRoot, form))
    return visit.done(f"/runs/{id}", "The folder is granted to this run.")


async def _record_outcome(visit: Visit, id: str, form: Form) -> Done:
    request = filled(requests.RecordOutcome, form)
    await lifecycle.record_outcome(
        visit.service, visit.who, id, form.get("call", "")[:200], request
    )
    return visit.done(f"/runs/{id}", "The outcome is recorded.")


async def _correct(visit: Visit, id: str, form: Form) -> Done:
    request = filled(requests.Correct, form)
    await lifecycle.correct_step(visit.service, visit.who, id, request)
    return visit.done(step_address(id, request.step), "The correction is sealed.")


_ACTIONS: dict[str, Callable[[Visit, str, Form], Awaitable[Done]]] = {
    "resume": _resume,
    "ceilings": _set_ceilings,
    "retry": _retry,
    "successor": _succeed,
    "cancel": _cancel,
    "root": _grant_root,
    "outcome": _record_outcome,
    "correction": _correct,
}


@action("/runs/{id:str}/{form_name:str}")
async def steer(visit: Visit, id: str, form_name: str) -> Done:
    if form_name not in _ACTIONS:
        raise NotFoundError("page_not_found", "A run has no such form.")
    return await submit(
        visit, partial(_ACTIONS[form_name], visit, id), partial(show_run, id, form_name)
    )


HANDLERS = [steer]
