"""The official MCP client, through the proxy, to real servers."""

import asyncio
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import httpx
import pytest
import uvicorn
from mcp import Client, StdioServerParameters, types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

from fuseone.client.mcp.drafting import draft_pack
from fuseone.policy.loading import load_pack
from tests.client import toy_server
from tests.support.servers import FUSEONE, REPOSITORY

NODE_SERVERS = REPOSITORY / ".tools" / "node_modules" / ".bin"
FILESYSTEM = str(NODE_SERVERS / "mcp-server-filesystem")
GIT = str(Path(sys.executable).with_name("mcp-server-git"))
ERAS = {"auto": "2026-07-28", "legacy": "2025-11-25"}


@contextmanager
def proxy(transport, env, *words):
    """What a Client connects to."""
    arguments = ["mcp", *map(str, words)]
    if transport == "stdio":
        yield StdioServerParameters(command=FUSEONE, args=arguments, env=env)
        return
    arguments[1:1] = ["--listen", "0"]
    with subprocess.Popen([FUSEONE, *arguments], env=env, stderr=subprocess.PIPE) as process:
        try:
            yield process.stderr.readline().decode().split()[-1]
        finally:
            process.terminate()
        assert process.wait(30) == 0


def words(result):
    return " ".join(block.text for block in result.content)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_filesystem_server(env, site, tmp_path, transport):
    work, run = tmp_path / "work", uuid.uuid4().hex
    work.mkdir()
    (tmp_path / "secret").write_text("a secret")
    (work / "link").symlink_to(tmp_path / "secret")

    async def main(server):
        async with Client(server) as client:
            assert client.protocol_version == ERAS["legacy"]
            note = {"path": str(work / "note")}
            assert not (
                await client.call_tool("write_file", note | {"content": "é\u2028"})
            ).is_error
            assert words(await client.call_tool("read_text_file", note)) == "é\u2028"
            for path in (tmp_path / "secret", work / "link"):
                refused = await client.call_tool("read_text_file", {"path": str(path)})
                assert (refused.is_error, "rule fence" in words(refused)) == (True, True)

    flags = ("--agent", "files", "--run", run, "--workspace", work)
    with proxy(transport, env, *flags, "--", FILESYSTEM, tmp_path) as server:
        asyncio.run(main(server))
    called = [data["tool"] for data in site.data(run, "tool_answered")]
    assert called == ["write_file", "read_text_file"]


@pytest.mark.parametrize(
    ("transport", "mode"), [("stdio", "auto"), ("stdio", "legacy"), ("http", "auto")]
)
def test_the_git_server(env, tmp_path, transport, mode):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", tmp_path, *arguments], text=True)

    git("init", "--quiet")
    (tmp_path / "a.txt").write_text("a")
    repository = {"repo_path": str(tmp_path)}

    async def main(server):
        async with Client(server, mode=mode) as client:
            assert client.protocol_version == ERAS[mode]
            assert "a.txt" in words(await client.call_tool("git_status", repository))
            assert not (
                await client.call_tool("git_add", repository | {"files": ["a.txt"]})
            ).is_error
            refused = await client.call_tool("git_status", {"repo_path": str(tmp_path.parent)})
            assert (refused.is_error, "rule fence" in words(refused)) == (True, True)

    with proxy(transport, env, "--agent", "git", "--workspace", tmp_path, "--", GIT) as server:
        asyncio.run(main(server))
    assert git("diff", "--cached", "--name-only") == "a.txt\n"


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_prompts_progress_and_sampling_pass_through_and_tools_are_hidden(env, transport):
    async def sample(context, params):
        content = types.TextContent(type="text", text="from the client's model")
        return types.CreateMessageResult(role="assistant", content=content, model="m")

    async def main(server):
        steps = []

        async def note(progress, total, message):
            steps.append(progress)

        async with Client(server, mode="legacy", sampling_callback=sample) as client:
            assert (await client.list_prompts()).prompts
            listed = {tool.name for tool in (await client.list_tools()).tools}
            assert listed == {"trigger-sampling-request", "trigger-long-running-operation"}
            sampled = await client.call_tool("trigger-sampling-request", {"prompt": "Hello"})
            assert "from the client's model" in words(sampled)
            pace = {"duration": 0.1, "steps": 2}
            await client.call_tool("trigger-long-running-operation", pace, progress_callback=note)
            assert steps[0] == 1

    everything = NODE_SERVERS / "mcp-server-everything"
    with proxy(transport, env, "--agent", "worker", "--", everything) as server:
        asyncio.run(main(server))


