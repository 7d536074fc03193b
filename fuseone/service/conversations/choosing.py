"""Whether a request goes on in a run that its history matches, or starts another."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from fuseone.gate.commands.asking import halt_on
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import ConflictError
from fuseone.gate.records import read_context
from fuseone.gate.state import Question
from fuseone.policy.functions import UnreadableError
from fuseone.service.conversations.matching import Match
from fuseone.service.conversations.messages import NextTurn
from fuseone.store.append.places import Place, Reply


@dataclass
class Choice:
    run: Draft | None  # None: a new run, which inherits from every match
    repeats: list[Place] = field(default_factory=list)  # this very request, earlier in that run
    open_reply: Reply | None = None  # its answer, whose calls are all still open


def calls_of(place: Place | Reply) -> Iterator[tuple[str, str]]:
    """The digest of each call's name, and its id."""
    words = iter((place.calls or "").split())
    return zip(words, words, strict=True)


def choose(request: NextTurn, match: Match, named: Draft | None, world: World) -> Choice:
    """`world` has every run that is matched."""
    if named and not _has_context(named, request):
        detail = f"Run {named.state.id} was started with another context. Name a new run."
        raise ConflictError("context_differs", detail)
    if not match.furthest or (request.run and not named):
        return Choice(named)
    newest = match.furthest[0]
    run = world.runs[newest.run]
    if match.count == len(request.history or ()) and newest.kind == "request":
        by_run = [list(each) for _, each in groupby(match.furthest, lambda place: place.run)]
        tried = [_repeated(request, match, repeats, world) for repeats in by_run]
        choice, is_retry = max(tried, key=lambda each: each[1])
        run = choice.run or run
        goes_on = is_retry or named is not None
    else:
        choice = Choice(run)
        goes_on = named is not None or (len(match.runs) == 1 and newest.last_answer <= newest.step)
    # Or editing the last message would undo a stop. A finished run has nothing to undo.
    stopped = len(match.runs) == 1 and match.certain and run.state.stop is not None
    # A session without a run is a new conversation, though it may be a fork of another.
    goes_on = goes_on and not request.session
    if named or stopped or (goes_on and not run.state.ended and _has_context(run, request)):
        return choice
    return Choice(None)


def _repeated(
    request: NextTurn, match: Match, repeats: list[Place], world: World
) -> tuple[Choice, bool]:
    """Also says whether it is a retry: the run has not gone on since, and no other conversation
    could have sent the same."""
    run = world.runs[repeats[0].run]
    replies = [place.reply for place in repeats if place.reply]
    answer = next((each for each in replies if each.kind == "answer"), None)
    ids = [id for _, id in calls_of(answer)] if answer else []
    run.facts.prefetch(Question, ids)
    calls = [run.facts.need(Question, id) for id in ids]
    is_open = bool(calls) and all(_may_still_run(run, call, world) for call in calls)
    untouched = all(call.outcome in ("open", "no_effect") for call in calls)
    is_latest = repeats[0].last_answer <= (answer.step if answer else repeats[0].step)
    # A history that began elsewhere, such as a set of examples, may begin many conversations.
    waits = bool(calls) or any(each.kind != "answer" for each in replies)
    alone = request.retry or match.answerers == 1 or (match.answerers == 0 and waits)
    return Choice(run, repeats, answer if is_open else None), untouched and is_latest and alone


def _may_still_run(run: Draft, call: Question, world: World) -> bool:
    due = call.outcome == "open" and run.now_ms < (call.due_ms or 0)
    return due and not run.state.ended and not halt_on(run, call.name, world)


def _has_context(run: Draft, request: NextTurn) -> bool:
    if request.context is None:
        return True
    with suppress(UnreadableError):  # rules that need it then block
        own = read_context(run.state, run.facts)
        return own.fingerprint == request.context.fingerprint if own else not request.context.value
    return True
