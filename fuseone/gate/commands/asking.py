"""Asking about a call or a turn."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from fuseone.gate import interpreting
from fuseone.gate.checks.approval import terms_of
from fuseone.gate.checks.autonomy import ALLOWED
from fuseone.gate.checks.ceiling import continuations_left, invocation_used_up
from fuseone.gate.checks.halt import HALTED
from fuseone.gate.checks.identity import skip
from fuseone.gate.checks.reach import lists_model
from fuseone.gate.checks.stopped import check_stopped
from fuseone.gate.checks.tool_names import is_one_too_many
from fuseone.gate.commands.ending import park
from fuseone.gate.commands.family import (
    earlier_outside,
    identity_in,
    inherit,
    propagate_to_ancestors,
    questioned_ancestor,
    shared_limits,
)
from fuseone.gate.commands.fingerprints import fingerprint
from fuseone.gate.commands.stages import advance
from fuseone.gate.decide import UNDECLARED_TOOL, decide_case, decide_turn, prepare_case, shares_of
from fuseone.gate.draft import Draft, World
from fuseone.gate.duplicates import as_earlier
from fuseone.gate.errors import ConflictError
from fuseone.gate.findings import Call, CallCase, Decision, DecisionContext, Finding, Turn
from fuseone.gate.quorum import is_restricted
from fuseone.gate.records import needs_arguments
from fuseone.gate.requests import AskCall, AskTurn, PromptBytes
from fuseone.gate.state import UNDECLARED, Question
from fuseone.policy.model import Policy
from fuseone.trail import kinds
from fuseone.trail.acts import SERVICE
from fuseone.trail.digests import Digests
from fuseone.trail.parts import Count, Earlier, Outside, Prompt, Reason, ResultBytes, Usage
from fuseone.trail.values import Json

_NOTHING = Outside()


class Ruling(Struct):
    """An answer to a question: new, or given before under the same id."""

    decided: kinds.GateDecided
    step: int
    replayed: bool = False
    hold_micros: int = 0
    matched: tuple[str, ...] = ()
    result: Json | None = None  # where the service ran the tool itself
    excerpt: str = ""  # of the asker's own arguments, for its eyes only: the part at fault


class Prepared(Struct):
    """A call that can be decided once its limits' counts have been read."""

    id: str
    call: Call
    ctx: DecisionContext
    case: CallCase | Finding

    def judge(self, counts: tuple[Count, ...]) -> "Judged":
        return Judged(self.id, self.call, self.ctx, decide_case(self.case, self.ctx, counts))


class Judged(Struct):
    """A call that is decided, and not yet sealed."""

    id: str
    call: Call
    ctx: DecisionContext
    decision: Decision


def ask_call(run: Draft, request: AskCall, world: World) -> Ruling:
    it = prepare_call(run, request, world)
    judged = it if isinstance(it, Ruling) else it.judge(world.counts.read(shares_of(it.case)))
    return seal_call(run, request, judged, world)


def prepare_call(run: Draft, request: AskCall, world: World) -> Prepared | Ruling:
    """A ruling comes at once where there is nothing to seal."""
    tool = run.policy.tools.get(request.tool)
    name = tool.name if tool else None
    identity = identity_in(run, request.tool, request.arguments)
    extras = request.estimate or request.key or request.subjects or request.participant
    asked = fingerprint(run, replace(request, id=None)) if extras or request.local else None
    id = request.id or _fresh_id(run, "c")
    if ruling := _unsealed(run, id, asked or identity, name or UNDECLARED, world):
        return ruling
    advance(run, world)
    estimate = int(request.estimate.cost) if request.estimate else None
    call = Call(
        request.tool, tool, request.arguments, identity, estimate, world.key, request.local, asked
    )
    ctx = _context(run, world, name, earlier_outside(run, call, world), None)
    return Prepared(id, call, ctx, prepare_case(call, ctx))


def seal_call(run: Draft, request: AskCall, judged: Judged | Ruling, world: World) -> Ruling:
    if isinstance(judged, Ruling):
        return _with_excerpt(judged, request)
    call, decision, tool = judged.call, judged.decision, judged.call.tool
    if tool and is_one_too_many(tool.name, judged.ctx):
        tool = None
    ruling = _seal_decision(
        run,
        judged.id,
        decision,
        judged.ctx,
        world,
        call,
        tool=tool.name if tool else None,
        undeclared=None if tool else run.keep_text("undeclared", request.tool),
        arguments=run.keep("arguments", request.arguments, bool(tool and needs_arguments(tool))),
        local=request.local and run.keep("local", Json.of(to_builtins(request.local))),
        identity=call.identity,
        key=world.key,
        request=call.request,
        estimate_micros=call.estimate_micros,
        subjects=run.keep_text("subjects", request.subjects),
        participant=request.participant,
        prompted=request.prompts and run.agent.self_approval and _is_for_anyone(decision),
    )
    _follow_call(run, ruling.decided, call, decision, world)
    return _with_excerpt(ruling, request)


