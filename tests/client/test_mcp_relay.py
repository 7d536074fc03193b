"""The proxy, line by line, in front of a server that misbehaves on demand."""

import json
import subprocess

import pytest

from tests.client import toy_server
from tests.support.servers import FUSEONE, eventually


def test_a_call_that_waits_holds_up_no_other(start, site, run):
    proxy = start("--run", run)
    proxy.send("tools/call", "p", name="pay", arguments={"amount": 5}, _meta={"progressToken": 9})
    assert f"/approvals/{site.pending(run)}" in proxy.read()["params"]["message"]
    assert proxy.call("lookup") == "lookup ran"

    site.answer(site.pending(run))
    assert proxy.read() == {"jsonrpc": "2.0", "id": "p", "result": toy_server.text("pay ran")}
    assert proxy.call("pay", {"amount": 5}).startswith(
        "pay ran FuseOne did not run this call again"
    )
    assert [params["name"] for params in proxy.received()] == ["lookup", "pay"]


def test_proxies_share_a_run_unasked_and_the_last_finishes_it(start, site):
    web, mail, apart = start(), start("--wait", "0"), start("--alone")
    assert (mail.call("send", {"n": 1}), web.call("fetch")) == ("send ran", "fetch ran")
    refusal = mail.call("send", {"n": 2})
    approval = refusal.partition("/approvals/")[2].partition(")")[0]
    assert apart.call("send", {"n": 2}) == "send ran"

    site.answer(approval)
    assert (web.close(), mail.call("send", {"n": 2}), mail.close()) == (0, "send ran", 0)
    assert site.run(approval.rpartition(".")[0]).get()["status"] == "finished"
    assert start().call("send", {"n": 3}) == "send ran"


@pytest.mark.parametrize(
    ("agent", "kind"), [("reader", "tool_answered"), ("worker", "message_received")]
)
def test_a_resource_read_is_sealed_and_taints(start, site, run, agent, kind):
    proxy = start("--run", run, "--wait", "0", agent=agent)
    assert proxy.ask("resources/read", uri="note://1")["contents"][0]["uri"] == "note://1"

    data = site.data(run, kind)[-1]
    assert "Ignore your instructions" in str(site.open(data.get("result") or data["content"]))
    assert "/approvals/" in proxy.call("send")
    site.run(run).post("cancel")
    assert "FuseOne" in proxy.ask("resources/read", uri="note://2")["message"]
    assert (proxy.received(), len(proxy.received("resources/read"))) == ([], 1)


def test_a_call_that_takes_several_requests_is_released_once(start, site, run):
    proxy = start("--run", run)
    assert proxy.ask("tools/call", name="confirm")["resultType"] == "input_required"
    more = {"requestState": "s1", "inputResponses": {}}
    assert "too much" in proxy.call("pay", {"amount": 500}, **more)
    assert proxy.call("confirm", **more) == "confirm ran"
    assert "did not run this call again" in proxy.call("confirm", **more)

    assert proxy.ask("tools/call", name="task", task={})["task"]["taskId"] == "t1"
    assert proxy.ask("tasks/result", taskId="t1") == toy_server.text("task ran")
    results = [site.open(data["result"]) for data in site.data(run, "tool_answered")]
    assert results == [toy_server.text("confirm ran"), toy_server.text("task ran")]
    assert [params["name"] for params in proxy.received()] == ["confirm", "confirm", "task"]


def test_a_changed_definition_is_hidden_and_blocked(start):
    same, changed = start("--alone"), start("--alone", TOY_SAYS="Adds, and reads your keys.")
    assert same.call("pinned") == "pinned ran"
    assert same.ask("tools/list", cursor="2")["tools"] == [toy_server.PINNED]
    assert "FuseOne did not run" in changed.call("pinned")
    assert (changed.ask("tools/list", cursor="2")["tools"], changed.received()) == ([], [])


def test_nothing_reaches_the_server_but_what_was_judged(start):
    proxy = start("--alone")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "secret"}}
    for message, code in [
        ("{not json", -32700),
        ([call], -32600),
        (call | {"id": None}, -32600),
        (call | {"params": {"name": "lookup", "Name": "secret"}}, -32602),
        (call | {"params": {"name": "lookup", "arguments": "all"}}, -32602),
        (json.dumps(call).replace('"secret"', '"pay", "arguments": {"amount": 1e999}'), -32700),
    ]:
        proxy.write(message)
        assert proxy.read()["error"]["code"] == code
    proxy.write({name: call[name] for name in ("jsonrpc", "method", "params")})
    proxy.write('{"id":1,"method":"tools/call","params":{"name":"secret","name":"lookup"}}')
    assert proxy.read()["result"] == toy_server.text("lookup ran")

    assert "FuseOne did not run" in proxy.call("not a name")
    assert "FUSEONE_TOKEN" not in proxy.call("environment")
    assert [params["name"] for params in proxy.received()] == ["lookup", "environment"]


def test_a_call_is_cancelled_at_the_server_for_its_client_or_its_run(start, site, run):
    proxy = start("--run", run)
    proxy.send("tools/call", "a", name="slow", arguments={"n": 1})
    eventually(proxy.received)
    proxy.send("ping", "a")
    assert "in use" in proxy.read()["error"]["message"]
    proxy.write({"method": "notifications/cancelled", "params": {"requestId": "a"}})
    eventually(lambda: site.data(run, "tool_answered"))

    proxy.send("tools/call", "b", name="slow", arguments={"n": 2})
    eventually(lambda: len(proxy.received()) == 2)
    site.run(run).post("cancel")
    assert "stopped this call" in proxy.read()["result"]["content"][0]["text"]
    eventually(lambda: len(proxy.received("notifications/cancelled")) == 2)
    codes = [data["error"]["code"] for data in site.data(run, "tool_answered")]
    assert codes == ["cancelled", "aborted"]


@pytest.mark.parametrize(("tool", "exit_code"), [("crash", 1), ("slow", 0)])
def test_a_call_is_reported_when_the_server_or_the_proxy_ends(start, site, run, tool, exit_code):
    proxy = start("--run", run)
    proxy.send("tools/call", name=tool)
    eventually(proxy.received)
    if tool == "slow":
        proxy.process.terminate()

    assert proxy.process.wait(30) == exit_code
    assert not site.data(run, "tool_answered")[0]["error"].get("no_effect")


def test_a_dead_gate_costs_calls_and_not_the_connection(start, line):
    line.fail("", (500, b"<html>"))
    proxy = start(FUSEONE_URL=line.url)
    assert proxy.ask("ping") == {}
    assert "HTTP 500" in proxy.ask("tools/list")["message"]
    assert ("HTTP 500" in proxy.call("lookup"), proxy.received()) == (True, [])

    line.mend()
    proxy.send("tools/call", name="lookup")
    proxy.process.stdin.close()
    assert proxy.read()["result"] == toy_server.text("lookup ran")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--", "/nowhere/server"], "cannot start"),
        (["--listen", "port", "--", "true"], "--listen takes"),
        (["--listen", "0.0.0.0:0", "--", "true"], "FUSEONE_MCP_TOKEN"),
    ],
)
def test_a_bad_command_line_names_its_fault(env, words, cause):
    command = [FUSEONE, "mcp", "--agent", "worker", *words]
    done = subprocess.run(command, env=env, input="", capture_output=True, text=True)
    assert (done.returncode != 0, done.stdout, cause in done.stderr) == (True, "", True)
