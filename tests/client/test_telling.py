"""What a person tells the model reaches it, whichever way the agent is connected."""

import json

import pytest

from fuseone.client import ApprovalPendingError, Approver, BlockedError
from tests.client import frameworks
from tests.client.test_hook import Session
from tests.support.driving import ok

WORDS = "only look at March"


def stall_and_resume(site, id):
    run = site.run(id).through(site.worker)
    for n in range(3):
        run.call("lookup", {"n": n}, result="the same")
    ok(site.run(id).post("resume", tell=WORDS))


def answer(site, id, decision):
    body = {"decision": decision, "tell": WORDS}
    ok(site.admin.post(f"/v1/approvals/{site.pending(id)}", json=body))


def prompts(agent):
    """Each request that the model got, as text."""
    if isinstance(agent, frameworks.OpenAIAgents):
        return [str(call.system_instructions) for call in agent.model.calls]
    return agent.model.prompts


@pytest.mark.parametrize(
    "name", ["OpenAIAgents", "OpenAIAgentsStreamed", "LangChain", "LangChainAsync", "PydanticAI"]
)
def test_a_resumes_words_join_the_models_instructions(name, gate, site):
    agent = getattr(frameworks, name)([[("send", 1)], "Done"])
    with gate.run("worker") as run:
        stall_and_resume(site, run.id)
        assert agent.start() == "Done"

    assert [prompt.count(WORDS) for prompt in prompts(agent)] == [1, 1]
    assert agent.told() == ["send ran"]


def test_a_refusals_words_take_the_place_of_the_result(gate, site):
    with gate.run("worker", wait_s=0) as run:
        with pytest.raises(ApprovalPendingError):
            run.permit("pay", {"amount": 5})
        answer(site, run.id, "refuse")
        with pytest.raises(BlockedError) as refused:
            run.permit("pay", {"amount": 5})

    assert WORDS in refused.value.for_model
    assert run.told == []


def test_an_approvals_words_say_which_call_they_are_about(gate, site):
    with gate.run("worker", on_wait=lambda ask: answer(site, ask.run, "approve")) as run:
        assert run.call("pay", {"amount": 5}, lambda: "paid") == "paid"

    (told,) = run.told
    assert told.startswith("On approving a call to pay") and WORDS in told


def test_the_mcp_proxy_adds_them_once_to_a_result_and_keeps_them_off_the_record(start, run, site):
    proxy = start("--run", run)
    proxy.call("send", {"n": 1})
    stall_and_resume(site, run)

    assert WORDS in proxy.call("send", {"n": 2})
    assert WORDS not in proxy.call("send", {"n": 3})
    assert WORDS not in str(site.open(site.data(run, "tool_answered")[-2]["result"]))


@pytest.mark.parametrize("amount", [77, 88])
def test_an_approver_in_code_that_cannot_settle_a_call_leaves_it_to_people(gate, site, amount):
    approver = Approver(site.approver_token, lambda ask: True)
    with gate.run("worker", approver=approver, wait_s=0) as run:
        for _ in range(2):
            with pytest.raises(ApprovalPendingError, match="It needs"):
                run.permit("pay", {"amount": amount})

    assert len(site.data(run.id, "approval_answered")) == (amount == 77)


def test_the_hook_passes_on_words_that_came_with_a_turn_already_taken(env, tmp_path, site):
    claude = Session(env, tmp_path)
    claude.send("SessionStart", source="startup")
    claude.send("UserPromptSubmit", prompt="Hello")
    ok(site.run(claude.id).post("resume", ceilings={"calls": 900}, tell=WORDS))
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "m1", "model": "claude-sonnet-4-5", "usage": usage, "stop_reason": "end_turn"}
    row = {"type": "assistant", "sessionId": claude.id, "message": message | {"content": []}}
    claude.transcript.write_text(json.dumps(row) + "\n")

    said = [
        claude.send(event, prompt="Go on").stdout for event in ("Stop", *["UserPromptSubmit"] * 2)
    ]

    assert [WORDS in each for each in said] == [False, True, False]
