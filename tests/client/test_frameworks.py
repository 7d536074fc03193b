import asyncio
from contextlib import suppress

import agents
import pydantic_ai
import pytest
from pydantic_ai.models.test import TestModel

from fuseone import client
from fuseone.client import Gate
from fuseone.client.openai_agents import guard_agent
from fuseone.client.pydantic_ai import GateCapability
from tests.client import frameworks
from tests.client.frameworks import PAUSED, openai_model


@pytest.fixture(
    params=["OpenAIAgents", "OpenAIAgentsStreamed", "LangChain", "LangChainAsync", "PydanticAI"]
)
def framework(request):
    return getattr(frameworks, request.param)


def test_calls_and_turns_are_allowed_capped_priced_and_sealed(framework, gate, site):
    agent = framework([[("send", 1)], "Done"])
    with gate.run("worker") as run:
        assert agent.start() == "Done"

    assert (agent.ran, agent.told(), agent.caps()) == ([("send", 1)], ["send ran"], [500, 500])
    assert (run.view.status, run.view.spend["cost"]) == ("finished", "0.004680")
    assert [data["action"] for data in site.data(run.id, "model_proposed")] == ["call", "reply"]
    assert site.open(site.data(run.id, "tool_answered")[0]["result"]) == "send ran"
    assert "{'omitted_bytes': 0, 'sent_bytes': 8, 'tool': 'send'}" in str(site.run(run.id).steps())


def test_inside_a_batch_a_turn_with_a_call_takes_two_requests(framework, site, line, monkeypatch):
    monkeypatch.setattr("fuseone.client.outbox.MAX_HELD_S", 60)
    agent, sent = framework([[("send", 1)], "Done"]), []
    with Gate(line.url, site.token).run("worker", keep_open=True) as run, run.batch():
        line.fault = lambda path: sent.append(path.rpartition("/")[2])
        assert agent.start() == "Done"

    assert (sent, agent.ran) == (["turns", "batch", "batch", "result"], [("send", 1)])


def test_the_model_is_told_of_a_block_and_of_a_repeat(framework, gate):
    agent = framework([[("pay", 500)], [("send", 1)], [("send", 1)], "Done"])
    with gate.run("worker"):
        assert agent.start() == "Done"

    blocked, _, repeated = agent.told()
    assert ("That is too much" in blocked, "Its result was: send ran" in repeated) == (True, True)
    assert agent.ran == [("send", 1)]


def test_an_ask_pauses_and_an_approval_runs_each_call_once(framework, gate, site):
    agent = framework([[("send", 1), ("pay", 5)], "Done"])
    with gate.run("worker") as run:
        assert agent.start() == PAUSED
    assert ("pay", 5) not in agent.ran

    site.answer(site.pending(run.id))
    with gate.attach(run.id) as again:
        assert agent.resume() == "Done"
    assert (sorted(agent.ran), again.view.status) == ([("pay", 5), ("send", 1)], "finished")


@pytest.mark.parametrize("refused", [False, True])
def test_the_frameworks_own_approval_releases_nothing(framework, gate, site, refused):
    agent = framework([[("pay", 5)], "Done"])
    with gate.run("worker") as run:
        assert agent.start() == PAUSED
        if refused:
            site.answer(site.pending(run.id), "refuse")
        agent.resume()
    assert (agent.ran, site.data(run.id, "tool_called")) == ([], [])


def test_a_stall_parks_before_another_turn_is_bought(framework, gate):
    agent = framework([[("lookup", 1)], [("lookup", 2)], [("lookup", 3)], "Done"])
    with pytest.raises(client.ParkedError), gate.run("worker") as run:
        agent.start()
    assert (run.view.stop["code"], len(agent.caps())) == ("investigation_stalled", 3)


@pytest.mark.parametrize("ceilings", [{"calls": 1}, {"turns": 1}], ids=str)
def test_a_ceiling_parks(framework, gate, ceilings):
    agent = framework([[("send", 1)], [("send", 2)], "Done"])
    with pytest.raises(client.ParkedError), gate.run("worker", ceilings=ceilings) as run:
        agent.start()
    assert (run.view.stop["code"], agent.ran) == ("ceiling_reached", [("send", 1)])


