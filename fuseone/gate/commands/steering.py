"""What people and integrators do to a run that is under way."""

from msgspec.structs import astuple, replace

from fuseone.gate import interpreting
from fuseone.gate.checks.ceiling import explain_limit, figure
from fuseone.gate.commands.ending import require_active
from fuseone.gate.commands.family import inherit, propagate_to_ancestors, totals
from fuseone.gate.default_ceilings import AXES, with_another_attempt
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import (
    ConflictError,
    ForbiddenError,
    GoneError,
    InvalidError,
    NotFoundError,
)
from fuseone.gate.grants import make_grant
from fuseone.gate.requests import Correct, Message, NewCeilings, NewGrant, Resume, Sleep
from fuseone.gate.roots import root_mark
from fuseone.policy.model import Agent
from fuseone.trail import kinds
from fuseone.trail.money import to_decimal
from fuseone.trail.parts import Ceilings, Limit
from fuseone.trail.seal import to_time
from fuseone.trail.values import Json

MAX_GRANTS = 64
MAX_ROOTS = 32
MAX_SLEEP_MS = 366 * 86_400_000


def ceilings_with(current: Ceilings, given: NewCeilings | None, agent: Agent) -> Ceilings:
    if given is None:
        return current
    figures = []
    for axis, old, new in zip(AXES, astuple(current), astuple(given), strict=True):
        most = agent.max_ceilings.get(axis)
        if new is not None and most is not None and new > most:
            raise InvalidError(
                "ceiling_above_maximum",
                f"The {axis} ceiling of {agent.name} may be at most {figure(axis, most)}.",
            )
        figures.append(old if new is None else int(new))
    return Ceilings(*figures)


def judge_own_run(run: Draft, doing: str) -> bool:
    """Whoever started a run does not vouch for it, unless the agent says so. True if they do."""
    if run.actor not in run.state.starters:
        return False
    if not run.agent.self_approval:
        raise ForbiddenError(
            "self_approval", f"Whoever started a run cannot {doing}. Ask another approver."
        )
    return True


def add_message(run: Draft, request: Message, world: World) -> None:
    require_active(run, parked=True)
    before = run.state.seq
    # A child's messages are written by the runs above it, with whatever those have read.
    for above in world.ancestors(run):
        inherit(run, above, "parent")
    content, subjects = (
        run.keep("content", request.content),
        run.keep_text("subjects", request.subjects),
    )
    received = kinds.MessageReceived(
        content, request.external, subjects, unverified=request.unverified
    )
    inherited = run.state.seq > before
    run.seal(interpreting.message(run, received, request.content))
    if run.state.sleep:
        run.seal(kinds.RunWoke("message"))
    if request.external or inherited:
        propagate_to_ancestors(run, world)


def resume(run: Draft, request: Resume, world: World, *, new_attempt: bool = False) -> None:
    """Lets a parked run go on. New ceilings may also be given to one that is not parked."""
    state = run.state
    # Children outlive a parent that has finished, and still draw on its ceilings.
    if state.ended != "finished" or all(each.state.ended for each in world.descendants(run)):
        require_active(run, parked=True)
    current = with_another_attempt(run.agent, state) if new_attempt else state.ceilings
    ceilings = ceilings_with(current, request.ceilings, run.agent)
    code = state.stop.code if state.stop else None
    if code is None and (new_attempt or request.ceilings is None):
        raise ConflictError("run_not_parked", f"Run {state.id} is {state.status}, not parked.")
    if code == "continuations_used" and not new_attempt:
        raise ConflictError("retry_needed", "The run has used its continuations. Retry it instead.")
    raised = any(
        new > old for new, old in zip(astuple(ceilings), astuple(state.ceilings), strict=True)
    )
    own = False
    if raised or code in ("spend_refused", "continuations_used"):
        own = judge_own_run(run, "raise its ceilings")
    if state.stop and state.stop.ceiling:
        _require_way_forward(run, state.stop.ceiling, ceilings, raised, world)
    attempt = state.invocation.attempt + 1 if new_attempt and state.invocation else None
    changed = ceilings if request.ceilings or raised else None
    note, tell = run.keep_text("note", request.note), run.keep_text("tell", request.tell)
    run.seal(kinds.RunResumed(changed, attempt, note, own, tell=tell))


