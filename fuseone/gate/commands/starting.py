"""Starting a run: alone, as a child, or as the successor of another."""

from fuseone.gate import interpreting
from fuseone.gate.commands.children import full_family, refuse_child
from fuseone.gate.commands.ending import cancel, require_active
from fuseone.gate.commands.family import inherit, propagate_to_ancestors
from fuseone.gate.commands.fingerprints import fingerprint
from fuseone.gate.commands.stages import advance
from fuseone.gate.commands.steering import ceilings_with, declare_grants, mark_root
from fuseone.gate.default_ceilings import default_ceilings
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import ConflictError, InvalidError
from fuseone.gate.records import read_context
from fuseone.gate.requests import NewCeilings, StartRun, Succeed
from fuseone.policy.functions import UnreadableError
from fuseone.trail import kinds
from fuseone.trail.parts import Link, Unreadable
from fuseone.trail.values import Json


def start(
    run: Draft,
    request: StartRun,
    world: World,
    predecessor: Draft | None = None,
    drives: bool = True,
) -> None:
    """`run` is a draft with no steps, whose policy has the agent.

    An actor who can only approve, and so never `drives` the run, does not count as its starter.
    """
    agent = run.policy.agents[request.agent]
    parent = world.runs[request.parent] if request.parent else None
    sources = [each for each in (predecessor, parent) if each]
    context, context_unreadable = _context(request, sources)
    if predecessor:  # it takes its predecessor's place, so it needs no room among the children
        refusal = full_family(predecessor, world)
        if parent and parent.state.ended != "finished":  # children outlive a parent that finishes
            require_active(parent, parked=True)
    else:
        refusal = refuse_child(parent, agent.name, world) if parent else None
    if refusal:
        raise refusal
    if parent:
        parent.seal(kinds.ChildStarted(run.state.id))
    from_items = request.items and agent.allowance_micros and not _sets_cost(request.ceilings)
    starters = {name for each in sources for name in each.state.starters}
    if starters and drives:
        starters.add(run.actor)
    started = kinds.RunStarted(
        agent.name,
        run.policy.digest,
        run.policy.rates.currency or world.currency,
        ceilings_with(
            default_ceilings(agent, request.items, run.policy.rates), request.ceilings, agent
        ),
        fingerprint(run, request),
        input=run.keep("input", request.input),
        external=request.external,
        subjects=run.keep_text("subjects", request.subjects),
        items=request.items,
        allowance_micros=agent.allowance_micros if from_items else None,
        parent=_head(parent) if parent else None,
        predecessor=_head(predecessor) if predecessor else None,
        starters=tuple(sorted(starters)),
        workspace=request.workspace and mark_root(run, request.workspace),
        context=run.keep("context", context, reread=True),
        context_unreadable=context_unreadable,
        trace=world.trace,
        parent_span=world.parent_span,
    )
    run.seal(interpreting.start(run, agent, started, request.input, sources))
    if request.grants:
        declare_grants(
            run, request.grants, after_outside_read=any(s.state.tainted_by for s in sources)
        )
    for source in sources:
        inherit(run, source, "parent" if source is parent else "predecessor")
    propagate_to_ancestors(run, world)
    advance(run, world)


def _context(request: StartRun, sources: list[Draft]) -> tuple[Json | None, Unreadable | None]:
    """A child or successor gets a copy, so that it does not depend on another run's retention."""
    given = request.context
    if given and not given.raw.lstrip().startswith(b"{"):
        raise InvalidError("invalid_request", "`context` must be a JSON object.")
    if not sources:
        return given, None
    try:
        inherited, cause = read_context(sources[0].state, sources[0].facts), None
    except UnreadableError as error:
        inherited, cause = None, error.cause
    if given and given.value and not (inherited and given.fingerprint == inherited.fingerprint):
        detail = "A child run has its parent's context and cannot be given another. Leave it out."
        raise InvalidError("context_inherited", detail)
    return inherited, cause


def is_retry(run: Draft, request: StartRun) -> bool:
    return run.state.request == fingerprint(run, request)


def succeed(old: Draft, new: Draft, request: Succeed, world: World, drives: bool) -> None:
    """Closes `old`, and starts `new` under today's policy on the old one's last seal."""
    if old.state.successor:
        raise ConflictError(
            "already_succeeded",
            f"Run {old.state.id} already has the successor {old.state.successor}.",
        )
    if old.state.erased:
        raise ConflictError("run_erased", "An erased run no longer knows what it released.")
    if not old.state.ended:
        cancel(old, "succeeded", world)
    # The link is followed in both directions from here on, so the new run must be at hand.
    world.runs[new.state.id] = new
    old.seal(kinds.SuccessorStarted(new.state.id))
    again = StartRun(
        agent=old.state.agent,
        id=new.state.id,
        ceilings=request.ceilings,
        parent=old.state.parent,
        workspace=request.workspace,
    )
    start(new, again, world, old, drives)


def _head(run: Draft) -> Link:
    return Link(run.state.id, run.state.seq, run.state.seal.hex())


def _sets_cost(ceilings: NewCeilings | None) -> bool:
    return ceilings is not None and ceilings.cost is not None