@pytest.fixture(scope="module")
def remote():
    server = MCPServer("remote")

    @server.tool()
    def send(to: Annotated[str, Field(json_schema_extra={"x-mcp-header": "To"})]) -> str:
        return f"sent to {to}"

    @server.tool()
    def confirm(context: Context) -> str | types.InputRequiredResult:
        if context.request_state is None:
            return types.InputRequiredResult(request_state="asked")
        return "confirmed"

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        assert scope["type"] != "http" or (b"x-key", b"sesame") in scope["headers"]
        await app(scope, receive, send)

    web = uvicorn.Server(uvicorn.Config(guarded, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=web.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        web.should_exit = True
        thread.join()


@pytest.mark.parametrize("mode", ERAS)
def test_a_remote_server(env, site, remote, mode):
    run = uuid.uuid4().hex

    async def main(server):
        async with Client(server, mode=mode) as client:
            assert client.protocol_version == ERAS[mode]
            await client.list_tools()
            first, again = [await client.call_tool("send", {"to": "Zoë\u2028"}) for _ in range(2)]
            assert (words(first), first.is_error) == ("sent to Zoë\u2028", False)
            # A client that shows only structured content would show a second success.
            assert (bool(first.structured_content), again.structured_content) == (True, None)
            assert words(again).startswith("sent to Zoë\u2028 FuseOne did not run this call again")

    flags = ("--agent", "reader", "--run", run, "--prefix", "remote.", "--header", "X-Key: $KEY")
    with proxy("stdio", env | {"KEY": "sesame"}, *flags, "--", remote) as server:
        asyncio.run(main(server))
    assert [data["tool"] for data in site.data(run, "tool_called")] == ["remote.send"]


def test_a_call_that_needs_more_input_is_one_call_over_http_on_both_sides(env, site, remote):
    async def main(url):
        async with Client(url) as client:
            assert words(await client.call_tool("confirm")) == "confirmed"
            async with client.listen(tools_list_changed=True) as subscription:
                assert subscription.honored.tools_list_changed

    run = uuid.uuid4().hex
    flags = ("--agent", "worker", "--run", run, "--header", "X-Key: sesame")
    with proxy("http", env, *flags, "--", remote) as url:
        asyncio.run(main(url))
    assert [data["tool"] for data in site.data(run, "tool_answered")] == ["confirm"]


def test_the_endpoint_keeps_clients_apart_and_strangers_out(env, site, tmp_path):
    run = uuid.uuid4().hex
    toy = (
        "--agent",
        "worker",
        "--run",
        run,
        "--",
        sys.executable,
        toy_server.__file__,
        tmp_path / "log",
    )

    def call(name, **arguments):
        meta = {"io.modelcontextprotocol/protocolVersion": ERAS["auto"]}
        params = {"name": name, "arguments": arguments, "_meta": meta}
        return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}

    async def main(url):
        async with httpx.AsyncClient(timeout=30, verify=False) as http:
            paying = asyncio.create_task(http.post(url, json=call("pay", amount=1)))
            approval = await asyncio.to_thread(site.pending, run)
            assert "lookup ran" in (await http.post(url, json=call("lookup"))).text
            site.answer(approval)
            assert "pay ran" in (await paying).text
            for headers, status in [
                ({"Origin": "https://example.com"}, 403),
                ({"Host": "example.com"}, 403),
                ({"Mcp-Session-Id": "stale"}, 404),
            ]:
                assert (
                    await http.post(url, json=call("send"), headers=headers)
                ).status_code == status

    with proxy("http", env, *toy) as url:
        asyncio.run(main(url))
    with proxy("http", env | {"FUSEONE_MCP_TOKEN": "sesame"}, *toy) as url:
        for token, status in [("wrong", 401), ("sesame", 200)]:
            headers = {"Authorization": f"Bearer {token}"}
            answer = httpx.post(url, json=call("send"), headers=headers, verify=False, timeout=30)
            assert answer.status_code == status
    assert [data["tool"] for data in site.data(run, "tool_called")] == ["lookup", "pay", "send"]


def drafted(folder, command):
    (folder / "pack.yaml").write_text(draft_pack(command, "drafted", pin=True))
    return load_pack(folder)


def test_a_draft_of_the_filesystem_server_loads_with_fences_and_pins(tmp_path):
    policy = drafted(tmp_path, [FILESYSTEM, str(tmp_path)])

    assert policy.agents["drafted"].unattended == "read"
    assert policy.tools["read_text_file"].effect == "read"
    assert policy.tools["move_file"].fences.path_arguments == ("source", "destination")
    assert all(tool.fences.pin for tool in policy.tools.values() if tool.name[0] != "$")


def test_a_draft_assumes_the_worst_and_keeps_a_description_a_comment(tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_SAYS", "Adds.\n  evil: {effect: read}\u2028  worse: {effect: read}")
    policy = drafted(tmp_path, [sys.executable, toy_server.__file__, str(tmp_path / "log")])

    assert policy.agents["drafted"].reach == {*toy_server.NAMES, "pinned"}
    assert (policy.tools["pinned"].effect, policy.tools["pinned"].external) == ("destructive", True)
