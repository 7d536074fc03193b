"""A gateway's request for a turn: find its run, record what is new, and ask."""

from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

from msgspec import UNSET, Raw
from msgspec.structs import replace as changed

from fuseone.gate.commands import asking, starting, steering
from fuseone.gate.commands.branching import branch
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import ConflictError, InvalidError
from fuseone.gate.requests import AskCall, AskTurn, Message, StartRun, TurnEstimate
from fuseone.gate.state import Question
from fuseone.service.access.authentication import confirm
from fuseone.service.callers import Caller
from fuseone.service.conversations import catching_up
from fuseone.service.conversations.catching_up import News
from fuseone.service.conversations.choosing import Choice, choose
from fuseone.service.conversations.matching import MAX_MATCHES, Match, find
from fuseone.service.conversations.messages import NextTurn, NextTurnView
from fuseone.service.conversations.places import Places, identity
from fuseone.service.conversations.stages import Stage, commit_stages
from fuseone.service.core import Service, visible_run, world_of
from fuseone.service.runs.calls import describe_decision, judge_call, world_for_deciding
from fuseone.service.runs.lifecycle import require_agent
from fuseone.service.runs.subjects import index_subjects
from fuseone.store.append.histories import Row, add_places, find_places, items_seen, output_ref
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.contents import read_content

PROVIDER_TOOL_PREFIX = "provider/"
USUAL_OUTPUT_TOKENS = 1024  # held for a turn whose output nothing limits


@dataclass(frozen=True)
class _Progress:
    view: NextTurnView
    rows: tuple[Row, ...] = ()  # to be stored under the turn's step


async def next_turn(service: Service, who: Caller, request: NextTurn) -> NextTurnView:
    who.require("integrator")
    if request.history is None and request.run is None:
        raise InvalidError("invalid_request", "Give `history`, `run` or both.")
    if len(request.contents) > len(request.history or ()):
        raise InvalidError("invalid_request", "`contents` has more items than `history`.")
    began = perf_counter()
    stages = [Stage(partial(_ask_turn, who, request), decides=True)]
    if request.history is not None:
        stages.insert(0, Stage(partial(_catch_up, who, request)))
    view = NextTurnView(run=request.run, console=service.settings.public_url)
    line = request.run or request.session or request.id
    view = (await commit_stages(service, who, line, stages, _Progress(view))).view
    if view.decision:
        service.meter.decided(view.decision.verdict, perf_counter() - began)
    return view


async def _catch_up(
    who: Caller, request: NextTurn, work: UnitOfWork, progress: _Progress
) -> _Progress:
    await confirm(work, who)
    if request.agent not in work.latest.agents:
        await work.check_epoch()
    require_agent(work.latest, who, request.agent)
    names = request.history or ()
    places = Places(work.ledger.keys, who.id, request.agent, request, names)
    session = places.of_name(f"session {request.session}") if request.session else None
    if session and not request.run:
        request = changed(request, run=await _run_of_session(work, session))
    named = await _existing(work, request, request.run)
    match = await _matched(work, request, places, named)
    world = await _world_with(work, who, [*match.runs, *filter(None, [request.run])])
    choice = choose(request, match, named, world)
    if choice.run and choice.open_reply:
        stored = await _output(work, choice.run, choice.open_reply.turn)
        if stored:
            return _Progress(changed(progress.view, run=choice.run.state.id, stored=Raw(stored)))

    fresh = await _fresh(work, places, match, choice)
    if fresh and min(fresh) < len(names) - len(request.contents):
        return _Progress(NextTurnView(send_from=min(fresh)))
    news = catching_up.sort_news(request, fresh, places.answered, match.answers, world)
    run = choice.run if named or match.certain or not news.unseen else None
    while run and run.state.successor:
        run = world.runs[run.state.successor]
    # A start that is sent again, because its answer was lost, finds the run that it made.
    run = run or (None if request.run else await _existing(work, request, request.id))
    catching_up.report_results(news, world)
    if run is None:
        run = await _start(work, who, request, match, news)
    elif not run.state.ended and not run.facts.get(Question, request.id):
        _add_messages(work, run, request, news, await world_of(work, who, run))

    if session and not named:
        await add_places(work, [Row(session, run.state.id, 1, "session")])
    view = changed(progress.view, run=run.state.id)
    view.wants_tools = bool(request.tools) and run.agent.mode == "monitor" and not match.knows_tools
    # Where equal conversations gave the same answer, nothing says whose withheld calls are meant.
    last = next((each for each in match.answers if each.recall and match.answerers == 1), None)
    if last and (recalled := await _output(work, world.runs[last.run], last.turn or "")):
        view.recalled, view.was_notice = Raw(recalled), last.kind == "notice"
    moved = run.state.id not in match.runs
    seen = [identity(names[index]) for index in (range(len(names)) if moved else fresh)]
    asked = Row(places.exact(len(names)), run.state.id, 0, "request", turn=request.id)
    rows = [changed(asked, items=" ".join(seen))]
    if moved and match.answers:
        rows.append(Row(match.answers[0].digest, run.state.id, 1, "branch"))
    return _Progress(view, tuple(rows))


