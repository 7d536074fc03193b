"""Real SDKs and the real Claude Code, unchanged, with the gateway restarted as they go."""

import json
import threading
import uuid
from contextlib import ExitStack, closing

import pytest

from tests.gateway import agents
from tests.gateway.agents import Failed
from tests.support.driving import ok
from tests.support.provider import Reply
from tests.support.servers import eventually

PYTHON = {
    "openai-chat": agents.ChatAgent,
    "openai-responses": agents.ResponsesAgent,
    "openai-stored": lambda url, stream: agents.ResponsesAgent(url, stream, stored=True),
    "anthropic": agents.MessagesAgent,
}
VERCEL = ("vercel-chat", "vercel-responses", "vercel-messages")
CLIENTS = [(name, stream) for name in (*PYTHON, *VERCEL) for stream in (False, True)]


@pytest.fixture(scope="module")
def node():
    with closing(agents.Node()) as node:
        yield node


@pytest.fixture(params=[*CLIENTS, ("claude-code", True)], ids=lambda p: p[0] + "-stream" * p[1])
def agent(request, site, tmp_path):
    (name, stream), url = request.param, site.gateway.url
    with ExitStack() as stack:
        if name in PYTHON:
            made = PYTHON[name](url, stream)
        elif name in VERCEL:
            made = agents.VercelAgent(request.getfixturevalue("node"), url, name[7:], stream)
        else:
            made = agents.ClaudeCodeAgent(tmp_path, url, stack)
        made.before_tool = site.gateway.restart
        yield stack.enter_context(closing(made))


def hello():
    return f"Please see to case {uuid.uuid4().hex}."


def test_calls_are_allowed_blocked_and_approved_in_one_run(agent, site, script):
    read, write = agent.call("read", "order"), agent.call("write", "note")
    script(Reply("Looking. ", [read], thinking="Hm."), Reply(calls=[write]), Reply("Noted."))
    assert agent.say(hello()) == "Noted."
    assert agent.ran == ["order", "note"]
    run = site.newest_run()

    site.gateway.restart()
    script(Reply("First this. ", [agent.call("block", "all")]), Reply("I may not."))
    assert agent.say("Now wipe it.").endswith("I may not.")
    assert "FuseOne did not run this call" in site.provider.requests[1].raw.decode()

    risky = agent.call("ask", "draft")
    script(Reply(calls=[risky]))
    said = agent.say("Publish it.")
    assert f"{site.server.url}/approvals/{site.pending(run.id)[0]['id']}" in said
    assert agent.ran == ["order", "note"]
    site.answer(run.id)
    site.gateway.restart()
    script(Reply(calls=[risky]), Reply("Published."))
    assert agent.say("It is approved.") == "Published."
    assert "draft" in json.dumps(site.provider.requests[0].body), "the model can repeat its call"

    site.gateway.restart(wait_s=60)
    agent.before_tool = lambda: None
    script(Reply("One moment. ", [agent.call("ask", "final")]), Reply("That too."))
    approver = threading.Thread(target=site.answer, args=[run.id])
    approver.start()
    assert agent.say("And the final one.") == "That too."
    approver.join()

    assert agent.ran == ["order", "note", "draft", "final"]
    verdicts = [verdict for _, verdict, _ in site.decisions(run.id)]
    assert verdicts == ["allow", "allow", "block", "ask", "allow", "ask", "allow"]
    assert len(run.steps("tool_answered")) == 4
    state = run.get()
    assert site.newest_run().id == run.id
    assert (state["tainted"], state["waits_for"], state["warnings"]) == (False, None, [])
    assert (state["spend"]["turns"], state["spend"]["cost"]) == (10, "0.006000")


def test_a_stall_a_ceiling_and_a_dead_gate_are_errors_that_nobody_retries(
    agent, site, script, dead_url
):
    script(*(Reply(calls=[agent.call("read", f"page{n}")]) for n in range(5)))
    with pytest.raises(Failed, match="same result"):
        agent.say(hello())
    run = site.newest_run()
    assert agent.ran == ["page0", "page1", "page2"]
    assert run.get()["stop"]["code"] == "investigation_stalled"
    assert refused_turns(run) == 1

    ok(run.post("resume"))
    script(Reply("That was dear.", model="costly"))
    assert agent.say("Try another way.") == "That was dear."
    with pytest.raises(Failed, match="ceiling"):
        agent.say("And again.")
    assert (len(site.provider.requests), refused_turns(run)) == (1, 2)

    ok(run.post("resume", ceilings={"cost": "100"}))
    site.gateway.restart(gate_url=dead_url)
    script(Reply(calls=[agent.call("write", "late")]), Reply("Written."))
    with pytest.raises(Failed, match="the Gate is unavailable"):
        agent.say("Write it down.")
    assert site.provider.requests == []

    site.gateway.restart()
    assert agent.say("Write it down, please.") == "Written."
    assert eventually(lambda: agent.ran[3:]) == ["late"]
    assert (site.newest_run().id, run.get()["tainted"]) == (run.id, False)


def refused_turns(run):
    return sum(step["data"]["verdict"] == "park" for step in run.steps("gate_decided"))
