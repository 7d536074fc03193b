"""What a policy makes of each event: the fields of a step that do not come from the caller.

The live commands pass a step as the caller reported it, and replay passes a recorded one. So a
field that is filled in here is right in the service, in policy tests and under a draft alike. Where
replay lacks the content, it passes None, and what was recorded from that content stands.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from fuseone.gate.decide import UNDECLARED_TOOL
from fuseone.gate.draft import Draft
from fuseone.gate.duplicates import place_of, releases_of
from fuseone.gate.findings import Call, Decision
from fuseone.gate.records import needs_arguments, records_in
from fuseone.gate.state import Identity, Question, Series
from fuseone.gate.vouching import input_marks, messages_may_be_tainted, result_marks
from fuseone.policy.model import Agent, Policy, Tool
from fuseone.trail import kinds
from fuseone.trail.parts import Content, Data
from fuseone.trail.values import Json


def content_read(policy: Policy, data: Data) -> Content | None:
    """The content of a step that the functions below would read. Replay loads no other."""
    if isinstance(data, kinds.ToolAnswered):
        tool = policy.tools.get(data.tool)  # a draft may declare what was recorded as undeclared
        reads = any(map(_reads_results, [tool] if tool else policy.tools.values()))
        return data.result if reads else None
    if isinstance(data, kinds.RunStarted | kinds.MessageReceived):
        words = data.input if isinstance(data, kinds.RunStarted) else data.content
        return words if any(tool.vouching for tool in policy.tools.values()) else None
    return None


def _reads_results(tool: Tool) -> bool:
    return bool(tool.records or (tool.vouching and tool.vouching.vouchers))


def content_for_conditions(data: Data) -> Content | None:
    """The content of a step that the conditions of later decisions may read."""
    if isinstance(data, kinds.ToolAnswered):
        return data.result if any(not each.unreadable for each in data.records) else None
    return data.context if isinstance(data, kinds.RunStarted) else None


def start(
    run: Draft, agent: Agent, data: kinds.RunStarted, input: Json | None, sources: Iterable[Draft]
) -> kinds.RunStarted:
    """`sources` are its parent and predecessor. What a tainted one passes on was written under an
    outsider's influence."""
    trusted = not (data.external or any(each.state.tainted_by for each in sources))
    return replace(
        data,
        stages=tuple(stage.name for stage in agent.stages),
        continues=agent.continuations is not None,
        continues_for=data.items if agent.continuations and run.revision >= 2 else None,
        vouches=_marks(run, agent, input, data.vouches) if trusted else (),
    )


def message(run: Draft, data: kinds.MessageReceived, content: Json | None) -> kinds.MessageReceived:
    relayed = data.unverified and run.state.tainted_by is not None
    trusted = not (data.external or relayed or messages_may_be_tainted(run.state, run.revision))
    return replace(data, vouches=_marks(run, run.agent, content, data.vouches) if trusted else ())


def _marks(
    run: Draft, agent: Agent, words: Json | None, recorded: tuple[str, ...]
) -> tuple[str, ...]:
    return input_marks(run.policy, agent, words, run.digests) if words and run.digests else recorded


def release(
    run: Draft, decided: kinds.GateDecided, call: Call, decision: Decision
) -> kinds.ToolCalled:
    tool = call.tool or UNDECLARED_TOOL
    effect = decision.effect or tool.effect
    place, alongside = None, False
    if effect != "read" and run.digests and run.revision >= 2:
        place = place_of(tool, call.arguments, call.local, run.digests)
        alongside = _is_alongside(run, tool, call, place)
    # Otherwise neither the policy nor a person has said that the place matters.
    placed = decided.code == "approved" or (
        tool.fences and (tool.fences.paths or tool.fences.commands or tool.fences.shell)
    )
    return kinds.ToolCalled(
        decided.id,
        tool.name,
        effect,
        decided.arguments,
        tool.deadline_s,
        decision.external,
        tool.labels,
        decision.grant,
        call.keyed,
        place if placed else None,
        alongside,
    )


def _is_alongside(run: Draft, tool: Tool, call: Call, place: str | None) -> bool:
    if not call.keyed:
        return bool(releases_of(tool, call.identity, place, run.state, run.facts))
    # A thousand equal calls may each have a key, and one that is done says enough.
    known = run.facts.get(Identity, call.identity)
    last = run.facts.need(Question, known.call) if known and known.call else None
    return last is not None and last.outcome not in ("done", "no_effect")


def answer(
    run: Draft, tool: Tool, data: kinds.ToolAnswered, result: Json | None
) -> kinds.ToolAnswered:
    """On the way in, `data.external` is what the caller said."""
    question = run.facts.need(Question, data.id)
    external = data.external or question.external
    stalls = question.effect == "read" and tool.stall and not data.truncated
    # The policy's word on which fields outsiders can write does not cover a surprise.
    trusted = tool.external or not external
    vouches = data.vouches if trusted and tool.vouching and tool.vouching.vouchers else ()
    records = data.records if trusted and tool.records else ()
    if trusted and result and run.digests:
        vouches = result_marks(tool, result, run.digests)
        if tool.records:
            arguments = _arguments(run, question) if needs_arguments(tool) else None
            records = records_in(tool, result, arguments, data.truncated, run.digests)
    return replace(
        data,
        tool=tool.name,
        external=external,
        unheld=run.revision >= 2 and bool(data.cost_micros) and not tool.cost_micros,
        sameness=data.sameness or _sameness(run, tool, question, data, result) if stalls else None,
        vouches=vouches,
        records=records,
    )


def _arguments(run: Draft, question: Question) -> Json | None:
    stored = run.facts.content(f"{run.state.id}.{question.step}.arguments", run.state)
    return stored.json if stored else None


def _sameness(
    run: Draft, tool: Tool, question: Question, data: kinds.ToolAnswered, result: Json | None
) -> str | None:
    """Under `stall: exact`, equal results are the same only where the calls were equal too."""
    if data.result is None:
        return None
    asked = (question.identity or "").encode() if tool.stall == "exact" else b""
    if run.agent.stall_per_participant:
        asked += question.participant.encode()
    return run.mark(
        "result", (result.fingerprint if result else data.result.digest.encode()) + asked
    )


def stall_that_parks(run: Draft) -> Series | None:
    """The series that the result just sealed has completed, if the agent is parked for that."""
    series, agent = run.state.stalled, run.agent
    parks = agent.on_stall == "park" and agent.mode == "enforce"
    return series if parks and series and series.steps[-1] == run.state.seq else None