def _is_for_anyone(decision: Decision) -> bool:
    """Whether it asks about the call itself, and one person of no particular group can answer."""
    finding = decision.finding
    reserved = any(map(is_restricted, decision.asks))
    return finding.verdict == "ask" and finding.rule != "ceiling" and not reserved


def _with_excerpt(ruling: Ruling, request: AskCall) -> Ruling:
    span = ruling.decided.span
    arguments = request.arguments.value if span else None
    if span and isinstance(arguments, dict):
        ruling.excerpt = str(arguments.get(ruling.decided.argument))[span[0] : span[1]]
    return ruling


def _follow_call(
    run: Draft, decided: kinds.GateDecided, call: Call, decision: Decision, world: World
) -> None:
    tool = call.tool or UNDECLARED_TOOL
    if decided.verdict == "allow":
        run.seal(interpreting.release(run, decided, call, decision))
        if decision.moot:
            run.seal(kinds.ApprovalDecided(decision.moot, "withdraw"), SERVICE)
        if decision.external or tool.labels:
            propagate_to_ancestors(run, world)
    elif (earlier := decided.earlier) and earlier.result and earlier.run != run.state.id:
        # The other run's result is handed to this one, with whatever shaped it.
        inherit(run, world.runs[earlier.run], "result")
        propagate_to_ancestors(run, world)


def claims_its_key(run: Draft, ruling: Ruling) -> bool:
    """Whether this ruling released a call that its idempotency key stands for. A read never is."""
    released = ruling.decided.verdict == "allow" and not ruling.replayed
    return released and run.facts.need(Question, ruling.decided.id).effect != "read"


def ask_turn(run: Draft, request: AskTurn, world: World) -> Ruling:
    asked = fingerprint(run, replace(request, id=None))
    id = request.id or _fresh_id(run, "t")
    if ruling := _unsealed(run, id, asked, None, world):
        return ruling
    advance(run, world)
    provider, model, given = request.provider, request.model, request.estimate
    estimate = None
    if given and (given.input_tokens or given.output_tokens):
        estimate = Usage(given.input_tokens, output_tokens=given.output_tokens)
    refusing = None if lists_model(world.token_models, provider, model) else world.token_models
    _continue_if_due(run)
    ctx = _context(run, world, None, None, refusing)
    ruling = _seal_decision(
        run,
        id,
        decide_turn(Turn(provider, model, estimate), ctx),
        ctx,
        world,
        None,
        provider=provider,
        model=model,
        request=asked,
        estimate=estimate,
        participant=request.participant,
    )
    if ruling.decided.verdict == "allow":
        agent, prompt = run.agent, _prompt(request.prompt, run) if request.prompt else None
        deadline_s, cap = agent.turn_deadline_s, agent.max_output_tokens
        held_input = estimate.input_tokens if estimate else 0
        run.seal(kinds.ModelCalled(id, provider, model, deadline_s, cap, prompt, held_input))
    return ruling


def _fresh_id(run: Draft, letter: str) -> str:
    return f"{letter}{run.state.seq + 1}-{run.state.seal[:3].hex()}"


def halt_on(run: Draft, tool: str | None, world: World) -> int | None:
    """An agent's halt binds the children of its runs too, whatever agent they are."""
    agents = [each.state.agent for each in (run, *world.ancestors(run))]
    names: dict[str, Sequence[str | None]] = {"everything": [None], "agent": agents, "tool": [tool]}
    return next(
        (step for step, halt in world.halts.items() if halt.name in names[halt.scope]), None
    )


def _context(
    run: Draft,
    world: World,
    tool: str | None,
    earlier: Earlier | None,
    token_models: tuple[str, ...] | None,
) -> DecisionContext:
    assert run.digests, "questions to an erased run are answered without a decision"
    halt = halt_on(run, tool, world) if world.halts else None
    outside = Outside(
        halt, shared_limits(run, world), earlier, token_models, questioned_ancestor(run, world)
    )
    latest = None if world.latest.digest == run.policy.digest else world.latest
    return decision_context(run, run.digests, outside, latest)


def decision_context(
    run: Draft, digests: Digests, outside: Outside, latest: Policy | None
) -> DecisionContext:
    """Replay comes here too, with what the decision sealed of the world outside its run."""
    return DecisionContext(
        run.policy,
        run.agent,
        run.state,
        run.facts,
        digests,
        run.now_ms,
        run.actor,
        outside,
        latest,
        run.revision,
        caller_name=run.names.get(run.actor, run.actor),
    )