async def _run_of_session(work: UnitOfWork, session: str) -> str | None:
    """A finished run is not gone on with. The history then leads to a run that inherits from it."""
    runs = await work.runs([place.run for place in await find_places(work, [session], None, 1)])
    return next((run.state.id for run in runs if run.state.ended != "finished"), None)


async def _existing(work: UnitOfWork, request: NextTurn, id: str | None) -> Draft | None:
    run = await work.run(id) if id else None
    if run and run.state.agent != request.agent:
        raise ConflictError("run_exists", f"Another agent's run already has the id {id}.")
    return run


async def _matched(work: UnitOfWork, request: NextTurn, places: Places, run: Draft | None) -> Match:
    """The commit checks the runs' heads, so no run may be newer than its places as read."""
    agent = run.agent if run else work.latest.agents[request.agent]
    watched = request.tools if agent.mode == "monitor" else None
    tools = places.of_name(f"tools {watched}") if watched else None
    while True:
        match = await find(work, places, run.state.id if run else None, tools)
        heads = {place.run: place.head for place in match.furthest + match.answers}
        runs = await work.runs(match.runs[:MAX_MATCHES])
        if all(each.base.seq <= heads[each.state.id] for each in runs):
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
    is_first = not (match.runs or news.unseen)
    if is_first:
        opening.input = catching_up.words_of(news.messages)
    starting.start(run, opening, world)
    index_subjects(work, run, request.subjects)
    if match.runs:
        whole = branch(run, [world.runs[id] for id in match.runs], world)
        await work.runs(run.state.origins)
        for id in match.runs:  # so that erasure and legal holds follow the conversation
            derived = {"source": id, "run_id": run.state.id, "why": "successor"}
            work.more.append(("derived_runs", derived))
        if match.is_partial or not whole:
            catching_up.report_unseen(run, "Too many other conversations had this history.", world)
    if not is_first:
        _add_messages(work, run, changed(request, subjects=()), news, world)
    return run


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


async def _ask_turn(
    who: Caller, request: NextTurn, work: UnitOfWork, progress: _Progress
) -> _Progress:
    view = progress.view
    if view.run is None or view.stored is not UNSET:
        return progress
    run = await visible_run(work, who, view.run)
    world = await world_for_deciding(work, who, run)
    turn = AskTurn(provider=request.provider, model=request.model, id=request.id)
    turn.estimate, turn.prompt = _estimate(request, run), request.prompt
    ruling = await _forbidden_tool(work, run, request, world) or asking.ask_turn(run, turn, world)
    if progress.rows and run.digests:
        await add_places(
            work, [changed(row, step=row.step or ruling.step) for row in progress.rows]
        )
    decision = await describe_decision(work, who, run, ruling)
    return replace(progress, view=changed(view, position=ruling.step, decision=decision))


def _estimate(request: NextTurn, run: Draft) -> TurnEstimate | None:
    """A turn that fails midway costs its hold, so the hold must never be nothing."""
    estimate, agent = request.estimate, run.agent
    if estimate is None or estimate.output_tokens or agent.max_output_tokens:
        return estimate
    return None if agent.allowance_micros else changed(estimate, output_tokens=USUAL_OUTPUT_TOKENS)


async def _forbidden_tool(
    work: UnitOfWork, run: Draft, request: NextTurn, world: World
) -> asking.Ruling | None:
    """The provider runs its own tools unasked, so one that the policy declares is decided when it
    is offered. Only a refusal is sealed, since nothing says yet that the tool will run."""
    for number, name in enumerate(request.provider_tools):
        tool = PROVIDER_TOOL_PREFIX + name
        if run.policy.tools.get(tool):
            call = AskCall(tool=tool, id=f"{request.id[:120]}.{number}")
            judged = await judge_call(work, run, call, world)
            if isinstance(judged, asking.Ruling) or judged.decision.finding.verdict != "allow":
                return asking.seal_call(run, call, judged, world)
    return None
