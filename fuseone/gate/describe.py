"""From states and steps to what callers are shown."""

from msgspec import UNSET, Raw
from msgspec.structs import asdict, replace

from fuseone.gate.advice import advise
from fuseone.gate.checks.ceiling import explain_limit, own_figures
from fuseone.gate.commands.approving import may_cover_tool
from fuseone.gate.commands.asking import Ruling
from fuseone.gate.commands.family import shared_limits, totals
from fuseone.gate.decide import UNDECLARED_TOOL
from fuseone.gate.default_ceilings import cost_of_items
from fuseone.gate.draft import Draft, World
from fuseone.gate.explain import WARNINGS, explain, explain_stop
from fuseone.gate.quorum import describe_needs, needs_of
from fuseone.gate.state import Approval, Question, RunState, StageState
from fuseone.gate.views import (
    AgentView,
    ApprovalView,
    CeilingsView,
    CountView,
    DecisionView,
    LimitView,
    ReasonView,
    RunView,
    SpendView,
    StageView,
    StepView,
    StopView,
    ToolView,
    VoteView,
)
from fuseone.policy.diagnostics import quoted
from fuseone.policy.globs import is_glob
from fuseone.policy.model import Agent, Policy, Tool
from fuseone.trail.kinds import GateDecided
from fuseone.trail.money import to_decimal, to_short
from fuseone.trail.parts import Cause, Count, Limit, Link, Reason
from fuseone.trail.seal import read_body, to_time

IDLE_AFTER_MS = 15 * 60_000

_WAITS = {
    "person": "Waiting for a person to answer an approval.",
    "sleep": "Asleep.",
    "provider": "Waiting for the model's provider.",
    "tool": "Waiting for a tool's result.",
    None: "Running.",
}


def is_idle(state: RunState, now_ms: int) -> bool:
    return not (state.ended or state.waits_for) and now_ms - state.active_ms > IDLE_AFTER_MS


def summarise(state: RunState, now_ms: int) -> str:
    """Why the run ended or what it waits for, with any warnings."""
    if state.stop:
        sentence = explain_stop(state.stop, state.id)
    elif state.ended:
        sentence = "Finished."
    elif is_idle(state, now_ms):
        sentence = "Idle: nothing is open, and the agent has stopped asking."
    elif state.waits_for == "sleep" and (sleep := state.sleep):
        ends = (sleep.until, sleep.child and f"run {sleep.child} ends")
        sentence = f"Asleep until {' or '.join(filter(None, ends))}."
    else:
        sentence = _WAITS[state.waits_for]
    said = state.stop and state.stop.code
    if warnings := " and ".join([WARNINGS[code] for code in state.all_warnings if code != said]):
        return f"{sentence} Also, {warnings}." if said else f"{sentence[:-1]}, but {warnings}."
    return sentence


def describe_run(run: Draft, world: World) -> RunView:
    state, ceilings, agent = run.state, run.state.ceilings, run.agent
    stage = agent.stage(state.stage)
    invocation = state.invocation
    return RunView(
        id=state.id,
        agent=state.agent,
        status=state.status,
        stop=describe_stop(run, world),
        tainted=state.tainted_by is not None,
        ceilings=CeilingsView(
            to_decimal(ceilings.cost_micros),
            ceilings.tokens,
            ceilings.turns,
            ceilings.calls,
            ceilings.steps,
        ),
        spend=_spend(run, world),
        currency=state.currency,
        policy=state.policy,
        summary=summarise(state, run.now_ms) + _used_up(run, world),
        warnings=state.all_warnings,
        waits_for=state.waits_for,
        idle=is_idle(state, run.now_ms),
        started_at=to_time(state.started_ms),
        active_at=to_time(state.active_ms),
        approvals=tuple([f"{state.id}.{step}" for step in state.pending]),
        labels=state.labels,
        by_participant={who: to_decimal(cost) for who, cost in state.by_participant.items()},
        tainted_by=state.tainted_by,
        ceiling_calculation=_calculation(state),
        stage=state.stage,
        stages=tuple([_stage(each, state) for each in state.stages]),
        instruction=f"{agent.instruction}\n\n{stage.instruction if stage else ''}".strip() or None,
        attempt=invocation.attempt if invocation else None,
        continuation=invocation.continuation if invocation else None,
        sleeps_until=state.sleep.until if state.sleep else None,
        parent=state.parent,
        children=state.children,
        predecessor=state.predecessor,
        successor=state.successor,
        erased=state.erased is not None,
    )


