"""Authors' rules."""

from collections.abc import Iterable

from fuseone.gate.findings import Call, Check, DecisionContext, Explained, Finding, RuleResults
from fuseone.gate.records import RunContent
from fuseone.gate.state import NotLoadedError, RunState
from fuseone.policy.conditions import Condition, ConditionContext
from fuseone.policy.model import Rule
from fuseone.trail.parts import Effect


def situation_of(
    state: RunState,
    content: RunContent,
    caller: str,
    now_ms: int,
    tool: str = "",
    effect: str = "",
    args: object = None,
    caller_name: str = "",
) -> ConditionContext:
    spend = {
        "cost_micros": state.cost_micros,
        "held_micros": state.held_micros,
        "tokens": state.tokens,
        "turns": state.turns,
        "calls": state.calls,
        "steps": state.seq,
    }
    return ConditionContext(
        agent=state.agent,
        stage=state.stage or "",
        caller=caller,
        tainted=state.tainted_by is not None,
        labels=state.labels,
        spend=spend,
        now_ms=now_ms,
        called=state.called,
        answered=state.answered,
        tool=tool,
        effect=effect,
        args=args,
        caller_name=caller_name,
        content=content,
    )


def situation_for(
    call: Call, tool: str, effect: Effect, content: RunContent, ctx: DecisionContext
) -> ConditionContext:
    arguments = call.arguments.value
    return situation_of(
        ctx.state, content, ctx.caller, ctx.now_ms, tool, effect, arguments, ctx.caller_name
    )


_NO_RULES = RuleResults()


def evaluate_rules(call: Call, tool: str, effect: Effect, ctx: DecisionContext) -> RuleResults:
    if ctx.latest is None and not ctx.policy.rules_by_tool.get(tool):
        return _NO_RULES
    agent, immediate = ctx.agent.name, _immediate_rules(tool, ctx)
    own = [rule for rule in ctx.policy.rules_by_tool.get(tool, ()) if agent in rule.agents]
    content = RunContent(ctx.state, ctx.facts, ctx.digests)
    found = _evaluate(own + immediate, call, tool, effect, content, ctx)
    if not (found or immediate or content.steps):
        return _NO_RULES
    in_force = [finding for rule, finding in found if rule.mode == "enforce"]
    enforced = tuple([finding for finding in in_force if finding.code != "trusted"])
    monitored = [finding for rule, finding in found if rule.mode == "monitor"]
    tainted = ctx.state.tainted_by is not None
    return RuleResults(
        enforced,
        monitored=tuple([each for each in monitored if tainted or each.code != "trusted"]),
        trusted=next((finding for finding in in_force if finding.code == "trusted"), None),
        records=tuple(sorted(set(content.steps))),
        matched=tuple([rule.name for rule, _ in found]),
        lifts_autonomy=any(finding.verdict == "allow" for finding in enforced),
        tightened=bool(immediate),
        trust_failed=any(
            (rule.then, rule.mode, finding.code) == ("trust", "enforce", "rule_error")
            for rule, finding in found
        ),
    )


def _immediate_rules(tool: str, ctx: DecisionContext) -> list[Rule]:
    """The rules of today's policy that reach into a run that started under another."""
    if ctx.latest is None:
        return []
    return [
        rule
        for rule in ctx.latest.rules_by_tool.get(tool, ())
        if rule.immediate and ctx.agent.name in rule.agents
    ]


def _evaluate(
    rules: list[Rule],
    call: Call,
    tool: str,
    effect: Effect,
    content: RunContent,
    ctx: DecisionContext,
) -> list[tuple[Rule, Finding]]:
    """A finding for each rule that applies. One that cannot be evaluated blocks."""
    if not rules:
        return []
    situation = situation_for(call, tool, effect, content, ctx)
    screen = ctx.policy.screens.get(tool)
    cleared = screen.cleared(situation) if screen else ()
    found, lacking = [], None
    for rule in rules:
        try:
            if rule.when not in cleared and (finding := _finding(rule, situation, content)):
                found.append((rule, finding))
        except NotLoadedError as error:
            lacking = error  # going on lets one more attempt load what all the rules lack
    if lacking:
        raise lacking
    return found


def _finding(rule: Rule, situation: ConditionContext, content: RunContent) -> Finding | None:
    content.cause, before = None, len(content.steps)
    holds = rule.when is None or rule.when.holds(situation)
    if holds is False:
        return None
    because = tuple(sorted(set(content.steps[before:])))
    if holds is None:
        return Finding("block", rule.name, "rule_error", because, unreadable=content.cause)
    if rule.then == "trust":
        return Finding("allow", rule.name, "trusted", because)
    return Finding(
        rule.then, rule.name, "rule_matched", because, approvers=rule.approvers, quorum=rule.quorum
    )


def _rule_of(it: Explained) -> Rule | None:
    newer = it.later.rules.get(it.decided.rule) if it.later else None
    return newer if newer and newer.immediate else it.policy.rules.get(it.decided.rule)


def _explain_match(it: Explained) -> str:
    decided, rule = it.decided, _rule_of(it)
    does = {"allow": "allows", "ask": "asks a person about"}.get(decided.verdict, "blocks")
    return (rule and rule.reason) or f"The rule {decided.rule} {does} this call to {decided.tool}."


_CAUSES = {
    "context_erased": "the run's context is erased. Start a new run",
    "context_oversized": "the run's context is larger than 1 MiB. Start a run with a smaller one",
    "record_erased": "a record that it reads is erased. Read that record again",
    "record_oversized": "a record that it reads, or its result, is too large. Read a smaller one",
    "record_truncated": "a record that it reads came in a result that was cut short. Read it again",
    "record_unreadable": (
        "a record that it reads is too large, or holds a NUL, half of a surrogate pair or a "
        "number past 64 bits"
    ),
    "too_many_records": "it reads more than 256 records. Split the call",
    "text_oversized": "there is too much text for `detects` to search. Split the call",
    "too_costly": "evaluating it on this much data takes too much work or memory. Split the call",
}


def _explain_error(it: Explained) -> str:
    name = it.decided.rule
    is_limit = name in (it.later or it.policy).limits
    if cause := it.decided.unreadable:
        return f"The {'limit' if is_limit else 'rule'} {name} blocks because {_CAUSES[cause]}."
    if is_limit:
        return (
            f"The limit {name} cannot count this call, so it blocks. "
            "It needs a value to count by, and an amount that is a number and not negative."
            + _about_context(it, (it.later or it.policy).limits[name].expressions.values())
        )
    rule = _rule_of(it)
    hint = _about_context(it, [rule.when] if rule and rule.when else [])
    return f"The rule {name} could not be evaluated on these arguments, so it blocks.{hint}"


def _about_context(it: Explained, conditions: Iterable[Condition]) -> str:
    """No change of arguments mends a context, so the reader must know that one may be at fault."""
    read = {f"context.{key.path[0]}" for each in conditions for key in each.keys_of("context")}
    if not read:
        return ""
    names = ", ".join(sorted(read))
    if it.state.context_bytes:
        return f" It also reads {names}, which the run must have been started with."
    return f" It reads {names}, and this run was started with no context."


CHECK = Check(
    on_call=lambda case, _: case.rules.enforced,
    reasons={"rule_matched": _explain_match, "rule_error": _explain_error},
)
