"""What an earlier release of a call means for an equal one.

The live service, replay and policy tests all come here, for the run's own releases, its relatives'
and those made under an idempotency key.
"""

import json
from typing import Any

from fuseone.gate.requests import Local
from fuseone.gate.state import Facts, Identity, Question, Releases, RunState
from fuseone.policy.model import MEMORY_FIND, Tool
from fuseone.policy.paths import Parts, normalise
from fuseone.trail.digests import Digests
from fuseone.trail.parts import Earlier
from fuseone.trail.values import Json


def as_earlier(run: str, question: Question, place: str | None = None) -> Earlier:
    """`place` is that of the equal call. Where either's is not known, they count as the same."""
    step = question.released or question.step
    if place and question.place and place != question.place:
        return Earlier(run, step, question.outcome, elsewhere=True)
    return Earlier(run, step, question.outcome, question.result)


def releases_of(
    tool: Tool,
    identity: str,
    place: str | None,
    state: RunState,
    facts: Facts,
    family_write_ms: int = 0,
) -> list[Earlier]:
    """The releases in this one run that an equal call would repeat."""
    known = None if tool.repeat == "always" else facts.get(Identity, identity)
    if known is None or known.call is None:
        return []
    others = facts.get(Releases, identity)
    calls = ((known.call, known.writes, 0), *(others.calls if others else ()))
    facts.prefetch(Question, (call for call, _, _ in calls))
    found = []
    for call, writes, since_ms in calls:
        question = facts.need(Question, call)
        if tool.name == MEMORY_FIND.name:
            may_repeat = state.saves > writes
        else:
            since_ms = max(since_ms, question.released_ms)
            other_write = state.writes > writes or family_write_ms > since_ms
            may_repeat = (
                tool.repeat == "after_other_write" and other_write and question.outcome != "open"
            )
        if not may_repeat and question.outcome != "no_effect":
            found.append(as_earlier(state.id, question, place))
    return found


def needs_a_person(tool: Tool, earlier: Earlier) -> bool:
    """Whether a person may let the equal call run. Otherwise it is skipped."""
    return earlier.elsewhere or (earlier.outcome == "failed" and tool.when_failed == "ask")


def most_binding(tool: Tool, releases: list[Earlier]) -> Earlier | None:
    """One that skips the call comes before one that asks, and a known result before a doubt."""
    if not releases:
        return None
    return min(releases, key=lambda each: (needs_a_person(tool, each), each.outcome != "done"))


def place_of(tool: Tool, arguments: Json, local: Local | None, digests: Digests) -> str | None:
    """A mark of where the call acts on the caller's machine: `data.db` is another file in another
    folder. It is that of the files themselves where the policy says which arguments are paths."""
    if local is None or not (local.base or local.resolved):
        return None
    fences, base = tool.fences, normalise(local.base) if local.base else None
    if fences and fences.base is not None:
        base = fences.base
    reached: object = (base, local.resolved)
    only_paths = fences and fences.paths and not (fences.commands or fences.shell)
    if fences and only_paths and isinstance(arguments.value, dict):
        reached = {
            name: _absolute(local.resolved.get(name) or arguments.value.get(name), base)
            for name in fences.paths
        }
    return digests.mark("place", json.dumps(reached, sort_keys=True))


def _absolute(paths: Any, base: Parts | None) -> list[Parts | None]:
    listed = paths if isinstance(paths, list | tuple) else [paths]
    return [normalise(path, base) for path in listed if isinstance(path, str)]