def _seal_decision(
    run: Draft,
    id: str,
    decision: Decision,
    ctx: DecisionContext,
    world: World,
    call: Call | None,
    **question: Any,
) -> Ruling:
    """Seals the decision and what follows from it alike for a call and a turn."""
    finding, state = decision.finding, run.state
    opens_approval = finding.verdict == "ask" and finding.approval is None
    decided = kinds.GateDecided(
        id,
        finding.verdict,
        finding.rule,
        finding.code,
        state.policy,
        finding.because,
        argument=finding.argument,
        span=finding.span,
        ceiling=finding.ceiling,
        earlier=finding.earlier,
        approval=state.seq + 2 if opens_approval else finding.approval,
        tightened_by=world.latest.digest if decision.tightened else None,
        would=decision.would,
        records=decision.records,
        counts=decision.counts,
        unreadable=finding.unreadable,
        outside=_worth_sealing(ctx.outside, finding),
        trace=world.trace,
        parent_span=world.parent_span,
        tells=(*decision.tells, *state.tells),
        token_allows=world.token_models if finding.code == "model_not_allowed" else (),
        revision=ctx.revision,
        **question,
    )
    step = run.seal(decided)
    if finding.verdict == "allow":
        budgets = (
            tuple([each.budget for each in world.budgets if each.budget]) if world.budgets else ()
        )
        run.seal(kinds.BudgetReserved(id, decision.hold_micros, decision.hold_tokens, budgets))
    elif opens_approval:
        effect = None if finding.code == "threshold_reached" else decision.effect
        rules = tuple(dict.fromkeys((finding.rule, *decision.asking)))
        terms = terms_of(call, ctx.digests) if call and effect else None
        run.seal(
            kinds.ApprovalRequested(
                id,
                rules,
                run.agent.approval_expiry_s,
                effect,
                terms=terms,
                reasons=_reasons(finding, decision.asks) if effect else (),
            )
        )
    elif finding.verdict == "park":
        park(run, kinds.RunParked(finding.code, (step,), finding.ceiling))
    return Ruling(decided, step, hold_micros=decision.hold_micros, matched=decision.matched)


def _reasons(first: Finding, asks: tuple[Finding, ...]) -> tuple[Reason, ...]:
    """Every reason to ask, from the decision's own on. It says all of a lone, plain one."""
    if len(asks) == 1 and not is_restricted(asks[0]):
        return ()
    ordered = sorted(asks, key=lambda ask: (ask.rule, ask.code) != (first.rule, first.code))
    return tuple(
        Reason(ask.rule, ask.code, ask.because, ask.argument, ask.approvers, ask.quorum)
        for ask in ordered
    )


def _worth_sealing(outside: Outside, finding: Finding) -> Outside | None:
    """Limits that had room change no verdict; those on cost are kept for drafts to be tried on."""
    if outside == _NOTHING:
        return None
    axes = ("cost", finding.ceiling and finding.ceiling.axis)
    return replace(outside, limits=tuple(each for each in outside.limits if each.axis in axes))


def _unsealed(run: Draft, id: str, asked: str, tool: str | None, world: World) -> Ruling | None:
    """The answers that rest on steps already there: a retry, or a run that can take no more."""
    state = run.state
    if question := run.facts.get(Question, id):
        if run.digests and question.request != asked:
            raise ConflictError(
                "id_reused",
                f"The id {id} was used for another question in this run. Use a fresh one.",
            )
        return _repeat(run, id, question, tool, world)
    stopped = check_stopped(state)
    if stopped and (state.seq >= state.ceilings.steps or state.erased):
        return Ruling(_restated(run, id, stopped, tool), stopped.because[0])
    return None


def _repeat(run: Draft, id: str, question: Question, tool: str | None, world: World) -> Ruling:
    decided = question.decided or _restated(run, id, ALLOWED, tool)
    instead = None
    if decided.verdict == "allow":
        if question.outcome != "open" or run.now_ms >= (question.due_ms or 0):
            instead = skip(as_earlier(run.state.id, question), run.state.id)
        elif run.state.ended:
            instead = check_stopped(run.state)
        elif halt_on(run, tool, world):
            instead = HALTED
    if instead:
        decided = _restated(run, id, instead, tool)
    return Ruling(decided, question.step, replayed=True, hold_micros=question.held_micros)


def _restated(run: Draft, id: str, finding: Finding, tool: str | None) -> kinds.GateDecided:
    verdict, policy = finding.verdict, run.state.policy
    decided = kinds.GateDecided(id, verdict, finding.rule, finding.code, policy, finding.because)
    return replace(decided, tool=tool, ceiling=finding.ceiling, earlier=finding.earlier)


def _continue_if_due(run: Draft) -> None:
    invocation = run.state.invocation
    if invocation is None or check_stopped(run.state):
        return
    used_up = invocation_used_up(run.agent, run.state)
    if used_up and continuations_left(run.agent, run.state):
        number, cost_micros = invocation.continuation + 1, max(invocation.cost_micros, 0)
        run.seal(kinds.RunContinued(number, used_up, invocation.turns, cost_micros))


def _prompt(prompt: PromptBytes, run: Draft) -> Prompt:
    """Names that the policy does not declare may be the model's text, so they are summed as one."""
    sizes: dict[str, tuple[int, int]] = {}
    for name, size in prompt.tools.items():
        tool = name if name in run.policy.tools else UNDECLARED
        sent, omitted = sizes.get(tool, (0, 0))
        sizes[tool] = (sent + size.sent_bytes, omitted + size.omitted_bytes)
    tools = tuple(ResultBytes(tool, *size) for tool, size in sorted(sizes.items()))
    return Prompt(prompt.instruction_bytes, prompt.input_bytes, tools)
