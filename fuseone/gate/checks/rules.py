"""Authors' rules."""

from fuseone.gate.findings import Call, Check, DecisionContext, Explained, Finding, RuleResults
from fuseone.gate.state import RunState
from fuseone.policy.conditions import Situation
from fuseone.policy.model import Rule
from fuseone.trail.parts import Effect


def situation_of(
    state: RunState, caller: str, now_ms: int, tool: str = "", effect: str = "", args: object = None
) -> Situation:
    spend = {
        "cost_micros": state.cost_micros,
        "held_micros": state.held_micros,
        "tokens": state.tokens,
        "turns": state.turns,
        "calls": state.calls,
        "steps": state.seq,
    }
    return Situation(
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
    )


_NO_RULES = RuleResults()


def evaluate_rules(call: Call, tool: str, effect: Effect, ctx: DecisionContext) -> RuleResults:
    if ctx.latest is None and not ctx.policy.rules_by_tool.get(tool):
        return _NO_RULES
    agent, immediate = ctx.agent.name, _immediate_rules(tool, ctx)
    own = [rule for rule in ctx.policy.rules_by_tool.get(tool, ()) if agent in rule.agents]
    found = _evaluate(own + immediate, call, tool, effect, ctx)
    if not (found or immediate):
        return _NO_RULES
    enforced = tuple([finding for rule, finding in found if rule.mode == "enforce"])
    return RuleResults(
        enforced,
        monitored=tuple([finding for rule, finding in found if rule.mode == "monitor"]),
        matched=tuple([rule.name for rule, _ in found]),
        lifts_autonomy=any(finding.verdict == "allow" for finding in enforced),
        tightened=bool(immediate),
    )


def _immediate_rules(tool: str, ctx: DecisionContext) -> list[Rule]:
    """The rules of today's policy that reach into a run that started under another."""
    if ctx.latest is None:
        return []
    return [
        rule
        for rule in ctx.latest.rules_by_tool.get(tool, ())
        if rule.immediate and rule.then != "allow" and ctx.agent.name in rule.agents
    ]


def _evaluate(
    rules: list[Rule], call: Call, tool: str, effect: Effect, ctx: DecisionContext
) -> list[tuple[Rule, Finding]]:
    """A finding for each rule that applies. One that cannot be evaluated blocks."""
    if not rules:
        return []
    arguments = call.arguments.value
    situation = situation_of(ctx.state, ctx.caller, ctx.now_ms, tool, effect, arguments)
    screen = ctx.policy.screens.get(tool)
    cleared = screen.cleared(situation) if screen else ()
    found = []
    for rule in rules:
        holds = rule.when is None or (rule.when not in cleared and rule.when.holds(situation))
        if holds is None:
            found.append((rule, Finding("block", rule.name, "rule_error")))
        elif holds:
            found.append((rule, Finding(rule.then, rule.name, "rule_matched")))
    return found


def _explain_match(it: Explained) -> str:
    decided = it.decided
    newer = it.later.rules.get(decided.rule) if it.later else None
    rule = newer if newer and newer.immediate else it.policy.rules.get(decided.rule)
    does = {"allow": "allows", "ask": "asks a person about"}.get(decided.verdict, "blocks")
    return (rule and rule.reason) or f"The rule {decided.rule} {does} this call to {decided.tool}."


def _explain_error(it: Explained) -> str:
    return f"The rule {it.decided.rule} could not be evaluated on these arguments, so it blocks."


CHECK = Check(
    on_call=lambda case, _: case.rules.enforced,
    reasons={"rule_matched": _explain_match, "rule_error": _explain_error},
)