def test_with_a_dead_gate_no_tool_runs_and_no_turn_is_bought(framework, line, site):
    agent, seen = framework([[("send", 1)], "Done"]), []
    with pytest.raises(client.GateUnavailableError), Gate(line.url, site.token).run("worker"):
        line.fault = lambda path: seen.append(path) or (len(seen) > 2 and (500, b""))
        agent.start()
    assert (agent.ran, len(agent.caps()), seen[2].endswith("/calls")) == ([], 1, True)


def test_a_providers_failure_parks_the_run(framework, gate, site):
    overloaded = RuntimeError("Overloaded")
    overloaded.status_code = 529
    with pytest.raises(RuntimeError), gate.run("worker") as run:
        framework([overloaded]).start()
    assert site.data(run.id, "provider_failed")[0]["code"] == "overloaded"
    assert run.view.status == "parked"


def test_a_tools_exception_is_sealed_as_an_error_even_if_the_framework_hides_it(
    framework, gate, site
):
    with gate.run("worker") as run, suppress(TimeoutError):
        framework([[("send", -1)], "Done"]).start()
    assert site.data(run.id, "tool_answered")[0]["error"]["code"] == "TimeoutError"


def test_langchain_pauses_a_turn_at_the_soft_threshold(gate, site):
    agent = frameworks.LangChain([[("lookup", 1)], "Done"])
    with gate.run("asker") as run:
        assert agent.start() == PAUSED
        site.answer(site.pending(run.id))
        assert agent.resume() == "Done"


def test_pydantic_ai_reports_a_streamed_turn(gate, site):
    agent = pydantic_ai.Agent(TestModel(), capabilities=[GateCapability()])

    async def main():
        async with agent.run_stream("Go") as result:
            return await result.get_output()

    with gate.run("worker") as run:
        assert asyncio.run(main())
    assert site.data(run.id, "model_proposed")[0]["usage"]["output_tokens"] > 0


def sending(ran, **options):
    def send(amount: int) -> str:
        ran.append(amount)
        return "sent"

    return agents.function_tool(send, **options)


@pytest.mark.parametrize("link", [agents.handoff, lambda agent: agent], ids=["handoff", "agent"])
def test_openai_agents_that_are_handed_to_are_guarded(gate, site, link):
    ran = []
    second = agents.Agent(name="b", model=openai_model([[("send", 1)], "Done"]))
    second.tools = [sending(ran)]
    script = [[("transfer_to_b", {})]]
    first = agents.Agent(name="a", model=openai_model(script), handoffs=[link(second)])
    second.handoffs = [first]
    with gate.run("worker") as run:
        assert asyncio.run(agents.Runner.run(guard_agent(first), "Go")).final_output == "Done"
    assert (ran, run.view.spend["calls"], run.view.spend["turns"]) == ([1], 1, 3)


def test_a_release_that_an_openai_guardrail_stops_is_given_back(gate):
    ran, verdicts = [], iter([agents.ToolGuardrailFunctionOutput.reject_content("Not yet")])

    @agents.tool_input_guardrail
    def once(data):
        return next(verdicts, agents.ToolGuardrailFunctionOutput.allow())

    model = openai_model([[("send", 1)], [("send", 1)], "Done"])
    agent = agents.Agent(name="a", model=model, tools=[sending(ran, tool_input_guardrails=[once])])
    with gate.run("worker"):
        asyncio.run(agents.Runner.run(guard_agent(agent), "Go"))
    assert ran == [1]


def test_openai_tools_that_the_gate_cannot_see_must_be_accepted():
    agent = agents.Agent(name="a", model=openai_model([]), tools=[agents.WebSearchTool()])
    with pytest.raises(client.FuseOneError, match="cannot see web_search"):
        guard_agent(agent)
    assert guard_agent(agent, allow_unseen=True).tools == agent.tools