def _spend(run: Draft, world: World) -> SpendView:
    state = run.state
    if not state.children:
        cost, held = to_decimal(state.cost_micros), to_decimal(state.held_micros)
        figures = (state.tokens, state.turns, state.calls, state.seq)
        return SpendView(cost, held, *figures, estimated_part(state))
    money, tokens, turns, calls, steps = totals(run, world).values()
    figures = (tokens.spent, turns.spent, calls.spent, steps.spent)
    estimated = estimated_part(state, *(each.state for each in world.descendants(run)))
    return SpendView(to_decimal(money.spent), to_decimal(money.held), *figures, estimated)


def estimated_part(*states: RunState) -> str | None:
    """How much of these runs' cost is an estimate. It may be zero, where nothing was held."""
    if not any(state.estimated_turns for state in states):
        return None
    return to_decimal(sum(state.estimated_micros for state in states))


def _calculation(state: RunState) -> str | None:
    if state.items is None:
        return None
    items, allowance = state.items
    product = cost_of_items(items, allowance)
    cap = state.ceilings.cost_micros
    capped = f", capped at {to_short(cap)}" if cap < product else ""
    times = "\N{MULTIPLICATION SIGN}"
    count = f"{items} item{'s' * (items != 1)}"
    return f"{count} {times} {to_short(allowance)} {times} 1.25 = {to_short(product)}{capped}"


def _stage(stage: StageState, state: RunState) -> StageView:
    waiting = stage.status == "running" and state.status != "running"
    status = "waiting" if waiting else stage.status
    empty = stage.status in ("done", "failed") and not stage.turns
    return StageView(stage.name, status, stage.turns, to_decimal(stage.cost_micros), empty)


def describe_stop(run: Draft, world: World) -> StopView | None:
    stop = run.state.stop
    if stop is None:
        return None
    cause = stop.cause or Cause()
    return StopView(
        stop.code,
        stop.step,
        explain_stop(stop, run.state.id),
        advise(stop, run, world),
        stop.because,
        describe_limit(stop.ceiling) if stop.ceiling else None,
        stop.stall,
        cause.stage,
        cause.model and cause.model.partition("/")[0],
        cause.error,
        cause.content,
    )


def _used_up(run: Draft, world: World) -> str:
    """Warns of a ceiling that will park a running run, above all one that was just resumed."""
    state = run.state
    if state.ended or state.stop:
        return ""
    own = (Limit(axis, *each, 0) for axis, each in own_figures(state).items() if each[1] >= each[0])
    shared = (each for each in shared_limits(run, world) if each.spent >= each.limit)
    limit = next(own, None) or next(shared, None)
    return f" {explain_limit(limit, state.id)} Work that needs more parks the run." if limit else ""


def describe_limit(limit: Limit) -> LimitView:
    figures = (limit.limit, limit.spent, limit.held, limit.estimate)
    most, spent, held, estimate = (to_decimal(n) if limit.axis == "cost" else n for n in figures)
    return LimitView(limit.axis, most, spent, held, estimate, limit.run, limit.budget)


def describe_ruling(ruling: Ruling, run: Draft, later: Policy | None = None) -> DecisionView:
    decided, state = ruling.decided, run.state
    view = DecisionView(
        decided.id,
        decided.verdict,
        decided.rule,
        decided.code,
        ruling.step,
        decided.because,
        explain(decided, state, run.policy, later),
        decided.policy,
        ruling.replayed,
        approval=f"{state.id}.{decided.approval}" if decided.approval else None,
        ceiling=describe_limit(decided.ceiling) if decided.ceiling else None,
        argument=decided.argument,
        earlier=Link(decided.earlier.run, decided.earlier.step) if decided.earlier else None,
        result=Raw(ruling.result.raw) if ruling.result else UNSET,
        answered=ruling.result is not None,
        tightened_by=decided.tightened_by,
        would=decided.would,
        prompted=decided.prompted,
        counts=tuple(map(_describe_count, decided.counts)),
    )
    if ruling.excerpt:
        view.reason += f" That part is {quoted(ruling.excerpt)}."
    if decided.verdict == "allow":
        view.hold = to_decimal(ruling.hold_micros)
        _add_terms(view, run.facts.need(Question, decided.id), run)
    elif decided.verdict == "ask" and decided.approval:
        approval = run.facts.need(Approval, decided.approval)
        view.needs = needs_of(approval.reasons, approval.votes)
        view.reason = f"{view.reason} {describe_needs(view.needs)}".rstrip()
    return view


