"""No side effect is released twice."""

from fuseone.gate.findings import Call, DecisionContext, Finding
from fuseone.gate.state import Facts, Identity, Question, RunState
from fuseone.policy.model import MEMORY_FIND, Tool
from fuseone.trail.parts import Earlier, Effect


def check_identity(call: Call, tool: Tool, effect: Effect, ctx: DecisionContext) -> Finding | None:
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
