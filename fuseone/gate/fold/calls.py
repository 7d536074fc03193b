"""Calls and turns: decided, held, released, then settled once."""

from msgspec.structs import asdict, replace

from fuseone.gate.fold.core import Fold, folds, with_item
from fuseone.gate.state import (
    UNDECLARED,
    Approval,
    Identity,
    KnownRecord,
    Question,
    Releases,
    Repeats,
    Series,
    Vouch,
)
from fuseone.policy.model import MEMORY_FIND, MEMORY_SAVE
from fuseone.trail import kinds
from fuseone.trail.money import LARGEST_SEALED
from fuseone.trail.parts import Outcome, Records
from fuseone.trail.seal import Step

STALL_AFTER = 3
MAX_PARTICIPANTS = 32


@folds(kinds.GateDecided)
def _decided(fold: Fold, step: Step, data: kinds.GateDecided) -> None:
    state = fold.state
    plain = data.code == "allowed" and not (
        data.would or data.counts or data.tightened_by or data.tells
    )
    name = f"{data.provider}/{data.model}" if data.model else data.tool or UNDECLARED
    request = data.request or data.identity or ""
    question = Question(None, step.seq, request, data.identity, name, None if plain else data)
    question.participant = data.participant or step.actor
    question.stage = state.stage
    fold.facts.put(data.id, question)
    if data.tells:
        state.tells = ()
    state.rules = with_item(state.rules, data.rule)
    if data.tool:
        state.tools = with_item(state.tools, data.tool)
    fold.tally("rule", data.rule, data.verdict)
    for would in data.would:
        state.rules = with_item(state.rules, would.rule)
        fold.tally("rule", would.rule, f"would_{would.verdict}")
    if data.verdict == "allow" and data.approval:
        approval = fold.facts.need(Approval, data.approval)
        fold.facts.put(data.approval, replace(approval, used=step.seq))
    elif data.code == "approval_expired" and data.revision >= 2:
        approval = fold.facts.need(Approval, data.because[0])
        fold.facts.put(approval.step, replace(approval, told=True))


@folds(kinds.BudgetReserved)
def _reserved(fold: Fold, step: Step, data: kinds.BudgetReserved) -> None:
    if data.cost_micros or data.tokens or data.budgets:
        fold.state.held_micros += data.cost_micros
        fold.state.held_tokens += data.tokens
        fold.draw(data.budgets, 0, data.cost_micros)
        question = fold.facts.need(Question, data.id)
        held = replace(
            question, held_micros=data.cost_micros, held_tokens=data.tokens, budgets=data.budgets
        )
        fold.facts.put(data.id, held)


def _release(fold: Fold, step: Step, id: str, deadline_s: int) -> Question:
    due_ms = step.at_ms + deadline_s * 1000
    asked = fold.facts.need(Question, id)
    question = replace(asked, due_ms=due_ms, released=step.seq, released_ms=step.at_ms)
    fold.facts.put(id, question)
    return question


@folds(kinds.ToolCalled)
def _tool_called(fold: Fold, step: Step, data: kinds.ToolCalled) -> None:
    state = fold.state
    question = _release(fold, step, data.id, data.deadline_s)
    question.effect, question.external, question.place = data.effect, data.external, data.place
    fold.share(question, 1)
    state.calls += 1
    state.open_calls += 1
    state.called = {**state.called, data.tool: state.called.get(data.tool, 0) + 1}
    fold.tally("tool", data.tool, "calls")
    if state.series and state.series.tool != data.tool:
        state.series = None
    if state.stalled and state.stalled.tool != data.tool:
        state.stalled = None
    if data.external:
        fold.taint(data.tool)
    for label in data.labels:
        state.labels = with_item(state.labels, label)
    if data.grant is not None:
        state.grants = tuple(
            (declared, replace(grant, times=grant.times - (position == data.grant)))
            for position, (declared, grant) in enumerate(state.grants)
        )
    _note_identity(fold, data, question.identity or "")


def _note_identity(fold: Fold, data: kinds.ToolCalled, identity: str) -> None:
    state = fold.state
    if data.effect != "read":
        state.writes += 1
        state.write_ms, state.era_since = state.last_ms, state.seq
        if data.keyed and _has_acted(fold, identity):
            if data.alongside:
                _count_too(fold, identity, data.id, state.writes)
            return
        if data.alongside and (last := fold.facts.get(Identity, identity)) and last.call:
            _count_too(fold, identity, last.call, last.writes)
        fold.facts.put(identity, Identity(None, data.id, state.writes))
    elif data.tool == MEMORY_FIND.name:
        fold.facts.put(identity, Identity(None, data.id, state.saves))
    elif data.tool == MEMORY_SAVE.name:
        state.saves += 1