def _describe_count(count: Count) -> CountView:
    most, used, amount = map(to_decimal, (count.max_micros, count.used_micros, count.amount_micros))
    return CountView(count.limit, most, used, amount, to_time(count.since_ms))


def _add_terms(view: DecisionView, question: Question, run: Draft) -> None:
    if question.identity:
        view.deadline_s = run.policy.tools.get(question.name, UNDECLARED_TOOL).deadline_s
    else:
        view.deadline_s = run.agent.turn_deadline_s
        view.max_output_tokens = run.agent.max_output_tokens
        view.unpriced = run.policy.rates.of(*question.name.split("/", 1)) is None


def describe_approval(
    approval: Approval, question: Question, state: RunState, policy: Policy, later: Policy | None
) -> ApprovalView:
    decided = question.decided
    assert decided, "a question that asks a person keeps its decision"
    limit, state = decided.ceiling, replace(state, stage=question.stage)
    tainted_by = state.tainted_by if (state.tainted_by or 0) < approval.step else None
    estimate = decided.estimate_micros if approval.effect else None
    return ApprovalView(
        id=f"{state.id}.{approval.step}",
        run=state.id,
        agent=state.agent,
        status=approval.status,
        step=approval.step,
        call=approval.call,
        rule=decided.rule,
        code=decided.code,
        because=decided.because,
        reason=explain(decided, state, policy, later),
        requested_at=to_time(approval.requested_ms),
        scopes=("call", "tool") if may_cover_tool(approval) else ("call",),
        used=approval.used is not None,
        tool=decided.tool if approval.effect else None,
        effect=approval.effect,
        arguments=decided.arguments if approval.effect else None,
        local=decided.local if approval.effect else None,
        estimate=None if estimate is None else to_decimal(estimate),
        argument=decided.argument,
        spent=to_decimal(limit.spent) if limit else None,
        remaining=to_decimal(max(limit.limit - limit.spent, 0)) if limit else None,
        expires_at=to_time(approval.due_ms) if approval.due_ms else None,
        decided_by=approval.decided_by,
        decided_step=approval.decided,
        reasons=_reasons(approval, decided, state, policy, later),
        needs=needs_of(approval.reasons, approval.votes),
        answers=tuple([VoteView(each.by, each.step, each.groups) for each in approval.votes]),
        tainted_by=tainted_by,
        participant=question.participant,
        stage=question.stage,
        next_stage=policy.agents[state.agent].stage_after(question.stage),
        scope=approval.scope if approval.status == "approved" else None,
    )


def _reasons(
    approval: Approval, decided: GateDecided, state: RunState, policy: Policy, later: Policy | None
) -> tuple[ReasonView, ...]:
    only = Reason(decided.rule, decided.code, decided.because, decided.argument)
    views = []
    for each in approval.reasons or (only,):
        said = replace(
            decided, rule=each.rule, code=each.code, because=each.because, argument=each.argument
        )
        if each.rule != decided.rule:
            said = replace(said, span=None)
        views.append(ReasonView(reason=explain(said, state, policy, later), **asdict(each)))
    return tuple(views)


def describe_step(body: bytes, seal: bytes) -> StepView:
    step = read_body(body)
    return StepView(
        step.run, step.seq, step.kind, step.at, step.actor, step.prev, step.data, seal.hex()
    )


def describe_agent(agent: Agent, policy: Policy) -> AgentView:
    has_globs = any(map(is_glob, agent.reach))
    return AgentView(
        agent.name,
        policy.digest,
        tuple(_tool(policy.tools[name]) for name in sorted(agent.reach)),
        agent.self_approval,
        agent.memory,
        agent.mode == "monitor",
        agent.instruction,
        only=agent.tools_as_written if has_globs else (),
        deny=agent.deny_as_written if has_globs else (),
    )


def _tool(tool: Tool) -> ToolView:
    view = ToolView(tool.name, tool.effect, tool.external, tool.egress)
    view.approval_group = tool.approval_group
    if fences := tool.fences:
        view.paths, view.pin, view.folders = fences.path_arguments, fences.pin, fences.local_roots
        view.shell = fences.shell.argument if fences.shell else None
    return view
