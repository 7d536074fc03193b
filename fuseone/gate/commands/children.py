"""Whether a run may have another child."""

from typing import Any, cast

from fuseone.gate.commands.ending import require_active
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import ConflictError, ForbiddenError, ProblemError
from fuseone.trail.kinds import ChildRefused

MAX_FAMILY = 200


def refuse_child(parent: Draft, agent: str, world: World) -> ProblemError | None:
    """The refusal, if there is one. It is returned, not raised, so that its step is committed."""
    require_active(parent)
    refusal = _not_listed(parent, agent) or _no_room(parent, world) or full_family(parent, world)
    # The steps ceiling ends a loop of refusals here as it does for calls.
    if refusal and parent.state.seq < parent.state.ceilings.steps:
        parent.seal(ChildRefused(agent, cast(Any, refusal.code)))
    return refusal


def full_family(run: Draft, world: World) -> ProblemError | None:
    if len(world.relatives(run)) + 2 <= MAX_FAMILY:
        return None
    detail = f"At most {MAX_FAMILY} runs can be linked. Start a run of its own for further work."
    return ConflictError("family_too_large", detail)


def _not_listed(parent: Draft, agent: str) -> ProblemError | None:
    listed = parent.agent.may_start
    if listed is None or agent in listed:
        return None
    return ForbiddenError(
        "child_not_allowed",
        f"A run of {parent.state.agent} may not start {agent}. "
        f"Its `may_start` lists: {', '.join(sorted(listed)) or 'none'}.",
        valid=sorted(listed),
    )


def _no_room(parent: Draft, world: World) -> ProblemError | None:
    instead = "Do the work in a run that exists, or have an author raise the limit for new runs."
    if len(parent.state.children) >= parent.agent.max_children:
        most = f"{parent.agent.max_children} children (`max_children`)"
        return ConflictError("too_many_children", f"Run {parent.state.id} allows {most}. {instead}")
    for depth, above in enumerate((parent, *world.ancestors(parent)), start=1):
        if depth > above.agent.max_depth:
            most = f"a depth of {above.agent.max_depth} (`max_depth`)"
            return ConflictError(
                "too_many_levels", f"Run {above.state.id} allows {most}. {instead}"
            )
    return None
