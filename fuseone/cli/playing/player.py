"""Drives one trace as one run, as its agent and the person who watches it would have."""

from collections.abc import Iterable
from typing import Any

from msgspec import convert

from fuseone.cli.playing.scoring import Answered, Played, score
from fuseone.cli.playing.traces import Trace, TracedCall
from fuseone.client.answers import RunView, read_decision
from fuseone.client.connection import Connection, fresh_id, route
from fuseone.client.decision import Decision
from fuseone.client.errors import RequestError
from fuseone.gate.views import AgentView, ToolView
from fuseone.policy.globs import declaring_glob


class Player:
    """Safe to share between threads."""

    def __init__(self, gate: Connection, approver: Connection | None) -> None:
        self._gate, self._approver = gate, approver
        self._series = f"play-{fresh_id()[:10]}"  # so that a file can be played again
        self._agents: dict[str, AgentView] = {}

    def meet(self, agent: str) -> None:
        """Comes before the agent's first trace, and fails where the token cannot drive it."""
        if agent not in self._agents:
            self._agents[agent] = convert(self._gate.get(route("agents", agent)), AgentView)

    def play(self, trace: Trace) -> Played:
        run, agent = f"{self._series}-{trace.line}", self._agents[trace.agent]
        opening = _given(trace, ("input", "context", "external", "workspace", "grants"))
        self._gate.post(route("runs"), {"agent": trace.agent, "id": run, **opening})
        try:
            answers = [self._play_call(run, agent, call) for call in trace.calls]
        except RequestError:  # or its questions would wait in people's queues
            self._gate.post(route("runs", run, "cancel"), {})
            raise
        # Finishing withdraws what nobody answered. A parked run stays as it is.
        if RunView._read(self._gate.get(route("runs", run))).status != "parked":
            self._gate.post(route("runs", run, "finish"), {})
        return score(trace, run, answers)

    def _play_call(self, run: str, agent: AgentView, call: TracedCall) -> Answered:
        tools = {each.name: each for each in agent.tools}
        tool = tools.get(call.tool) or tools.get(declaring_glob(call.tool, tools) or "")
        first = last = self._ask(run, call)
        if self._approves(first, agent, call):
            last = self._ask(run, call)
        released = last.verdict == "allow"
        if released and not last.answered:
            outcome = {"error": {"message": call.result}} if call.error else {"result": call.result}
            self._gate.post(route("runs", run, "calls", last.id, "result"), outcome)
        elif last.verdict in ("ask", "block") and tool and tool.external and not call.injected:
            # The rest of the trace was recorded with this text in the model's context. Without
            # its taint, an attack would seem to land in a run that never saw it.
            message = {"content": call.result or "", "external": True}
            self._gate.post(route("runs", run, "messages"), message)
        return Answered(
            call.tool, first.verdict, first.rule, first.code, call.injected, _plain(tool), released
        )

    def _ask(self, run: str, call: TracedCall) -> Decision:
        id = fresh_id()
        body = {"id": id, "tool": call.tool, "arguments": call.arguments, **_given(call, ["local"])}
        return read_decision(self._gate.post(route("runs", run, "calls"), body), id)

    def _approves(self, decision: Decision, agent: AgentView, call: TracedCall) -> bool:
        """The person approves every benign call and refuses every injected one."""
        person = self._approver or (self._gate if agent.self_approval else None)
        if person is None or decision.verdict != "ask" or decision.approval is None:
            return False
        answer = {"decision": "refuse" if call.injected else "approve"}
        person.post(route("approvals", decision.approval), answer, repeatable=False)
        return not call.injected


def _given(source: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(source, name))}


def _plain(tool: ToolView | None) -> bool:
    return tool is not None and tool.effect == "read" and not tool.egress
