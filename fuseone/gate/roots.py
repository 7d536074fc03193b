"""Whether a path lies inside a fence. A run's own roots are known only as keyed digests."""

from collections.abc import Iterator

from fuseone.gate.findings import DecisionContext
from fuseone.policy.fences import PathFence
from fuseone.policy.paths import Parts, normalise
from fuseone.trail.digests import Digests
from fuseone.trail.effort import spend


def root_mark(digests: Digests, path: str) -> str:
    """What a run keeps of its workspace, or of a root that a person granted."""
    parts = normalise(path)
    if parts is None:
        raise ValueError(
            "a root must be an absolute path such as /srv/work, with no backslash, "
            "control character or space at its end"
        )
    return _mark(digests, parts)


def _mark(digests: Digests, parts: Parts) -> str:
    return digests.mark("root", "/".join(parts))


def breach(parts: Parts, fence: PathFence, ctx: DecisionContext) -> str | None:
    """The code that says why a normalised path is out of bounds, if it is."""
    spend(10 + 2 * len(parts))
    code = "path_outside"
    if ctx.state.workspace is None and all(root.in_workspace for root in fence.roots):
        code = "no_workspace"
    for rest in _below_roots(parts, fence, ctx):
        if not (fence.excepted and any(map(fence.excepted.match, rest))):
            return None
        code = "path_excepted"
    return code


def _below_roots(parts: Parts, fence: PathFence, ctx: DecisionContext) -> Iterator[Parts]:
    """What is left of the path below each root that holds it."""
    yield from _below(parts, fence, in_workspace=False)
    state = ctx.state
    if state.workspace is None and not state.roots:
        return
    for depth in range(len(parts) + 1):
        mark = _mark(ctx.digests, parts[:depth])
        if mark == state.workspace:
            yield from _below(parts[depth:], fence, in_workspace=True)
        if mark in state.roots:
            yield parts[depth:]


def _below(parts: Parts, fence: PathFence, *, in_workspace: bool) -> Iterator[Parts]:
    for root in fence.roots:
        if root.in_workspace == in_workspace and parts[: len(root.parts)] == root.parts:
            yield parts[len(root.parts) :]
