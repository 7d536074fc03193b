"""The proxy keeps its promises in front of servers that are untidy, or that turn it away."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from fuseone.client.mcp.drafting import draft_pack
from fuseone.policy.loading import load_pack
from tests.client import toy_server
from tests.client.proxying import Proxy
from tests.support.servers import FUSEONE, eventually

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}}


def answer(text="fine", more=""):
    content = f'{{"content":[{{"type":"text","text":"{text}"}}]{more}}}'
    return f'{{"jsonrpc":"2.0","id":ID,"result":{content}}}'


def failure(code, id="ID"):
    return f'{{"jsonrpc":"2.0","id":{id},"error":{{"code":{code},"message":"No."}}}}\n'


@pytest.fixture(scope="module")
def proxy(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    env = {"FUSEONE_URL": site.url, "FUSEONE_TOKEN": site.token, "XDG_STATE_HOME": str(folder)}
    proxy = Proxy(env, folder / "log", "prompted", ["--alone"])
    yield proxy
    proxy.process.terminate()
    proxy.process.wait(30)


PRETTY = json.dumps(json.loads(answer().replace("ID", "0")), indent=2).replace(" 0,", " ID,")
READABLE = {
    "a byte that is not UTF-8": (answer("caf\xe9") + "\n", "caf\ufffd"),
    "half a surrogate pair": (answer("a\\ud83d") + "\n", "a?"),
    "a raw tab": (answer("a\tb") + "\n", "a\tb"),
    "a raw line break": (answer("a\nb") + "\n", "a\nb"),
    "a byte-order mark and CRLF": ("\xef\xbb\xbf" + answer() + "\r\n", "fine"),
    "no line break after it": (answer(), "fine"),
    "a banner on the same line": ("\x1b[32mready\x1b[0m" + answer() + "\n", "fine"),
    "a log line with a brace": ('opening {"a\n' + answer() + "\n", "fine"),
    "a log line in JSON": ('{"level":"info","id":ID}\n' + answer() + "\n", "fine"),
    "its own request logged": ('got {"id":ID,"method":"tools/call"}\n' + answer(), "fine"),
    "pretty printing": (PRETTY + "\n", "fine"),
    "a length header": ("Content-Length: 70\r\n\r\n" + answer(), "fine"),
    "a batch": (f"[{answer()}]\n", "fine"),
    "two on a line": ('{"jsonrpc":"2.0","id":"old","result":{}}' + answer() + "\n", "fine"),
    "an id as a decimal": (answer().replace("ID", "ID.0") + "\n", "fine"),
    "nulls for what is absent": (answer()[:-1] + ',"error":null,"method":null}\n', "fine"),
    "NaN": (answer(more=',"_meta":{"load":NaN}') + "\n", "fine"),
}
UNREADABLE = {
    "cut short": answer()[:-12] + "\n",
    "a bad escape": answer("C:\\Users") + "\n",
    "too deep": answer(more=',"deep":' + "[" * 200_000 + "]" * 200_000) + "\n",
    "neither result nor error": '{"jsonrpc":"2.0","id":ID}\n',
    "an error as text": '{"jsonrpc":"2.0","id":ID,"error":"No."}\n',
    "an error with no id": failure(-32700, "null"),
}


@pytest.mark.parametrize("case", READABLE)
def test_an_untidy_answer_gives_its_result(proxy, case):
    output, text = READABLE[case]
    result = proxy.ask("tools/call", name="untidy", arguments={"output": output})

    assert result["content"][0]["text"] == text
    json.dumps(result, allow_nan=False)


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_answer_gives_an_error_and_the_next_call_works(proxy, case):
    error = proxy.ask("tools/call", name="untidy", arguments={"output": UNREADABLE[case]})

    assert (type(error["code"]), type(error["message"])) == (int, str)
    assert proxy.call("untidy", {"after": case}) == "untidy ran"


def test_a_server_that_leaves_a_child_on_its_output_is_gone_and_the_child_is_ended(start):
    proxy = start("--alone", agent="prompted")
    proxy.send("tools/call", name="untidy", arguments={"output": "", "leave_a_child": True})

    child = proxy.read()["params"]["pid"]
    assert "gone" in proxy.read()["error"]["message"]
    assert proxy.process.wait(30) == 1
    state = ["ps", "-o", "stat=", "-p", str(child)]
    eventually(lambda: subprocess.run(state, capture_output=True).stdout.strip()[:1] in b"Z")


@pytest.mark.parametrize("code", [-32601, -32020, -32021, -32022, -32042])
def test_a_write_that_fails_with_a_protocol_error_from_inside_is_not_repeated(proxy, code):
    arguments = {"output": failure(code)}
    assert proxy.ask("tools/call", name="send", arguments=arguments)["code"] == code

    assert "may have happened" in proxy.call("send", arguments)
    assert [each["arguments"] for each in proxy.received()].count(arguments) == 1


@pytest.mark.parametrize(
    ("agent", "prompt", "taints"),
    [
        ("worker", "embedding", True),
        ("worker", "plain", True),
        ("prompted", "embedding", True),
        ("prompted", "plain", False),
    ],
)
def test_a_prompt_taints_unless_the_policy_trusts_it_and_it_embeds_nothing(
    start, agent, prompt, taints
):
    proxy = start("--alone", "--wait", "0", agent=agent)
    assert proxy.ask("prompts/get", name=prompt)["messages"]

    assert ("/approvals/" in proxy.call("send")) == taints


def test_the_result_of_a_task_that_was_started_elsewhere_taints(start):
    proxy = start("--alone", "--wait", "0")
    assert proxy.ask("tasks/result", taskId="theirs") == toy_server.text("task ran")

    assert "/approvals/" in proxy.call("send")


@pytest.mark.parametrize(("required", "runs"), [("cab", True), ("bca", True), ("ca", False)])
def test_a_pin_of_the_first_release_holds_in_any_order_of_required(start, required, runs):
    tools = json.dumps([toy_server.ordered(required)])
    proxy = start("--alone", agent="prompted", TOY_TOOLS=tools)

    assert (proxy.call("ordered") == "ordered ran") == runs
    assert bool(proxy.ask("tools/list")["tools"]) == runs


def drafted(tool, folder, monkeypatch):
    monkeypatch.setenv("TOY_TOOLS", json.dumps([tool]))
    text = draft_pack([sys.executable, toy_server.__file__, str(folder / "log")], "bot", pin=True)
    (folder / "pack.yaml").write_text(text)
    return text, load_pack(folder).tools[tool["name"]].fences


def test_a_new_pin_ignores_the_order_of_sets_but_not_of_data(tmp_path, monkeypatch):
    def pin(required, default):
        tool = toy_server.ordered(required)
        tool["inputSchema"]["properties"]["a"]["default"] = {"required": default}
        return drafted(tool, tmp_path, monkeypatch)[1].pin

    assert pin("abc", [1, 2]) == pin("cba", [1, 2]) != pin("abc", [2, 1])


@pytest.mark.parametrize(
    ("names", "description", "fenced"),
    [
        (["owner", "repo", "path"], "Get a file.", ()),
        (["project_id", "file_path"], "Get a file.", ()),
        (["path"], "Get a file from a GitHub repository.", ()),
        (["repo_path"], "Shows the working tree status", ("repo_path",)),
    ],
)
def test_a_draft_fences_only_paths_that_seem_local_and_flags_its_guess(
    tmp_path, monkeypatch, names, description, fenced
):
    schema = {"properties": {name: {"type": "string"} for name in names}}
    tool = {"name": "get", "description": description, "inputSchema": schema}
    text, fences = drafted(tool, tmp_path, monkeypatch)

    assert fences.path_arguments == fenced
    assert ("# a guess" if fenced else "# Not fenced") in text


class Remote(BaseHTTPRequestHandler):
    """Keeps sessions, and gives the statuses in `refusals` to the next calls."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server, reply = self.server, {"jsonrpc": "2.0", "id": message.get("id")}
        if message["method"] == "initialize":
            server.session += 1
            self.answer(200, reply | {"result": HELLO})
        elif self.headers["Mcp-Session-Id"] != str(server.session):
            self.answer(404, reply | {"id": None, "error": {"code": -32001, "message": "Who?"}})
        elif message["method"] != "tools/call":
            self.answer(200, reply | {"result": {}})
        elif server.refusals:
            status, code = server.refusals.pop(0)
            self.answer(status, code and reply | {"error": {"code": code, "message": "No."}})
        else:
            server.ran.append(message["params"]["arguments"])
            self.answer(200, reply | {"result": toy_server.text("sent")})

    def answer(self, status, body):
        content = json.dumps(body or {"error": "denied"}).encode()
        self.send_response(status)
        self.send_header("Mcp-Session-Id", str(self.server.session))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def remote(start):
    with ThreadingHTTPServer(("127.0.0.1", 0), Remote) as server:
        server.session, server.refusals, server.ran = 0, [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.proxy = start("--alone", server=[f"http://127.0.0.1:{server.server_port}/mcp"])
        server.proxy.ask("initialize", **HELLO)
        server.proxy.write({"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield server
        server.shutdown()


def test_a_write_that_a_remote_server_turned_away_runs_once_when_tried_again(remote):
    for n, refusal in enumerate([(401, None), (403, None), (429, None), (429, -32000), None]):
        remote.refusals = [refusal] if refusal else []
        remote.session += not refusal  # the server forgets the session
        assert "code" in remote.proxy.ask("tools/call", name="send", arguments={"n": n})

        assert remote.proxy.call("send", {"n": n}) == "sent"
        assert "did not run this call again" in remote.proxy.call("send", {"n": n})
    assert remote.ran == [{"n": n} for n in range(5)]

    remote.session += 1
    assert remote.proxy.ask("ping") == {}


def test_a_write_that_may_have_reached_a_remote_tool_is_not_repeated(remote):
    for n, refusal in enumerate([(500, None), (503, None), (404, -32601), (400, -32021)]):
        remote.refusals = [refusal]
        assert "code" in remote.proxy.ask("tools/call", name="send", arguments={"n": n})

        assert "may have happened" in remote.proxy.call("send", {"n": n})


def test_each_session_can_have_a_run_of_its_own(env, site, run, tmp_path):
    flags = ["--agent", "worker", "--wait", "0", "--listen", "0", "--run-per-session"]
    command = [FUSEONE, "mcp", *flags, "--", sys.executable, toy_server.__file__, tmp_path / "log"]
    stateless = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}

    def post(headers, method="tools/call", **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.post(url, json=message, headers=headers)

    def session(headers=None):
        opened = post(headers, "initialize", **HELLO).headers
        return {"Mcp-Session-Id": opened["Mcp-Session-Id"]}, opened["FuseOne-Run"]

    with (
        subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process,
        httpx.Client(verify=False, timeout=30) as http,
    ):
        try:
            url = process.stderr.readline().split()[-1]
            (reader, readers_run), (writer, writers_run) = session(), session()
            post(reader, name="fetch")
            assert "send ran" in post(writer, name="send").text
            assert "/approvals/" in post(reader, name="send").text
            http.delete(url, headers=writer)
            assert site.run(writers_run).get()["status"] == "finished"
            assert site.run(readers_run).get()["tainted"]

            named = {"FuseOne-Run": run}
            post(named, name="fetch", **stateless)
            assert "/approvals/" in post(session(named)[0], name="send").text
            assert "send ran" in post({}, name="send", **stateless).text
            assert post({"FuseOne-Run": "a b"}, name="send", **stateless).status_code == 400
        finally:
            process.terminate()
