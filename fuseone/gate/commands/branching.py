"""A run that carries on a conversation which other runs have had, or may have had."""

from collections.abc import Sequence

from fuseone.gate.commands.family import inherit, propagate_to_ancestors
from fuseone.gate.draft import Draft, World
from fuseone.trail.kinds import RunBranched
from fuseone.trail.parts import Link

MAX_ORIGINS = 64


def branch(run: Draft, matched: Sequence[Draft], world: World) -> bool:
    """The run takes their taint and labels, and will not repeat a write that they released.
    Nothing passes back. False if they have more origins than a run can keep."""
    sources = {each.state.id: each for one in matched for each in (one, *world.relatives(one))}
    writers = [id for id, each in sources.items() if each.state.writes]
    earlier = (id for each in sources.values() for id in each.state.origins)
    origins = tuple(dict.fromkeys([*run.state.origins, *writers, *earlier]))
    heads = tuple(Link(each.state.id, each.state.seq, each.state.seal.hex()) for each in matched)
    run.seal(RunBranched(heads, origins[:MAX_ORIGINS]))
    for each in matched:
        inherit(run, each, "origin")
    propagate_to_ancestors(run, world)
    return len(origins) <= MAX_ORIGINS
