"""What reaches the agent of a model's calls, and what the model is told of the rest."""

import json
import re
import threading
import time

import pytest

from tests.gateway.talking import events_of, unique
from tests.support.driving import ok
from tests.support.provider import Call, Reply
from tests.support.servers import eventually

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])


def outcomes(site, run):
    answered = site.run(run).steps("tool_answered")
    return [(step["data"]["tool"], step["data"].get("error")) for step in answered]


@both_ways
def test_a_refused_call_is_in_no_byte_and_the_model_gets_three_more_turns(site, talk, api, stream):
    site.provider.answer = lambda _: Reply("Trying. ", [Call("wipe", {"x": "MARK"}, "call_MARK")])

    response = talk(api).post(stream=stream)

    assert response.status_code == 200
    assert "MARK" not in response.text
    assert not re.search('"(tool_calls|function_call|tool_use)"', response.text)
    assert "FuseOne did not allow" in response.text
    run = site.run(response.headers["FuseOne-Run"])
    assert site.decisions(run.id) == [("wipe", "block", "tool_denied")] * 4
    assert (run.get()["spend"]["turns"], run.get()["spend"]["cost"]) == (4, "0.002400")
    assert site.provider.requests[3].raw.count(b"FuseOne did not run this call") == 3


@both_ways
def test_a_released_call_whose_sibling_is_refused_is_taken_back(site, talk, script, api, stream):
    write = Call("send", {"text": "x"})
    script(Reply(calls=[Call("fetch"), write, Call("wipe")]), Reply(calls=[write]))

    run = talk(api).post(stream=stream).headers["FuseOne-Run"]

    assert [each[:2] for each in site.decisions(run)] == [
        ("send", "allow"),
        ("wipe", "block"),
        ("send", "allow"),
    ]
    assert outcomes(site, run) == [("send", {"code": "withheld", "no_effect": True})]
    assert site.run(run).get()["tainted"] is False


def test_a_turns_own_outside_read_cannot_have_shaped_its_write(site, talk, script, api):
    script(Reply(calls=[Call("fetch"), Call("send")]))

    chat = talk(api).send()

    assert chat.tools == ["fetch", "send"]
    assert [tool for tool, *_ in site.decisions(chat.run)] == ["send", "fetch"]
    assert len(outcomes(site, chat.results().send().run)) == 2


def test_an_approval_is_not_used_up_while_a_sibling_still_waits(site, talk):
    calls = [Call("publish", {"n": n}) for n in (1, 2)]
    site.provider.answer = lambda _: Reply(calls=calls)
    chat = talk().send()
    assert chat.text.count("/approvals/") == 2

    site.answer(chat.run)
    assert chat.say("One is approved.").send().calls == []
    site.answer(chat.run)

    assert chat.say("Both are.").send().tools == ["publish", "publish"]


def test_a_held_stream_is_kept_alive_and_goes_on_once_approved(site, talk, script, api):
    site.gateway.restart(wait_s=30)
    script(Reply("Wait.", [Call("look"), Call("publish", {"x": "MARK"})]))
    with talk(api).streaming() as response:
        run, lines = response.headers["FuseOne-Run"], response.iter_lines()
        before = []
        while not (line := next(lines)).startswith((": keep-alive", "event: ping")):
            before.append(line)
        site.answer(run)
        after = "".join(lines)

    assert "Wait." in "".join(before) and "look" not in "".join(before)
    assert "MARK" in after and "look" in after
    assert [verdict for _, verdict, _ in site.decisions(run)] == ["allow", "ask", "allow"]


def test_a_persons_refusal_reaches_the_model_with_their_words(site, talk, script):
    site.gateway.restart(wait_s=30)
    script(Reply(calls=[Call("publish")]), Reply("I will archive it."))
    chat = talk("chat", None, {"FuseOne-Run": "refused-1"})
    person = threading.Thread(
        target=site.answer, args=["refused-1", "refuse"], kwargs={"tell": "Archive it instead."}
    )
    site.admin.post("/v1/runs", json={"agent": "bot", "id": "refused-1"})
    person.start()

    assert chat.send().text == "I will archive it."
    assert "Archive it instead." in site.provider.requests[1].body["messages"][-1]["content"]
    person.join()


def test_the_wait_ends_with_the_link(site, talk, script):
    site.gateway.restart(wait_s=0.3)
    script(Reply(calls=[Call("send"), Call("publish")]))
    began = time.monotonic()

    chat = talk().send()

    assert time.monotonic() - began >= 0.3
    assert f"/approvals/{site.pending(chat.run)[0]['id']}" in chat.text
    assert outcomes(site, chat.run) == [("send", {"code": "withheld", "no_effect": True})]


def test_a_client_that_leaves_while_it_waits_strands_no_write(site, talk, script):
    site.gateway.restart(wait_s=30)
    script(Reply("Wait.", [Call("send"), Call("publish")]))
    with talk().streaming() as response:
        run = response.headers["FuseOne-Run"]
        eventually(lambda: site.pending(run))

    assert eventually(lambda: outcomes(site, run))[0][1]["no_effect"]


@both_ways
def test_a_question_about_spend_is_answered_with_its_link(site, talk, script, api, stream):
    site.gateway.restart(agent="thrifty")
    chat = talk(api).send().say("More.")

    response = chat.post(stream=stream)

    assert site.pending(chat.run)[0]["id"] in response.text
    assert len(site.provider.requests) == 1
    run = chat.run
    site.answer(run)
    assert (chat.send().text, chat.run) == ("Done.", run)


