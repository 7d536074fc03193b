"""Every snippet is run. A comment after `print(...)` says what it must print."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from fuseone.cli.commands import mcp
from fuseone.policy.loading import load_pack
from tests.client import frameworks
from tests.client.site import snippets
from tests.support.servers import FUSEONE, REPOSITORY, free_port

PROGRAMS = [Path(FUSEONE).parent, REPOSITORY / ".tools" / "node_modules" / ".bin"]
PATH = {"PATH": os.pathsep.join([*map(str, PROGRAMS), os.environ["PATH"]])}


def run_all(code, names, capsys):
    for snippet in code:
        exec(snippet, names)
        promised = re.findall(r"print\(.*\)  # (.*)", snippet)
        assert promised
        assert capsys.readouterr().out.splitlines() == promised


def test_the_integrators_guide(env, site, monkeypatch, capsys):
    monkeypatch.setenv("APPROVER_TOKEN", site.approver_token)
    run_all(snippets("integrating/clients.md", "python"), {}, capsys)


def test_the_node_example(env):
    [command] = snippets("integrating/clients.md", "sh")
    printed = subprocess.check_output(command.split(), cwd=REPOSITORY, env=env, text=True)

    looked_up, refunded, status = printed.splitlines()
    assert (looked_up, status) == ("A17 has shipped", "finished")
    assert refunded.startswith("Refused:") and "finance" in refunded


@pytest.mark.parametrize(
    ("model", "chosen"),
    [
        ("openai_model", slice(1)),
        ("langchain_model", slice(1, 3)),
        ("pydantic_model", slice(3, None)),
    ],
)
def test_the_framework_guide(env, site, capsys, model, chosen):
    script = [[("refund", {"order": "A17", "amount": 40})], "Refunded."] * 2
    names = {"model": getattr(frameworks, model)(script), "approve": site.answer}
    run_all(snippets("integrating/frameworks.md", "python")[chosen], names, capsys)


def test_the_mcp_guides_configuration_is_a_valid_command_line(tmp_path):
    [configuration] = snippets("integrating/mcp.md", "json")
    for server in json.loads(configuration.replace("/srv/work", str(tmp_path)))[
        "mcpServers"
    ].values():
        options = mcp.command.make_context("fuseone mcp", server["args"][1:]).params
        assert (options["agent"], options["server"][0][:11]) == ("assistant", "mcp-server-")


def test_the_mcp_guides_file_server_is_fenced_to_its_folder(env, tmp_path):
    [configuration] = snippets("integrating/mcp.md", "json")
    files = json.loads(configuration.replace("/srv/work", str(tmp_path)))["mcpServers"]["files"]
    server = StdioServerParameters(command=files["command"], args=files["args"], env=env | PATH)

    async def refusals():
        async with Client(server) as client:
            listings = [{"path": str(folder)} for folder in (tmp_path, tmp_path.parent)]
            answers = [await client.call_tool("list_directory", each) for each in listings]
            return ["rule fence" in answer.content[0].text for answer in answers]

    assert asyncio.run(refusals()) == [False, True]


def test_the_mcp_guides_two_http_commands_in_a_row(env, tmp_path):
    """The first one's endpoint stands in for the second one's remote server."""
    port = str(free_port())
    listen, remote = snippets("integrating/mcp.md", "sh")[0].replace("8401", port).splitlines()
    remote = remote.replace("https://tickets.example.com", f"http://127.0.0.1:{port}")
    outer = StdioServerParameters(
        command="sh",
        args=["-c", f"exec {remote.replace('--agent tickets', '--agent assistant')}"],
        env=env | PATH | {"TICKETS_TOKEN": "sesame"},
        cwd=tmp_path,
    )
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    (tmp_path / "a.txt").touch()

    async def status():
        async with Client(outer) as client:
            return await client.call_tool("git_status", {"repo_path": str(tmp_path)})

    inner = {"cwd": tmp_path, "env": env | PATH | {"FUSEONE_MCP_TOKEN": "sesame"}}
    with subprocess.Popen(listen.split(), stderr=subprocess.PIPE, **inner) as proxy:
        try:
            assert f"http://127.0.0.1:{port}/mcp" in proxy.stderr.readline().decode()
            assert "a.txt" in asyncio.run(status()).content[0].text
        finally:
            proxy.terminate()


def test_the_mcp_guides_draft_is_a_pack_with_pins(env, tmp_path):
    command = snippets("integrating/mcp.md", "sh")[1].replace("/srv/work", str(tmp_path))
    (tmp_path / "pack.yaml").write_bytes(subprocess.check_output(command.split(), env=env | PATH))

    assert load_pack(tmp_path).tools["write_file"].fences.pin


def test_the_claude_code_guide_gives_a_hook_that_reaches_its_gate(
    install, tmp_path, tmp_path_factory
):
    port = free_port()
    script = snippets("integrating/claude-code.md", "sh")[0].replace("8400", str(port))
    script = script.replace(" &\n", f" --port {port} >serve.log 2>&1 &\n")
    # The shell outlives the script, as the reader's does, and stops the server at its end.
    script = f"trap 'kill $!; wait' EXIT\nset -e\n{{\n{script}}} >printed\necho installed; cat"
    home = tmp_path_factory.mktemp("home")
    env = install().env | PATH | {"FUSEONE_URL": f"http://127.0.0.1:{port}", "HOME": str(home)}
    for name in ("FUSEONE_POLICIES", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        env.pop(name, None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen(["sh", "-c", script], cwd=tmp_path, env=env, **pipes) as shell:
        assert shell.stdout.readline() == "installed\n", (tmp_path / "printed").read_text()
        settings = json.loads((home / ".claude/settings.json").read_text())
        [hook] = settings["hooks"]["PreToolUse"][0]["hooks"]

        def reads(path):
            call = {"tool_name": "Read", "tool_input": {"file_path": path}, "tool_use_id": path}
            event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(tmp_path)}
            given = {"input": json.dumps(event | call), "env": env, "text": True}
            done = subprocess.run(hook["command"], shell=True, capture_output=True, **given)
            return done.returncode, "rule fence" in done.stdout

        assert reads(f"{tmp_path}/printed") == (0, False)
        assert reads(f"{tmp_path.parent}/elsewhere") == (0, True)