def _require_way_forward(
    run: Draft, parked_at: Limit, ceilings: Ceilings, raised: bool, world: World
) -> None:
    """Refuses new ceilings that leave the run where it parked.

    A resume that raises nothing is let through, since free calls and finishing remain open.
    """
    axis, id = parked_at.axis, run.state.id
    if parked_at.budget:
        limit = next((each for each in world.budgets if each.budget == parked_at.budget), None)
    else:
        limit = totals(world.runs[parked_at.run or id], world)[axis]
    if limit is None:
        return
    if limit.run == id:
        limit = replace(limit, limit=astuple(ceilings)[AXES.index(axis)])
        if limit.limit < parked_at.limit:  # a total was taken for an addition
            raise InvalidError(
                "ceiling_lowered",
                f"The run is parked at its {axis} ceiling of {figure(axis, parked_at.limit)}. "
                "Give a new total above that, not an amount to add.",
            )
    limit, used_up = replace(limit, estimate=parked_at.estimate), limit.spent >= limit.limit
    untouched = limit.limit <= parked_at.limit and limit.spent + limit.estimate > limit.limit
    if (raised and (used_up or untouched)) or (used_up and axis == "steps"):
        raise InvalidError(
            "ceiling_still_reached",
            f"The run would park again at once. {explain_limit(limit, id)} Raise that one.",
            axis=axis,
        )


def sleep(run: Draft, request: Sleep, world: World) -> None:
    """Seals nothing where the time has passed or the child has ended."""
    require_active(run)
    if request.until is None and request.child is None:
        raise InvalidError("invalid_sleep", "Give `until`, `child` or both.")
    if request.child and request.child not in run.state.children:
        raise NotFoundError("run_not_found", f"Run {run.state.id} has no child {request.child}.")
    until_ms = int(request.until.timestamp() * 1000) if request.until else None
    if until_ms and until_ms > run.now_ms + MAX_SLEEP_MS:
        raise InvalidError("invalid_sleep", "A run can sleep for at most 366 days.")
    if until_ms is not None and until_ms <= run.now_ms:
        return
    if request.child and world.runs[request.child].state.ended:
        return
    slept = kinds.RunSlept(to_time(until_ms) if until_ms else None, request.child)
    if slept != run.state.sleep:
        run.seal(slept)


def add_grants(run: Draft, requests: tuple[NewGrant, ...], world: World) -> None:
    """A child's grants may come from the runs above it, so their outside reads count too."""
    tainted = any(each.state.tainted_by for each in (run, *world.ancestors(run)))
    declare_grants(run, requests, after_outside_read=tainted)


def declare_grants(run: Draft, requests: tuple[NewGrant, ...], *, after_outside_read: bool) -> None:
    require_active(run)
    if after_outside_read:
        raise ConflictError(
            "run_tainted", "Grants come before the first outside read, which could shape them."
        )
    if len(run.state.grants) + len(requests) > MAX_GRANTS:
        raise InvalidError("invalid_grant", f"A run may have {MAX_GRANTS} grants.")
    assert run.digests
    grants = []
    for position, request in enumerate(requests):
        terms = run.keep(f"grant{position}", _terms(request))
        try:
            grants.append(make_grant(request, terms, run.policy, run.digests))
        except ValueError as error:
            raise InvalidError("invalid_grant", str(error)) from None
    run.seal(kinds.GrantsDeclared(tuple(grants)))


def _terms(request: NewGrant) -> Json:
    return Json.of(
        {
            "tool": request.tool,
            "equal": request.equal.value if request.equal else {},
            "at_most": {name: to_decimal(most) for name, most in request.at_most.items()},
            "free": request.free,
            "times": request.times,
        }
    )


def mark_root(run: Draft, path: str) -> str:
    assert run.digests
    try:
        return root_mark(run.digests, path)
    except ValueError as error:
        raise InvalidError("invalid_path", str(error)) from None


def grant_root(run: Draft, path: str) -> None:
    require_active(run, parked=True)
    own = judge_own_run(run, "widen its fences")
    if len(run.state.roots) >= MAX_ROOTS:
        raise InvalidError("too_many_roots", f"A run may be granted {MAX_ROOTS} roots.")
    run.seal(kinds.RootGranted(mark_root(run, path), run.keep_text("path", path), own))


def correct(run: Draft, request: Correct) -> None:
    if request.step > run.state.seq:
        raise NotFoundError("step_not_found", f"Run {run.state.id} has {run.state.seq} steps.")
    if run.digests is None:
        raise GoneError("erased", "The run is erased, so it can keep no note.")
    run.seal(kinds.Correction(request.step, run.keep_text("note", request.note)))