def _count_too(fold: Fold, identity: str, call: str, writes: int, since_ms: int = 0) -> None:
    known = fold.facts.get(Releases, identity)
    others = (each for each in (known.calls if known else ()) if each[0] != call)
    fold.facts.put(identity, Releases(None, (*others, (call, writes, since_ms))))


def _has_acted(fold: Fold, identity: str) -> bool:
    """A release under a `key` may come to nothing, and must not hide an equal one that did not."""
    known = fold.facts.get(Identity, identity)
    return bool(
        known and known.call and fold.facts.need(Question, known.call).outcome != "no_effect"
    )


@folds(kinds.ModelCalled)
def _model_called(fold: Fold, step: Step, data: kinds.ModelCalled) -> None:
    state = fold.state
    question = _release(fold, step, data.id, data.deadline_s)
    question.held_input_tokens = data.held_input_tokens
    state.turns += 1
    state.open_turns += 1
    fold.tally("model", question.name, "turns")
    if state.invocation:
        state.invocation = replace(state.invocation, turns=state.invocation.turns + 1)
    state.stages = tuple(
        replace(stage, turns=stage.turns + (stage.name == state.stage)) for stage in state.stages
    )


@folds(kinds.DeadlineExtended)
def _extended(fold: Fold, step: Step, data: kinds.DeadlineExtended) -> None:
    question = fold.facts.need(Question, data.id)
    fold.facts.put(data.id, replace(question, due_ms=step.at_ms + data.deadline_s * 1000))


def _settle(
    fold: Fold, id: str, outcome: Outcome, cost_micros: int, tokens: int = 0, name: str = ""
) -> Question:
    """Gives back the hold, or what an earlier settlement charged, and charges the real figures."""
    state = fold.state
    before = fold.facts.need(Question, id)
    after = replace(before, due_ms=None, outcome=outcome, cost_micros=cost_micros, tokens=tokens)
    after.name, after.overdue = name or before.name, None
    if before.overdue:
        _count_turn(fold, before.name, before.overdue, -1)
    fold.facts.put(id, after)
    if before.outcome == "open":
        state.held_micros -= before.held_micros
        state.held_tokens -= before.held_tokens
        state.open_calls -= before.effect is not None
        state.open_turns -= before.effect is None
        fold.draw(before.budgets, 0, -before.held_micros)
    if (before.outcome == "no_effect") != (outcome == "no_effect"):
        fold.share(after, -1 if outcome == "no_effect" else 1)
    state.unknown += after.in_doubt - before.in_doubt
    state.tokens = min(state.tokens + tokens - before.tokens, LARGEST_SEALED)
    _charge(fold, before, -before.cost_micros)
    _charge(fold, after, cost_micros)
    return after


def _charge(fold: Fold, question: Question, micros: int) -> None:
    if not micros:
        return
    state = fold.state
    state.cost_micros = min(state.cost_micros + micros, LARGEST_SEALED)
    fold.draw(question.budgets, micros, 0)
    fold.tally("tool" if question.effect else "model", question.name, "cost_micros", micros)
    shares, who = state.by_participant, question.participant
    if who not in shares and len(shares) >= MAX_PARTICIPANTS:
        who = "$other"
    state.by_participant = {**shares, who: shares.get(who, 0) + micros}
    state.stages = tuple(
        replace(stage, cost_micros=stage.cost_micros + micros * (stage.name == question.stage))
        for stage in state.stages
    )
    if state.invocation and not question.effect:
        spent = state.invocation.cost_micros + micros
        state.invocation = replace(state.invocation, cost_micros=spent)


@folds(kinds.ToolAnswered)
def _tool_answered(fold: Fold, step: Step, data: kinds.ToolAnswered) -> None:
    state = fold.state
    outcome: Outcome = "done"
    if data.error and data.contradicts != "done":
        outcome = "no_effect" if data.error.no_effect else "failed"
    elif not data.error:
        state.answered = {**state.answered, data.tool: state.answered.get(data.tool, 0) + 1}
    question = _settle(fold, data.id, outcome, data.cost_micros)
    question.reports += (data.report,)
    if data.contradicts == "no_effect" and question.effect != "read" and question.identity:
        # An equal call may have been released since, and taken this one's place.
        last = fold.facts.find(Identity, question.identity)
        if last and last.call != data.id:
            _count_too(fold, question.identity, data.id, state.writes, step.at_ms)
    question.external = data.external
    question.result = data.result.ref if data.result else None
    if data.unheld:
        state.charging = with_item(state.charging, data.tool)
    if data.external:
        fold.taint(data.tool)
    note_vouches(fold, data.vouches)
    if data.records and data.result:
        _note_records(fold, data.records, data.result.size)
    if data.sameness:
        _count_repeats(fold, data, data.sameness, question.identity or "")
    else:
        state.series = None


