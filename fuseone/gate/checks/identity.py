"""No side effect is released twice."""

from collections.abc import Callable

from fuseone.gate.findings import CallCase, Check, DecisionContext, Explained, Finding
from fuseone.gate.state import Facts, Identity, Question, RunState
from fuseone.policy.model import MEMORY_FIND, Tool
from fuseone.trail.parts import Earlier


def check_identity(case: CallCase, ctx: DecisionContext) -> Finding | None:
    call, tool, effect = case.call, case.tool, case.effect
    if effect == "read" and tool.name != MEMORY_FIND.name:
        return None
    earlier = None
    if not call.keyed:
        earlier = earlier_equal(tool, call.identity, ctx.state, ctx.facts)
    if earlier is None and effect != "read":
        earlier = ctx.outside.earlier
    return skip(earlier, ctx.state.id) if earlier else None


def skip(earlier: Earlier, run: str) -> Finding:
    code = {"done": "already_done", "no_effect": "no_effect"}.get(
        earlier.outcome, "outcome_unknown"
    )
    because = (earlier.step,) if earlier.run == run else ()
    return Finding("skip", "identity", code, because, earlier=earlier)


def earlier_equal(
    tool: Tool, identity: str, state: RunState, facts: Facts, family_write_ms: int = 0
) -> Earlier | None:
    """The release in this one run that an equal call would repeat."""
    if tool.repeat == "always":
        return None
    known = facts.get(Identity, identity)
    if known is None or known.call is None:
        return None
    question = facts.need(Question, known.call)
    if tool.name == MEMORY_FIND.name:
        may_repeat = state.saves > known.writes
    else:
        other_write = state.writes > known.writes or family_write_ms > question.released_ms
        may_repeat = (
            tool.repeat == "after_other_write" and other_write and question.outcome != "open"
        )
    return None if may_repeat or question.outcome == "no_effect" else as_earlier(state.id, question)


def as_earlier(run: str, question: Question) -> Earlier:
    return Earlier(run, question.released or question.step, question.outcome, question.result)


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
        "already_done": _with_earlier(
            "This call to {tool} was already made{earlier}. Use its result."
        ),
        "no_effect": _with_earlier(
            "This call failed with no effect{earlier}. Ask again under a new id."
        ),
        "outcome_unknown": _with_earlier(
            "This call to {tool} was already released{earlier} and may have happened. "
            "It is not repeated until a person records its outcome."
        ),
    },
)
