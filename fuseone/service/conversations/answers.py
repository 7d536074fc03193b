"""A turn's answer: record it, decide its calls together, and remember where it leaves off."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter

from msgspec.structs import replace as changed

from fuseone.gate.commands import asking, reporting, steering
from fuseone.gate.draft import Draft
from fuseone.gate.errors import InvalidError
from fuseone.gate.requests import AskCall, Message
from fuseone.gate.state import Question
from fuseone.gate.views import DecisionView
from fuseone.service.callers import Caller
from fuseone.service.conversations.catching_up import withhold
from fuseone.service.conversations.messages import ProposedCall, TurnAnswer, TurnAnswerView
from fuseone.service.conversations.places import Places, identity
from fuseone.service.core import Service, visible_run, world_of
from fuseone.service.runs.calls import (
    describe_decision,
    is_newly_unpriced,
    judge_call,
    warn_of_unpriced,
    world_for_deciding,
)
from fuseone.service.runs.together import Change, commit_together, takes_shares
from fuseone.store.append.histories import Row, add_places
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.kinds import ToolsOffered
from fuseone.trail.values import STRICT, Json, nests_too_deep

_TOOL_NAME = re.compile(r"[A-Za-z0-9_@][A-Za-z0-9_$@.:/+-]{0,127}")


@dataclass(frozen=True)
class _Answer:
    who: Caller
    run: str
    turn: str
    given: TurnAnswer

    def places(self, work: UnitOfWork, run: Draft, more: tuple[str, ...] = ()) -> Places:
        keys, given = work.ledger.keys, self.given
        return Places(keys, self.who.id, run.state.agent, given, given.history + more)


@dataclass(frozen=True)
class _Progress:
    decisions: dict[int, DecisionView] = field(default_factory=dict)
    malformed: dict[int, str] = field(default_factory=dict)
    superseded: bool = False
    newly_unpriced: bool = False
    head: int = 0  # the run's length when `superseded` was worked out

    @property
    def all_allowed(self) -> bool:
        """So far."""
        allowed = all(each.verdict == "allow" for each in self.decisions.values())
        return allowed and not (self.malformed or self.superseded)


async def answer_turn(
    service: Service, who: Caller, id: str, turn: str, request: TurnAnswer
) -> TurnAnswerView:
    """The agent gets all of an answer's calls or none. So a call whose release cannot be taken
    back is released only once the others are allowed: first one that uses up an approval or a
    grant, and last one that reads outside content, which cannot have shaped the others."""
    who.require("integrator")
    if request.answer and request.position is None:
        raise InvalidError("invalid_request", "An `answer` needs its request's `position`.")
    began, answer, count = perf_counter(), _Answer(who, id, turn, request), len(request.calls)
    changes = [Change(partial(_record, answer))]
    for rank in range(3) if count > 1 else [2]:
        changes += [Change(partial(_decide, answer, n, rank), takes_shares) for n in range(count)]
    changes.append(Change(partial(_remember, answer)))
    progress = await commit_together(service, who, id, changes, _Progress())
    for decision in progress.decisions.values():
        service.meter.decided(decision.verdict, perf_counter() - began)
    if progress.newly_unpriced:
        warn_of_unpriced(id)
    decisions = [progress.decisions.get(n) for n in range(count)]
    return TurnAnswerView(decisions, progress.malformed, progress.superseded)


async def _record(answer: _Answer, work: UnitOfWork, progress: _Progress) -> _Progress:
    given, run = answer.given, await visible_run(work, answer.who, answer.run)
    world = await world_of(work, answer.who, run)
    superseded = bool(given.calls) and await _is_superseded(answer, work, run)
    before = run.state.seq
    if given.result:
        reporting.report_turn(run, answer.turn, changed(given.result, output=given.output), world)
    if run.state.seq > before and not run.state.ended:
        if given.outside:
            ran = Json(b'{"provider_tools":%b}' % given.outside.raw)
            steering.add_message(run, Message(content=ran, external=True), world)
        if given.tools and given.tools_digest:
            step = run.seal(ToolsOffered(run.keep("tools", given.tools)))
            digest = answer.places(work, run).of_name(f"tools {given.tools_digest}")
            await add_places(work, [Row(digest, run.state.id, step, "tools")])
    withhold(run, given.withheld, world)
    return _Progress({}, _malformed(given, run), superseded, is_newly_unpriced(run), run.base.seq)


async def _is_superseded(answer: _Answer, work: UnitOfWork, run: Draft) -> bool:
    """An agent that has sent its request again has given up on this answer."""
    turn, position = run.facts.find(Question, answer.turn), answer.given.position or 0
    if turn and turn.step == position and turn.released == run.base.seq:
        return False
    digest = answer.places(work, run).exact(len(answer.given.history))
    latest = await work.places([digest], run.state.id)
    return any(place.kind == "request" and place.step > position for place in latest)


def _malformed(given: TurnAnswer, run: Draft) -> dict[int, str]:
    """What the Gate judges must have one reading. An agent in monitor mode is not judged."""
    found = {}
    for position, call in enumerate(given.calls):
        if not _TOOL_NAME.fullmatch(call.tool):
            found[position] = "The call's name is not that of any tool."
        elif run.agent.mode == "enforce" and not isinstance(_arguments(call).value, dict):
            found[position] = "The call's arguments are not one JSON object, with each key once."
    return found


def _arguments(call: ProposedCall) -> Json:
    try:
        value = STRICT.decode(call.arguments)
        if not nests_too_deep(value):
            return Json(call.arguments.strip().encode(), value)
    except (ValueError, RecursionError):
        pass
    return Json.of(call.arguments)


async def _decide(
    answer: _Answer, position: int, rank: int, work: UnitOfWork, progress: _Progress
) -> _Progress:
    """Seals a refusal at once, and a release only at its own rank."""
    done = position in progress.decisions or position in progress.malformed
    if done or progress.superseded or (rank and not progress.all_allowed):
        return progress
    run, proposed = await visible_run(work, answer.who, answer.run), answer.given.calls[position]
    call = AskCall(tool=proposed.tool, arguments=_arguments(proposed), id=proposed.id)
    world = await world_for_deciding(work, answer.who, run)
    judged = await judge_call(work, run, call, world)
    if isinstance(judged, asking.Judged) and judged.decision.finding.verdict == "allow":
        decision = judged.decision
        uses_up = decision.finding.approval or decision.grant is not None
        if rank < (2 if decision.external else 1 if uses_up else 0):
            return progress
    decided = await describe_decision(
        work, answer.who, run, asking.seal_call(run, call, judged, world)
    )
    return replace(progress, decisions={**progress.decisions, position: decided})


async def _remember(answer: _Answer, work: UnitOfWork, progress: _Progress) -> _Progress:
    given, run = answer.given, await visible_run(work, answer.who, answer.run)
    if not (given.answer and run.digests):
        return progress
    released = [given.calls[n] for n, each in progress.decisions.items() if each.verdict == "allow"]
    released.sort(key=given.calls.index)
    calls = " ".join(f"{call.name} {call.id}" for call in released) or None
    row = Row("", run.state.id, run.state.seq, "held", given.position, answer.turn, calls)
    places = answer.places(work, run, given.answer)
    # Where the calls took several commits, the request may have come again in between.
    if released and run.base.seq > progress.head and await _is_superseded(answer, work, run):
        withhold(run, [call.id for call in released], await world_of(work, answer.who, run))
        return replace(progress, superseded=True)
    if progress.all_allowed:
        await add_places(work, _rows(given, places, row))
    elif released:
        await add_places(work, [changed(row, digest=places.of_name(f"held {answer.turn}"))])
    return progress


def _rows(given: TurnAnswer, places: Places, row: Row) -> list[Row]:
    """One for each way in which a later request may point to the answer."""
    total = len(places.names)
    anchors = [digest for _, digest in places.anchors(len(given.history), total)]
    digests = dict.fromkeys([places.exact(total), *anchors, *map(places.of_name, given.aliases)])
    row = changed(row, kind="notice" if given.notice else "answer", recall=given.recall or None)
    rows = [changed(row, digest=digest) for digest in digests]
    rows[0].items = " ".join(map(identity, given.answer + given.aliases))
    return rows