def _note_records(fold: Fold, given: tuple[Records, ...], size: int) -> None:
    state = fold.state
    known = state.record_kinds = dict(state.record_kinds)
    for each in given:
        known.setdefault(each.kind, None)
        if each.unreadable and not each.keys:
            known[each.kind] = (state.seq, each.unreadable)
        for position, mark in enumerate(each.keys):
            if mark:
                place = KnownRecord(None, state.seq, size, each.within, position, each.unreadable)
                fold.facts.put(mark, place)


def _count_repeats(fold: Fold, data: kinds.ToolAnswered, sameness: str, identity: str) -> None:
    state = fold.state

    def extended(series: Series | None) -> Series:
        same = series and (series.tool, series.sameness) == (data.tool, sameness)
        if series and same and series.steps[0] > state.era_since:
            steps = (*series.steps, state.seq)[-STALL_AFTER:]
            hits = min(series.cache_hits + data.cache_hit, len(steps))
            return Series(data.tool, sameness, steps, hits)
        return Series(data.tool, sameness, (state.seq,), int(data.cache_hit))

    name = identity[:16] + sameness[:16]
    known = fold.facts.get(Repeats, name)
    exact = extended(known.series if known else None)
    fold.facts.put(name, Repeats(None, exact))
    state.series = extended(state.series)
    for series in (exact, state.series):
        if len(series.steps) >= STALL_AFTER:
            state.stalled = series


def note_vouches(fold: Fold, marks: tuple[str, ...]) -> None:
    for mark in marks:
        fold.facts.put(mark, Vouch(None, fold.state.seq))


def _count_turn(
    fold: Fold,
    name: str,
    data: kinds.ModelProposed | kinds.ProviderFailed | kinds.OutcomeUnknown,
    sign: int = 1,
) -> None:
    """Counts what stands behind a turn's cost, or with a `sign` of -1 takes that back."""
    measures = asdict(data.usage) if data.usage else {}
    if data.unpriced:
        measures["unpriced_turns"] = 1
        fold.warn("unpriced_model")
    if not isinstance(data, kinds.OutcomeUnknown):
        measures["provider_tool_uses"] = sum(each.uses for each in data.provider_tools)
        if data.estimated:
            fold.warn("estimated_cost")
    if isinstance(data, kinds.OutcomeUnknown) or data.estimated:
        measures |= {"estimated_turns": 1, "estimated_micros": data.cost_micros}
        state = fold.state
        state.estimated_turns += sign
        state.estimated_micros += sign * data.cost_micros
    for measure, amount in measures.items():
        fold.tally("model", name, measure, sign * amount)


@folds(kinds.ModelProposed)
def _model_proposed(fold: Fold, step: Step, data: kinds.ModelProposed) -> None:
    state = fold.state
    name = f"{data.provider}/{data.served_model}"
    asked = fold.facts.need(Question, data.id).name
    question = _settle(fold, data.id, "done", data.cost_micros, data.usage.total, name)
    question.reports += (data.report,)
    fold.tally("model", asked, "turns", -1)
    fold.tally("model", name, "turns")
    _count_turn(fold, name, data)
    if data.reported_cost_micros is not None:
        fold.tally("model", name, "reported_micros", data.reported_cost_micros)
        fold.tally("model", name, "compared_micros", data.cost_micros)
    if data.cost_differs:
        fold.warn("cost_differs")
    if data.partial:
        fold.warn("partial_turn")
    if data.used_up and state.invocation:
        state.invocation = replace(state.invocation, used_up=data.used_up)


@folds(kinds.ProviderFailed)
def _provider_failed(fold: Fold, step: Step, data: kinds.ProviderFailed) -> None:
    tokens = data.usage.total if data.usage else 0
    question = _settle(fold, data.id, "failed", data.cost_micros, tokens)
    if data.served_model:  # release 1.0.0 gave none, and its stored sums leave these tokens out
        _count_turn(fold, question.name, data)
    # What a failed attempt used is spent for good: a later report adds to it.
    question.cost_micros, question.tokens = 0, 0
    question.reports += (data.report,)


@folds(kinds.OutcomeUnknown, activity=False)
def _outcome_unknown(fold: Fold, step: Step, data: kinds.OutcomeUnknown) -> None:
    question = _settle(fold, data.id, "unknown", data.cost_micros, data.tokens)
    if data.usage is not None:
        question.overdue = data
        _count_turn(fold, question.name, data)


@folds(kinds.OutcomeRecorded, activity=False)
def _outcome_recorded(fold: Fold, step: Step, data: kinds.OutcomeRecorded) -> None:
    cost_micros = fold.facts.need(Question, data.id).cost_micros
    _settle(fold, data.id, "done" if data.happened else "no_effect", cost_micros)
