"""The decision: every check is evaluated and the strictest answer wins.

The live service, policy tests and replay all decide here.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from fuseone.gate.checks.approval import answer_asks, approval_of
from fuseone.gate.checks.autonomy import ALLOWED
from fuseone.gate.checks.ceiling import allowance_hold, uses_up_steps
from fuseone.gate.checks.fence import Fenced, check_fences
from fuseone.gate.checks.limit import evaluate_limits
from fuseone.gate.checks.registry import CHECKS
from fuseone.gate.checks.rules import evaluate_rules
from fuseone.gate.checks.stopped import check_stopped
from fuseone.gate.findings import (
    Call,
    CallCase,
    Decision,
    DecisionContext,
    Finding,
    Findings,
    Turn,
    TurnCase,
)
from fuseone.gate.limits import Counts, Share
from fuseone.gate.pricing import price
from fuseone.gate.state import UNDECLARED
from fuseone.policy.model import Tool
from fuseone.trail.parts import Count, Usage, Would

Case = TypeVar("Case")

# Only an agent in monitor mode can have one released, and then nothing good is assumed of it.
UNDECLARED_TOOL = Tool(UNDECLARED, "write", external=True, repeat="always")

_STRICTNESS = {"allow": 0, "ask": 1, "park": 2, "skip": 3, "block": 4}
_ON_CALL = [(check.on_call, check.always_enforced) for check in CHECKS if check.on_call]
_ON_TURN = [(check.on_turn, check.always_enforced) for check in CHECKS if check.on_turn]


def decide_call(call: Call, ctx: DecisionContext, counts: Counts) -> Decision:
    case = prepare_case(call, ctx)
    return decide_case(case, ctx, counts.read(shares_of(case)))


def shares_of(case: CallCase | Finding) -> tuple[Share, ...]:
    """What the call would add to limits. Their counts are read before it is decided."""
    return case.limits.shares if isinstance(case, CallCase) else ()


def decide_case(
    case: CallCase | Finding, ctx: DecisionContext, counts: tuple[Count, ...]
) -> Decision:
    if isinstance(case, Finding):
        return Decision(case)
    if counts:
        case = structs.replace(case, counts=counts)
    found, enforced, set_aside = _run_checks(_ON_CALL, case, ctx)
    finding, rules, limits, approval = _strictest(enforced), case.rules, case.limits, case.approval
    asks: list[Finding] = []
    if finding.verdict == "ask":
        asks = [each for each in enforced if each.verdict == "ask"]
        if finding.rule != "ceiling":
            finding = answer_asks(asks, case, ctx)
    if approval and finding.verdict == "allow" and approval.status == "approved":
        finding = structs.replace(finding, approval=approval.step)  # spent, even if not needed
    records = rules.records + limits.records
    return Decision(
        finding,
        would=_would((*rules.monitored, *set_aside)) if rules.monitored or set_aside else (),
        matched=rules.matched,
        effect=case.effect,
        hold_micros=case.hold_micros,
        grant=_grant_among(found) if found else None,
        records=tuple(sorted(set(records))) if records else (),
        tightened=rules.tightened or limits.tightened,
        moot=approval.step if approval and approval.status == "pending" else None,
        asks=tuple(asks),
        tells=approval.tells if approval and approval.status != "pending" else (),
        external=case.tool.external,
        counts=counts,
    )


def _grant_among(findings: list[Finding]) -> int | None:
    return next((each.grant for each in findings if each.grant is not None), None)


def prepare_case(call: Call, ctx: DecisionContext) -> CallCase | Finding:
    """All that comes before limits' counts are read. For a run that has stopped, the answer."""
    if stopped := check_stopped(ctx.state):
        return stopped
    tool = call.tool or UNDECLARED_TOOL
    effect, fence, external = check_fences(call, ctx) if call.tool else Fenced(tool.effect)
    if external:
        tool = replace(tool, external=True)
    hold = tool.cost_micros if call.estimate_micros is None else call.estimate_micros
    limits = evaluate_limits(call, effect, ctx)
    rules = evaluate_rules(call, tool.name, effect, ctx)
    return CallCase(call, tool, effect, hold, fence, rules, limits, approval_of(call, ctx))


def decide_turn(turn: Turn, ctx: DecisionContext) -> Decision:
    if stopped := check_stopped(ctx.state):
        return Decision(stopped)
    estimate = _capped(turn.estimate, ctx.agent.max_output_tokens)
    if estimate:
        hold = price(estimate, ctx.policy.rates.of(turn.provider, turn.model))
    else:
        hold = allowance_hold(ctx)
    tokens = estimate.total if estimate else 0
    _, enforced, set_aside = _run_checks(_ON_TURN, TurnCase(turn, hold, tokens), ctx)
    return Decision(_strictest(enforced), _would(set_aside), hold_micros=hold, hold_tokens=tokens)


def _capped(estimate: Usage | None, cap: int | None) -> Usage | None:
    if estimate is None or cap is None:
        return estimate
    return Usage(estimate.input_tokens, output_tokens=min(estimate.output_tokens or cap, cap))


def _run_checks(
    checks: Iterable[tuple[Callable[[Case, DecisionContext], Findings], bool]],
    case: Case,
    ctx: DecisionContext,
) -> tuple[list[Finding], list[Finding], list[Finding]]:
    """All findings, those that are enforced, and the objections that monitor mode sets aside."""
    found: list[Finding] = []
    enforced: list[Finding] = []
    set_aside: list[Finding] = []
    for check, always_enforced in checks:
        if not (answer := check(case, ctx)):
            continue
        findings = [answer] if isinstance(answer, Finding) else answer
        found += findings
        if always_enforced or ctx.agent.mode != "monitor":
            enforced += findings
        else:
            set_aside += [each for each in findings if each.verdict != "allow"]
    return found, enforced, set_aside


def _would(findings: Iterable[Finding]) -> tuple[Would, ...]:
    return tuple([Would(each.rule, each.verdict, each.code) for each in findings])


def _strictest(findings: list[Finding]) -> Finding:
    """Of equally strict findings, the first: checks in the registry's order, rules by name."""
    if not findings:
        return ALLOWED
    return max(findings, key=lambda each: (uses_up_steps(each), _STRICTNESS[each.verdict]))
