"""No side effect is released twice."""

from collections.abc import Callable

from fuseone.gate.duplicates import most_binding, needs_a_person, place_of, releases_of
from fuseone.gate.findings import CallCase, Check, DecisionContext, Explained, Finding
from fuseone.policy.model import MEMORY_FIND
from fuseone.trail.parts import Earlier

_USE_IT = "Use its result."


def check_identity(case: CallCase, ctx: DecisionContext) -> Finding | None:
    call, tool, effect = case.call, case.tool, case.effect
    if effect == "read" and tool.name != MEMORY_FIND.name:
        return None
    if tool.repeat == "always" and not call.keyed:
        return None
    earlier = None
    if not call.keyed:
        place = place_of(tool, call.arguments, call.local, ctx.digests)
        earlier = most_binding(tool, releases_of(tool, call.identity, place, ctx.state, ctx.facts))
    outside = ctx.outside.earlier if effect != "read" else None
    if outside and (earlier is None or needs_a_person(tool, earlier)):
        earlier = outside
    if earlier is None:
        return None
    if needs_a_person(tool, earlier):
        code = "released_elsewhere" if earlier.elsewhere else "failed_before"
        return Finding("ask", "identity", code, _because(earlier, ctx.state.id), earlier=earlier)
    return skip(earlier, ctx.state.id)


def skip(earlier: Earlier, run: str) -> Finding:
    code = {"done": "already_done", "no_effect": "no_effect"}.get(
        earlier.outcome, "outcome_unknown"
    )
    return Finding("skip", "identity", code, _because(earlier, run), earlier=earlier)


def without_result(reason: str) -> str:
    """The reason for a skip, for a caller who may not see the earlier call's agent."""
    return reason.replace(_USE_IT, "Its result is another agent's.")


def _because(earlier: Earlier, run: str) -> tuple[int, ...]:
    return (earlier.step,) if earlier.run == run else ()


def _with_earlier(sentence: str) -> Callable[[Explained], str]:
    def explain(it: Explained) -> str:
        earlier = it.decided.earlier
        place = earlier and ("" if earlier.run == it.state.id else f" of run {earlier.run}")
        return it.fill(sentence, earlier=earlier and f" at step {earlier.step}{place}")

    return explain


CHECK = Check(
    name="identity",
    purpose="Skips a write that has already been released.",
    on_call=check_identity,
    always_enforced=True,
    reasons={
        "already_done": _with_earlier("This call to {tool} was already made{earlier}. " + _USE_IT),
        "no_effect": _with_earlier(
            "This call failed with no effect{earlier}. Ask again under a new id."
        ),
        "failed_before": _with_earlier(
            "This call to {tool} failed{earlier}, and may have had its effect all the same. "
            "Trying it again needs a person."
        ),
        "released_elsewhere": _with_earlier(
            "An equal call to {tool} was released{earlier}, from another folder or for other "
            "files. A person must say whether this one repeats it."
        ),
        "outcome_unknown": _with_earlier(
            "This call to {tool} was already released{earlier} and may have happened. "
            "It is not repeated until a person records its outcome."
        ),
    },
)
