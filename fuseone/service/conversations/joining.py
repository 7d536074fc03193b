"""Joining a request to its run: finding or starting that, and bringing it up to date."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import Raw
from msgspec.structs import replace as changed

from fuseone.gate.commands import starting, steering
from fuseone.gate.commands.branching import branch
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import ConflictError
from fuseone.gate.requests import Message, StartRun
from fuseone.gate.state import Question
from fuseone.service.access.authentication import confirm
from fuseone.service.callers import Caller
from fuseone.service.conversations import catching_up
from fuseone.service.conversations.catching_up import News
from fuseone.service.conversations.choosing import Choice, calls_of, choose
from fuseone.service.conversations.matching import MAX_MATCHES, Match, find, runs_that_gave
from fuseone.service.conversations.messages import NextTurn, NextTurnView
from fuseone.service.conversations.places import Places, identity
from fuseone.service.core import world_of
from fuseone.service.runs.lifecycle import require_agent
from fuseone.service.runs.subjects import index_subjects
from fuseone.service.runs.telling import read_tells
from fuseone.store.append.histories import Row, add_places, items_seen, output_ref
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import read_content


@dataclass(frozen=True)
class Joined:
    view: NextTurnView
    rows: tuple[Row, ...] = ()  # to be stored under the turn's step


async def join_run(who: Caller, request: NextTurn, work: UnitOfWork, so_far: Joined) -> Joined:
    await confirm(work, who)
    if request.agent not in work.latest.agents:
        await work.check_epoch()
    require_agent(work.latest, who, request.agent)
    places = Places(work.ledger.keys, who.id, request.agent, request, request.history or ())
    session = places.of_name(f"session {request.session}") if request.session else None
    if session and not request.run:
        request = changed(request, run=await _run_of_session(work, session))
    named = await _existing(work, request, request.run)
    match = await _matched(work, request, places, named)
    world = await _world_with(work, who, [*match.runs, *filter(None, [request.run])])
    choice = choose(request, match, named, world)
    reply = choice.open_reply
    if choice.run and reply and (stored := await _output(work, choice.run, reply.turn)):
        return Joined(changed(so_far.view, run=choice.run.state.id, stored=Raw(stored)))

    fresh = await _fresh(work, places, match, choice)
    if fresh and min(fresh) < len(places.names) - len(request.contents):
        return Joined(NextTurnView(send_from=min(fresh)))
    news = catching_up.find_unrecorded(request, fresh, places.answered, match.answers, world)
    catching_up.report_results(news, world)
    run = await _to_go_on_in(
        work, request, choice.run if named or match.certain or not news.unseen else None, world
    )
    if run and run.state.id in match.runs:
        catching_up.take_back_held_calls(
            run, [p for p in match.furthest if p.run == run.state.id], world
        )
    run = run or await _start(work, who, request, match, news)
    if not (run.state.ended or run.facts.get(Question, request.id)):
        if news.unseen:  # it may have been cut from other conversations
            givers = await runs_that_gave(
                work, places, {n for n, seen in fresh.items() if not seen}
            )
            await _inherit(
                work, who, run, [id for id in givers if id not in (run.state.id, *match.runs)]
            )
        _add_messages(work, run, request, news, await world_of(work, who, run))
    if session and not named:
        await add_places(work, [Row(session, run.state.id, 1, "session")])
    view = await _described(work, request, run, match, so_far.view)
    return Joined(view, _rows(request, places, match, run.state.id, fresh))


async def _to_go_on_in(
    work: UnitOfWork, request: NextTurn, run: Draft | None, world: World
) -> Draft | None:
    while run and run.state.successor:
        run = world.runs[run.state.successor]
    # A start that is sent again, because its answer was lost, finds the run that it made.
    return run or (None if request.run else await _existing(work, request, request.id))


async def _described(
    work: UnitOfWork, request: NextTurn, run: Draft, match: Match, view: NextTurnView
) -> NextTurnView:
    wants_tools = bool(request.tools) and run.agent.mode == "monitor" and not match.knows_tools
    told = await _told_with_calls(work, run, match)
    view = changed(view, run=run.state.id, wants_tools=wants_tools, tell=told)
    # Where equal conversations gave the same answer, nothing says whose withheld calls are meant.
    last = next((each for each in match.answers if each.recall and match.answerers == 1), None)
    if last and (recalled := await _output(work, work.drafts[last.run], last.turn or "")):
        view.recalled, view.was_notice = Raw(recalled), last.kind == "notice"
    return view


async def _told_with_calls(work: UnitOfWork, run: Draft, match: Match) -> str | None:
    """A released call reaches the agent with no room for words, so they follow its result."""
    place = next((each for each in match.answers if each.run == run.state.id), None)
    lines = []
    for _, id in calls_of(place) if place else ():
        decided = run.facts.need(Question, id).decided
        if decided and (words := await read_tells(work, decided.tells)):
            about = f"On approving a call to {decided.tool}: " if decided.code == "approved" else ""
            lines.append(about + words)
    return "\n".join(lines) or None


def _rows(
    request: NextTurn, places: Places, match: Match, run: str, fresh: Iterable[int]
) -> tuple[Row, ...]:
    """A run that is new to the conversation has seen all of it, and becomes a match for it."""
    names, moved = places.names, run not in match.runs
    seen = " ".join(identity(names[index]) for index in (range(len(names)) if moved else fresh))
    asked = Row(places.exact(len(names)), run, 0, "request", turn=request.id, items=seen)
    return (
        (asked, Row(match.answers[0].digest, run, 1, "branch"))
        if moved and match.answers
        else (asked,)
    )


async def _run_of_session(work: UnitOfWork, session: str) -> str | None:
    """A finished run is not gone on with. The history then leads to a run that inherits from it."""
    runs = await work.runs([place.run for place in (await work.places([session]))[:1]])
    return next((run.state.id for run in runs if run.state.ended != "finished"), None)


async def _existing(work: UnitOfWork, request: NextTurn, id: str | None) -> Draft | None:
    run = await work.run(id) if id else None
    if run and run.state.agent != request.agent:
        raise ConflictError("run_exists", f"Another agent's run already has the id {id}.")
    return run


async def _matched(work: UnitOfWork, request: NextTurn, places: Places, run: Draft | None) -> Match:
    """The commit checks the runs' heads, so no run may be newer than its places as read.

    One that was at hand before them can be newer only in a cache, which the commit finds out.
    """
    agent = run.agent if run else work.latest.agents[request.agent]
    watched = request.tools if agent.mode == "monitor" else None
    tools = places.of_name(f"tools {watched}") if watched else None
    while True:
        at_hand = set(work.drafts)
        match = await find(work, places, run.state.id if run else None, tools)
        heads = {place.run: place.head for place in match.furthest + match.answers}
        runs = await work.runs(match.runs[:MAX_MATCHES])
        if all(it.state.id in at_hand or it.base.seq <= heads[it.state.id] for it in runs):
            return match.within({each.state.id for each in runs})


async def _world_with(work: UnitOfWork, who: Caller, ids: list[str]) -> World:
    world = World(work.drafts, work.latest)
    for run in await work.runs(ids):
        world = await world_of(work, who, run)
    return world


async def _fresh(work: UnitOfWork, places: Places, match: Match, choice: Choice) -> dict[int, bool]:
    """The items that may be news, by index, and whether some matched run has seen each."""
    names, answered = places.names, places.answered
    replied = any(place.reply and place.reply.kind == "answer" for place in choice.repeats)
    # The messages since the last answer are new again to a new run, and after another answer.
    start = max(answered, match.exact_count) if choice.run and not replied else answered
    runs = [choice.run.state.id] if choice.run else match.runs
    usual = choice.run is not None and match.exact_count >= answered
    seen = await items_seen(work, runs) if runs and not usual else set()

    def is_seen(index: int) -> bool:
        return index < match.exact_count or identity(names[index]) in seen

    fresh = {index: False for index in range(match.exact_count, start) if not is_seen(index)}
    return fresh | {index: is_seen(index) for index in range(start, len(names))}


async def _start(
    work: UnitOfWork, who: Caller, request: NextTurn, match: Match, news: News
) -> Draft:
    run = work.create(request.run or request.id)
    world = await world_of(work, who, run)
    opening = StartRun(agent=request.agent, context=request.context, subjects=request.subjects)
    if not (match.runs or news.unseen):
        opening.input, news.messages = catching_up.words_of(news.messages), []
    starting.start(run, opening, world)
    index_subjects(work, run, request.subjects)
    await _inherit(work, who, run, match.runs, match.is_partial)
    return run


async def _inherit(
    work: UnitOfWork, who: Caller, run: Draft, ids: list[str], is_partial: bool = False
) -> None:
    if not ids:
        return
    world = await _world_with(work, who, ids)
    whole = branch(run, [world.runs[id] for id in ids], world)
    await work.runs(run.state.origins)
    for id in ids:  # so that erasure and legal holds follow the conversation
        work.more.append(
            ("derived_runs", {"source": id, "run_id": run.state.id, "why": "successor"})
        )
    if is_partial or not whole:
        catching_up.report_unseen(run, "Too many other conversations had this history.", world)


def _add_messages(
    work: UnitOfWork, run: Draft, request: NextTurn, news: News, world: World
) -> None:
    if news.unseen:
        catching_up.report_unseen(run, news.unseen, world)
    if words := catching_up.words_of(news.messages):
        unverified = not request.from_person
        message = Message(content=words, subjects=request.subjects, unverified=unverified)
        steering.add_message(run, message, world)
        index_subjects(work, run, request.subjects)


async def _output(work: UnitOfWork, run: Draft, turn: str) -> bytes | None:
    """None where the answer was erased, or was too large to keep."""
    question = run.facts.find(Question, turn)
    released = question and question.released
    ref = await output_ref(work, run.state.id, turn, released) if released else None
    output = await read_content(work, ref) if ref else None
    return output if output and output.startswith(b"{") else None
