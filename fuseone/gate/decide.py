"""The decision: every check is evaluated and the strictest answer wins.

The live service, policy tests and replay all call these two functions.
"""

from fuseone.gate.checks.approval import answer_asks, approval_of, check_refusal
from fuseone.gate.checks.autonomy import check_autonomy
from fuseone.gate.checks.ceiling import (
    STEPS_OF_A_RELEASE,
    allowance_hold,
    check_ceilings,
    check_continuations,
    check_threshold,
    uses_up_steps,
)
from fuseone.gate.checks.fence import check_fences
from fuseone.gate.checks.identity import check_identity
from fuseone.gate.checks.reach import check_model, check_reach, check_token_models
from fuseone.gate.checks.rules import check_rules
from fuseone.gate.checks.schema import check_schema
from fuseone.gate.checks.stall import check_stall
from fuseone.gate.checks.stopped import check_halt, check_stopped
from fuseone.gate.checks.taint import check_taint
from fuseone.gate.findings import Call, Decision, DecisionContext, Finding, Turn
from fuseone.gate.pricing import price
from fuseone.gate.state import UNDECLARED
from fuseone.policy.model import Tool
from fuseone.trail.parts import Axis, Usage, Would

ALLOWED = Finding("allow", "autonomy", "allowed")

# Only an agent in monitor mode can have one released, and then nothing good is assumed of it.
UNDECLARED_TOOL = Tool(UNDECLARED, "write", external=True, repeat="always")

_STRICTNESS = {"allow": 0, "ask": 1, "park": 2, "skip": 3, "block": 4}


def decide_call(call: Call, ctx: DecisionContext) -> Decision:
    if stopped := check_stopped(ctx.state):
        return Decision(stopped)
    tool = call.tool or UNDECLARED_TOOL
    effect, fenced = check_fences(call, ctx) if call.tool else (tool.effect, None)
    hold = tool.cost_micros if call.estimate_micros is None else call.estimate_micros
    ruled = check_rules(call, tool.name, effect, ctx)
    approval = approval_of(call, ctx)
    tainted = check_taint(call, tool, effect, ctx)
    judged = [
        check_reach(tool, effect, ctx),
        check_schema(call) if call.tool else None,
        fenced,
        tainted,
        check_stall(tool, ctx.state),
        *ruled.enforced,
        None if ruled.lifts_autonomy else check_autonomy(effect, ctx.agent),
        check_refusal(approval),
    ]
    needs: dict[Axis, int] = {"cost": hold, "calls": 1, "steps": STEPS_OF_A_RELEASE}
    if ctx.state.tokens > ctx.state.ceilings.tokens:
        needs["tokens"] = 0  # a call uses none, but an overrun closes all admission
    promised = [check_identity(call, tool, effect, ctx), *check_ceilings(needs, ctx)]
    findings, would = _in_force(judged, promised, ruled.monitored, ctx)
    finding = _strictest(findings)
    asking: tuple[str, ...] = ()
    if finding.verdict == "ask":
        asks = [each for each in findings if each.verdict == "ask"]
        asking = tuple(dict.fromkeys(each.rule for each in asks))
        if finding.rule != "ceiling":
            finding = answer_asks(asks, approval, tool, effect, ctx)
    return Decision(
        finding,
        asking=asking,
        would=would,
        matched=ruled.matched,
        effect=effect,
        hold_micros=hold,
        grant=tainted.grant if tainted else None,
        tightened=ruled.tightened,
        moot=approval.step if approval and approval.status == "pending" else None,
    )


def decide_turn(turn: Turn, ctx: DecisionContext) -> Decision:
    if stopped := check_stopped(ctx.state):
        return Decision(stopped)
    estimate = _capped(turn.estimate, ctx.agent.max_output_tokens)
    if estimate:
        hold = price(estimate, ctx.policy.rates.of(turn.provider, turn.model))
    else:
        hold = allowance_hold(ctx)
    tokens = estimate.total if estimate else 0
    needs: dict[Axis, int] = {"cost": hold, "tokens": tokens, "turns": 1}
    needs["steps"] = STEPS_OF_A_RELEASE
    promised = [
        check_token_models(ctx),
        check_continuations(ctx),
        *check_ceilings(needs, ctx),
    ]
    findings, would = _in_force([check_model(turn, ctx)], promised, (), ctx)
    return Decision(_strictest(findings), ("ceiling",), would, hold_micros=hold, hold_tokens=tokens)


def _capped(estimate: Usage | None, cap: int | None) -> Usage | None:
    if estimate is None or cap is None:
        return estimate
    return Usage(estimate.input_tokens, output_tokens=min(estimate.output_tokens or cap, cap))


def _in_force(
    judged: list[Finding | None],
    promised: list[Finding | None],
    monitored: tuple[Finding, ...],
    ctx: DecisionContext,
) -> tuple[list[Finding], tuple[Would, ...]]:
    """Monitor mode sets the policy's judgements aside, never a halt, a ceiling or a repeat."""
    if ctx.agent.mode == "monitor":
        monitored += tuple(each for each in judged if each and each.verdict != "allow")
        judged = []
    findings = [check_halt(ctx.outside), check_threshold(ctx), *judged, *promised]
    return list(filter(None, findings)), tuple(map(_would, monitored))


def _would(finding: Finding) -> Would:
    return Would(finding.rule, finding.verdict, finding.code)


def _strictest(findings: list[Finding]) -> Finding:
    """Of equally strict findings, the first: built-in checks in a fixed order, rules by name."""
    if not findings:
        return ALLOWED
    return max(findings, key=lambda each: (uses_up_steps(each), _STRICTNESS[each.verdict]))
