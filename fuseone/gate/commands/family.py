"""What passes between linked runs: spend, side effects, taint and labels."""

from typing import Literal

from fuseone.gate.checks.ceiling import own_figures
from fuseone.gate.decide import UNDECLARED_TOOL
from fuseone.gate.draft import Draft, World
from fuseone.gate.duplicates import as_earlier, most_binding, place_of, releases_of
from fuseone.gate.findings import Call
from fuseone.gate.state import Identity, Question
from fuseone.trail.acts import SERVICE
from fuseone.trail.kinds import RunLabelled, RunTainted
from fuseone.trail.money import LARGEST_SEALED
from fuseone.trail.parts import Axis, Earlier, Limit, Link
from fuseone.trail.values import Json

Through = Literal["parent", "child", "predecessor", "origin", "memory", "result"]


def totals(run: Draft, world: World) -> dict[Axis, Limit]:
    """A run's ceilings, with its descendants' spend counted against them."""
    below = [own_figures(each.state) for each in world.descendants(run)]
    return {
        axis: Limit(
            axis,
            limit,
            min(spent + sum(figures[axis][1] for figures in below), LARGEST_SEALED),
            held + sum(figures[axis][2] for figures in below),
            estimate=0,
            run=run.state.id,
        )
        for axis, (limit, spent, held) in own_figures(run.state).items()
    }


def shared_limits(run: Draft, world: World) -> tuple[Limit, ...]:
    if not (run.state.parent or run.state.children):
        return world.budgets
    parents = [each for each in (run, *world.ancestors(run)) if each.state.children]
    return (*(limit for each in parents for limit in totals(each, world).values()), *world.budgets)


def questioned_ancestor(run: Draft, world: World) -> Link | None:
    """An ancestor whose `ask_at` question is open or was refused: it is that run's money too."""
    for above in world.ancestors(run) if run.state.parent else ():
        state = above.state
        refused = state.stop and state.stop.code == "spend_refused"
        if state.threshold and (refused or state.threshold in state.pending):
            return Link(state.id, state.threshold)
    return None


def identity_in(run: Draft, tool: str, arguments: Json) -> str:
    return run.mark("call", b"%b\0%b" % (tool.encode(), arguments.fingerprint))


def earlier_outside(run: Draft, call: Call, world: World) -> Earlier | None:
    """The release, under the call's idempotency key or in a linked run, that it would repeat."""
    tool = call.tool or UNDECLARED_TOOL
    if tool.effect == "read" and not tool.fences:
        return None
    if call.keyed:
        return most_binding(tool, _claimed(world))
    if not (run.state.relatives or run.state.origins) or tool.repeat == "always":
        return None
    relatives = world.relatives(run)
    relatives += [world.runs[id] for each in (run, *relatives) for id in each.state.origins]
    last_write_ms = max(each.state.write_ms for each in (run, *relatives))
    # Each run marks with its own key, and an erased one can no longer tell.
    known = [(each, identity_in(each, tool.name, call.arguments)) for each in relatives]
    for other, identity in known:
        if (last := other.facts.get(Identity, identity)) and last.call:
            other.facts.prefetch(Question, [last.call])
    found: list[Earlier] = []
    for other, identity in known:
        if other.digests:
            place = place_of(tool, call.arguments, call.local, other.digests)
            found += releases_of(tool, identity, place, other.state, other.facts, last_write_ms)
    return most_binding(tool, found)


def _claimed(world: World) -> list[Earlier]:
    """Every release counts: a late result may show that any of them had its effect after all."""
    for holder, call in world.claims:
        world.runs[holder].facts.prefetch(Question, [call])
    claimed = [
        as_earlier(holder, world.runs[holder].facts.need(Question, call))
        for holder, call in world.claims
    ]
    return [each for each in claimed if each.outcome != "no_effect"]


def inherit(run: Draft, source: Draft, through: Through) -> None:
    state = source.state
    inherit_taint_and_labels(
        run, Link(state.id, state.seq), state.tainted_by, state.labels, through
    )


def inherit_taint_and_labels(
    run: Draft, source: Link, tainted_by: int | None, labels: tuple[str, ...], through: Through
) -> None:
    # A tool approved "until the next outside read" ends here too, even in a tainted run.
    if tainted_by and (run.state.tainted_by is None or run.state.trusted):
        run.seal(RunTainted(Link(source.run, tainted_by), through), SERVICE)
    if fresh := tuple(label for label in labels if label not in run.state.labels):
        run.seal(RunLabelled(source, fresh), SERVICE)


def propagate_to_ancestors(run: Draft, world: World) -> None:
    """What a run has read may reach its parent or its successor, so it is sealed there at once."""
    reached, waiting = {run.state.id}, [run]
    while waiting:
        source = waiting.pop()
        for id in (source.state.parent, source.state.successor):
            if id and id not in reached:
                inherit(
                    world.runs[id], source, "child" if id == source.state.parent else "predecessor"
                )
                reached.add(id)
                waiting.append(world.runs[id])
