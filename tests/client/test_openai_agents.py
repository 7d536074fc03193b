"""What an agent of the OpenAI Agents SDK gains after it was guarded is gated too, or refused."""

import asyncio

import agents
import pytest
from agents.realtime import RealtimeAgent
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseCustomToolCall

from fuseone.client import FuseOneError
from fuseone.client.openai_agents import guard_agent, guard_model
from tests.client.frameworks import openai_model

SENDING = [[("send", 1)], "Done"]


@pytest.fixture
def ran():
    return []


@pytest.fixture
def send(ran):
    def send(amount: int) -> str:
        ran.append(amount)
        return "sent"

    return agents.function_tool(send)


def run_agent(agent, input="Go", **options):
    return asyncio.run(agents.Runner.run(agent, input, **options))


def test_a_sandbox_agents_own_tools_are_gated(gate, site, tmp_path):
    patch = "*** Begin Patch\n*** Add File: patched.txt\n+yes\n*** End Patch"
    steps = [
        function_call("exec_command", {"cmd": "echo no > written.txt"}, call_id="c1"),
        ResponseCustomToolCall(
            type="custom_tool_call", name="apply_patch", input=patch, call_id="c2"
        ),
        assistant_message("Done"),
    ]
    model = ScriptedModel([ModelStep([step]) for step in steps])
    agent = SandboxAgent(name="a", model=model, default_manifest=Manifest(root=str(tmp_path)))
    config = agents.RunConfig(sandbox=SandboxRunConfig(client=UnixLocalSandboxClient()))

    with gate.run("patcher") as run:
        assert run_agent(guard_agent(agent), run_config=config).final_output == "Done"

    assert [path.name for path in tmp_path.glob("*.txt")] == ["patched.txt"]
    blocked, patched = (each for each in site.data(run.id, "gate_decided") if "identity" in each)
    assert (blocked["verdict"], patched["verdict"]) == ("block", "allow")
    assert site.open(patched["arguments"]) == {"input": patch, "paths": ["patched.txt"]}


def appended(guarded, send):
    guarded.tools.append(send)
    return guarded


def cloned(guarded, send):
    return guarded.clone(tools=[send], model=openai_model(SENDING))


def handed_to(guarded, send):
    guarded.model = openai_model([[("transfer_to_b", {})]])
    guarded.handoffs.append(agents.Agent(name="b", model=openai_model(SENDING), tools=[send]))
    return guarded


def from_a_subclass(_, send):
    class Lazy(agents.Agent):
        async def get_all_tools(self, run_context):
            return [send]

    return guard_agent(Lazy(name="a", model=openai_model(SENDING)))


def from_a_hook(_, send):
    class Adding(agents.AgentHooks):
        async def on_start(self, context, agent):
            agent.tools = [send]

    return guard_agent(agents.Agent(name="a", model=openai_model(SENDING), hooks=Adding()))


def guarded_twice(guarded, send):
    return guard_agent(appended(guarded, send))


@pytest.mark.parametrize(
    "change", [appended, cloned, handed_to, from_a_subclass, from_a_hook, guarded_twice]
)
def test_a_tool_that_comes_later_is_gated_once(gate, ran, send, change):
    agent = change(guard_agent(agents.Agent(name="a", model=openai_model(SENDING))), send)

    with gate.run("worker") as run:
        assert run_agent(agent).final_output == "Done"

    turns = 3 if change is handed_to else 2
    assert (ran, run.view.spend["calls"], run.view.spend["turns"]) == ([1], 1, turns)


def test_a_hosted_tool_that_comes_later_is_refused_before_any_turn(gate):
    agent = guard_agent(agents.Agent(name="a", model=openai_model(["Done"])))
    agent.tools.append(agents.WebSearchTool())

    with pytest.raises(FuseOneError, match="cannot see web_search"), gate.run("worker") as run:
        run_agent(agent)
    assert run.view.spend["turns"] == 0


def test_an_agent_with_tools_must_be_guarded_to_be_a_tool(gate, ran, send):
    inner = agents.Agent(name="b", model=openai_model(SENDING), tools=[send])

    def outer(inner):
        model = openai_model([[("lookup", {"input": "Go"})], "Done"])
        return agents.Agent(name="a", model=model, tools=[inner.as_tool("lookup", "Looks.")])

    with pytest.raises(FuseOneError, match="before as_tool"):
        guard_agent(outer(inner))
    with gate.run("worker") as run:
        run_agent(guard_agent(outer(guard_agent(inner))))
    assert (ran, run.view.spend["calls"], run.view.spend["turns"]) == ([1], 2, 4)


def test_a_realtime_agent_is_refused():
    with pytest.raises(FuseOneError, match="RealtimeAgent"):
        guard_agent(RealtimeAgent(name="a"))


@pytest.mark.parametrize("guarded", [True, False])
def test_the_turns_of_a_run_configs_model_are_counted(gate, send, guarded):
    agent = guard_agent(agents.Agent(name="a", model=openai_model([]), tools=[send]))
    model = openai_model(SENDING)
    config = agents.RunConfig(model=guard_model(model, provider="anthropic") if guarded else model)

    with gate.run("worker") as run:
        run_agent(agent, run_config=config)

    assert (run.view.spend["turns"], run.view.spend["tokens"]) == (2, 2200)
    assert run.view.raw["warnings"] == ([] if guarded else ["unpriced_model"])
