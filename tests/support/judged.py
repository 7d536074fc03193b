"""One run in memory, driven through the Gate's commands, for tests of what arguments may hold."""

from textwrap import dedent

from fuseone.gate.commands.approving import answer
from fuseone.gate.commands.asking import ask_call
from fuseone.gate.commands.reporting import report_call
from fuseone.gate.commands.starting import start
from fuseone.gate.draft import Draft, World
from fuseone.gate.requests import Answer, AskCall, CallResult, Local, StartRun, ToolError
from fuseone.gate.state import Facts, RunState
from fuseone.policy.loading import check_pack, compile_pack
from fuseone.trail.digests import Digests
from fuseone.trail.values import Json

_AGENT = (
    "agents: {a: {tools: ['*'], unattended: financial, ceilings: {calls: 100000, steps: 1000000}}}"
)


def _sources(tools):
    return {"agents.yaml": _AGENT, "tools.yaml": dedent(tools)}


def policy_of(tools):
    """A pack with these tools, and an agent `a` that may call them all unattended."""
    return compile_pack(_sources(tools))


def problems_of(tools):
    return [str(problem) for problem in check_pack(_sources(tools))]


class JudgedRun:
    def __init__(self, policy, agent="a", input=None, key=b"k" * 32, **opening):
        self.draft = Draft(RunState("r"), Facts(), Digests(key), policy, "driver", 1_000_000)
        self.world = World({"r": self.draft}, policy)
        content = None if input is None else Json.of(input)
        start(self.draft, StartRun(agent=agent, input=content, **opening), self.world)

    def asks(self, tool, arguments, **local):
        request = AskCall(tool=tool, arguments=Json.of(arguments), local=Local(**local))
        return ask_call(self.draft, request, self.world).decided

    def reports(self, decided, result, error=False):
        content = Json.of(result)
        outcome = {"error": ToolError(message=content)} if error else {"result": content}
        report_call(self.draft, decided.id, CallResult(**outcome), self.world)

    def reads(self, tool, result, error=False):
        self.reports(self.asks(tool, {}), result, error)
        return self

    def answers(self, decided, decision):
        self.draft.actor = "person"
        answer(self.draft, decided.approval, Answer(decision=decision))
        self.draft.actor = "driver"
