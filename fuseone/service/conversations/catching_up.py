"""Recording what a request's history holds that its run has not seen."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from fuseone.gate.commands import reporting, steering
from fuseone.gate.draft import Draft, World
from fuseone.gate.requests import CallResult, Message, ToolError
from fuseone.gate.state import Question
from fuseone.service.conversations.choosing import calls_of
from fuseone.service.conversations.messages import (
    CALL,
    MESSAGE,
    PROVIDER_TOOL,
    REFERENCE,
    RESULT,
    TEXT,
    ItemContent,
    NextTurn,
)
from fuseone.store.append.places import Place
from fuseone.trail.values import LENIENT, Json, nests_too_deep

_KINDS = {
    MESSAGE: "message",
    RESULT: "result",
    TEXT: "answer",
    CALL: "call",
    REFERENCE: "reference",
    PROVIDER_TOOL: "provider_tool",
}
_WITHHELD = CallResult(error=ToolError(code="withheld", no_effect=True))


@dataclass
class News:
    results: list[tuple[Draft, str, ItemContent]] = field(default_factory=list)  # with the call
    messages: list[str] = field(default_factory=list)
    unseen: list[dict[str, str]] = field(default_factory=list)  # nobody knows who wrote these


def find_unrecorded(
    request: NextTurn,
    fresh: Mapping[int, bool],
    answered: int,
    answers: Sequence[Place],
    world: World,
) -> News:
    """`fresh` has the items to look at, by index, and says of each whether it was seen before.
    `answers` are the places of the history's last answer, whose calls may await their results."""
    names, news = request.history or (), News()
    offset = len(names) - len(request.contents)
    awaited = _awaited(answers, world)
    for index, seen in fresh.items():
        kind, content = names[index][0], request.contents[index - offset]
        call = next((each for each in awaited if each[0] == content.call), None)
        if kind == RESULT and call:
            awaited.remove(call)
            news.results.append((call[1], call[2], content))
        elif kind == MESSAGE and index >= answered:
            news.messages.append(content.text)
        elif not seen:
            news.unseen.append({_KINDS.get(kind, "item"): content.text})
    return news


def _awaited(answers: Sequence[Place], world: World) -> list[tuple[str | None, Draft, str]]:
    """Where equal conversations each had such a call, the oldest gets the first result."""
    places = {(place.run, place.step): place for place in reversed(answers)}.values()
    calls = [(name, world.runs[place.run], id) for place in places for name, id in calls_of(place)]
    for _, run, id in calls:
        run.facts.prefetch(Question, [id])
    return [(name, run, id) for name, run, id in calls if not run.facts.need(Question, id).reports]


def take_back_held_calls(run: Draft, requests: Sequence[Place], world: World) -> None:
    """The agent has asked again while an answer to one of these requests waited for a person. It
    can no longer get that answer, and the gateway that held it may be gone."""
    held = [place.reply for place in requests if place.reply and place.reply.kind == "held"]
    withhold(run, [id for reply in held for _, id in calls_of(reply)], world)


def withhold(run: Draft, calls: Sequence[str], world: World) -> None:
    run.facts.prefetch(Question, calls)
    for call in calls:
        reporting.report_call(run, call, _WITHHELD, world)


def report_results(news: News, world: World) -> None:
    for run, call, content in news.results:
        value = _value(content.text)
        result = CallResult(truncated=content.truncated)
        if content.is_error:
            result.error = ToolError(message=value)
        else:
            result.result = value
        reporting.report_call(run, call, result, world)


def _value(text: str) -> Json:
    """Model APIs carry only text, so a tool's object or list comes written as JSON."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = LENIENT.decode(text)
            if not nests_too_deep(value):
                return Json(text.strip().encode(), value)
    return Json.of(text)


def words_of(messages: Sequence[str]) -> Json | None:
    return Json.of(messages[0] if len(messages) == 1 else messages) if messages else None


def report_unseen(run: Draft, items: object, world: World) -> None:
    message = Message(content=Json.of({"unseen_history": items}), external=True)
    steering.add_message(run, message, world)
