"""No admission past a limit, unless the limit asks and a person approves that very call."""

from fuseone.gate.checks.identity import check_identity
from fuseone.gate.checks.rules import situation_for
from fuseone.gate.findings import (
    Call,
    CallCase,
    Check,
    DecisionContext,
    Explained,
    Finding,
    LimitResults,
)
from fuseone.gate.limits import ONE_CALL, Share, UncountableError, share_of
from fuseone.gate.records import RunContent
from fuseone.policy.conditions import ConditionContext
from fuseone.policy.model import CallLimit
from fuseone.trail.durations import exactly
from fuseone.trail.money import to_short
from fuseone.trail.parts import Count, Effect

_NO_LIMITS = LimitResults()


def evaluate_limits(call: Call, effect: Effect, ctx: DecisionContext) -> LimitResults:
    """Limits are today's, whatever version the run started under."""
    today, tool = ctx.latest or ctx.policy, call.name
    if not (today.limits or ctx.policy.limits):
        return _NO_LIMITS
    limits = today.limits_on(tool, ctx.agent.name)
    tightened = bool(ctx.latest and (limits or ctx.policy.limits_on(tool, ctx.agent.name)))
    content = RunContent(ctx.state, ctx.facts, ctx.digests)
    situation = situation_for(call, tool, effect, content, ctx)
    shares: list[Share] = []
    errors = []
    for limit in limits:
        content.cause = None
        try:
            if share := _share(limit, situation, ctx):
                shares.append(share)
        except UncountableError:
            errors.append(Finding("block", limit.name, "rule_error", unreadable=content.cause))
    return LimitResults(tuple(shares), tuple(errors), tuple(content.steps), tightened)


def _share(limit: CallLimit, situation: ConditionContext, ctx: DecisionContext) -> Share | None:
    # A run whose own policy gives no such records must not slip past a `when` for lack of them.
    if ctx.latest and not limit.record_kinds <= ctx.policy.record_kinds:
        raise UncountableError
    return share_of(limit, situation)


def _reached(limit: CallLimit) -> Finding:
    return Finding(
        limit.then, limit.name, "limit_reached", approvers=limit.approvers, quorum=limit.quorum
    )


def check_limits(case: CallCase, ctx: DecisionContext) -> tuple[Finding, ...]:
    """A repeat that is skipped takes nothing, and its asker needs the earlier result."""
    if case.limits is _NO_LIMITS:
        return ()
    counted = zip(case.limits.shares, case.counts, strict=True)
    found = (*case.limits.errors, *[_reached(each.limit) for each, it in counted if not it.fits])
    repeat = check_identity(case, ctx) if found else None
    return () if repeat and repeat.verdict == "skip" else found


def _explain_reached(it: Explained) -> str:
    name = it.decided.rule
    limit = (it.later or it.policy).limits.get(name)
    count = next((each for each in it.decided.counts if each.limit == name), None)
    figures = f": {explain_count(count, limit)}" if limit and count else ""
    reason = f" {limit.reason}" if limit and limit.reason else ""
    if it.decided.verdict == "ask":
        return f"{it.fill('{tool}')} needs a person to pass the limit {name}{figures}.{reason}"
    onward = (
        "There is room again when earlier calls leave the window, a person records that a failed "
        "one did not happen, or an author raises it."
    )
    return f"{it.fill('{tool}')} would pass the limit {name}{figures}.{reason} {onward}"


def explain_count(count: Count, limit: CallLimit) -> str:
    window = limit.window
    period = f"in the last {exactly(window)}" if isinstance(window, int) else f"this UTC {window}"
    if limit.sum is None:
        return f"{count.used_micros // ONE_CALL} of {count.max_micros // ONE_CALL} used {period}"
    used, most, more = map(to_short, (count.used_micros, count.max_micros, count.amount_micros))
    return f"{used} of {most} used {period}, and this call adds {more}"


CHECK = Check(
    on_call=check_limits, always_enforced=True, reasons={"limit_reached": _explain_reached}
)