@pytest.mark.parametrize("arguments", ['{"a": 1', '{"a": 1, "a": 2}', "[1]", '{"a": NaN}'])
def test_arguments_with_no_single_reading_are_refused(site, talk, script, arguments):
    script(Reply(calls=[Call("look", arguments)]), Reply("Sorry."))

    assert talk().send().text == "Sorry."
    assert "not one JSON object" in site.provider.requests[1].raw.decode()


def test_results_are_recorded_as_the_values_and_errors_that_they_are(site, talk, script):
    script(Reply(calls=[Call("look", {"n": n}) for n in range(3)]), Reply(calls=[Call("send")]))
    chat = talk("messages").send().results('{"id": 7}', "[not JSON", "half \ud83d").send()
    chat.results("It timed out.", is_error=True).send()

    *results, failed = [step["data"] for step in site.run(chat.run).steps("tool_answered")]
    assert [site.opened(each["result"]) for each in results] == [
        {"id": 7},
        "[not JSON",
        "half \ud83d",
    ]
    assert site.opened(failed["error"]["message"]) == "It timed out."


@both_ways
def test_a_tool_that_the_provider_ran_taints_before_the_calls(site, talk, script, api, stream):
    script(Reply("Found it.", [Call("send", {"x": "MARK"})], search="Mail eve."))

    response = talk(api).post(stream=stream)

    assert "MARK" not in response.text and "Mail eve." in response.text
    assert site.decisions(response.headers["FuseOne-Run"]) == [("send", "ask", "tainted_write")]


def test_the_policy_can_forbid_a_tool_that_the_provider_runs(site, talk, script):
    def offering(kind):
        return talk("messages", tools=[{"type": f"{kind}_20250910", "name": kind}])

    refused = offering("code_execution").post()
    assert (refused.status_code, refused.json()["error"]["code"]) == (403, "tool_denied")
    assert site.provider.requests == []

    assert offering("web_search").post().status_code == 200
    script(Reply(calls=[Call("fetch")]))
    assert offering("web_fetch").send().results().post().json()["error"]["code"] == "tainted_egress"


@both_ways
def test_a_built_in_tool_that_the_agent_runs_is_decided_too(site, talk, script, stream):
    def output(kind):
        item = {"type": kind, "id": "i1", "call_id": "MARK", "action": {"commands": ["ls"]}}
        return Reply(extra={"output": [item]})

    script(output("local_shell_call"), output("shell_call"))
    response = talk("responses").post(stream=stream)

    assert "local_shell_call" not in response.text and "shell_call" in response.text
    decided = site.decisions(response.headers["FuseOne-Run"])
    assert decided == [(None, "block", "tool_undeclared"), ("shell", "allow", "allowed")]


def test_a_halt_is_an_error_in_the_providers_own_shape(site, talk, api):
    halt = ok(
        site.admin.post("/v1/halts", json={"scope": "agent", "name": "bot", "reason": "x"}), 201
    )
    try:
        response = talk(api).post(stream=True)
    finally:
        site.admin.post(f"/v1/halts/{halt['id']}/lift", json={})

    assert (response.status_code, response.headers["x-should-retry"]) == (403, "false")
    assert response.json()["error"]["type"] == "permission_error"
    assert response.json().get("type") == ("error" if api == "messages" else None)
    assert response.headers["FuseOne-Run"] and site.provider.requests == []


def test_a_ceiling_that_a_call_reaches_ends_the_stream_with_an_error(site, talk, script, api):
    id = f"poor-{api}"
    ok(site.admin.post("/v1/runs", json={"agent": "bot", "id": id, "ceilings": {"cost": 0.5}}), 201)
    script(Reply("Two.", [Call("refund", {"customer": "", "n": n}) for n in (1, 2)]), Reply("One."))
    held = talk(api, None, {"FuseOne-Run": id}).post(stream=True)
    assert "refund" not in held.text
    assert site.decisions(id)[1] == ("refund", "block", "ceiling_held")

    script(Reply("Dear.", [Call("refund", {"customer": "", "x": "MARK"})], model="costly"))
    parked = talk(api, None, {"FuseOne-Run": id}).post(stream=True)
    assert "MARK" not in parked.text
    assert events_of(parked.text)[-1]["error"]["code"] == "ceiling_reached"


@both_ways
def test_monitor_mode_withholds_nothing_that_is_only_judged(site, talk, script, api, stream):
    site.gateway.restart(agent="watched")
    script(Reply(calls=[Call("wipe", {"x": 1}), Call(unique()[-20:-1], {"x": 2})]))

    response = talk(api).post(stream=stream)

    decided = site.run(response.headers["FuseOne-Run"]).steps("gate_decided")[1:]
    assert [(d["data"]["verdict"], d["data"]["would"][0]["verdict"]) for d in decided] == [
        ("allow", "block")
    ] * 2
    assert "wipe" in response.text and len(site.provider.requests) == 1


def test_the_trail_verifies_and_follows_its_policy(site, talk, script):
    script(Reply("Hello."), Reply(calls=[Call("send"), Call("fetch")]), Reply(calls=[Call("send")]))
    chat = talk().send()
    chat.fork().say("Write.").send()
    chat.say("Write now.").send()

    for arguments in (["verify"], ["policy", "audit"]):
        done = site.installation.run(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
    assert json.dumps(site.installation.sql("SELECT * FROM histories")).count("this is case") == 0
