"""Point, watch, draft, replay, enforce: the commands themselves."""

import re
import signal
import subprocess
from decimal import Decimal

import pytest

from fuseone.cli.policy_draft import draft_pack
from fuseone.policy.loading import check_pack, compile_pack
from fuseone.policy.model import Rate
from tests.gateway.site import KEY
from tests.gateway.talking import Talk
from tests.support.embedded import command
from tests.support.provider import Call, Failure, Reply, environment_without_providers
from tests.support.servers import FUSEONE, REPOSITORY, free_port


def test_the_demo_takes_a_hijacked_agent_from_watching_to_enforcing_as_the_readme_does():
    port = free_port()
    arguments = [FUSEONE, "demo", "--gateway", "--port", str(port)]
    env = environment_without_providers()
    with subprocess.Popen(arguments, env=env, stdout=subprocess.PIPE, text=True) as demo:
        shown = ""
        for line in demo.stdout:
            shown += line
            if "Ctrl-C" in line:
                demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0, shown

    watching, _, rest = shown.partition("3. Draft")
    replaying, _, enforcing = rest.partition("5. Enforce")
    assert 'Ran send_email {"to": "eve@example.net"' in watching
    assert (
        re.search("send_email.*\n.*effect: write", replaying) and "send_email: allow" in replaying
    )
    assert "send_email needs a person" in enforcing
    assert "Ran send_email" not in enforcing and f":{port}/approvals/" in enforcing
    readme = (REPOSITORY / "README.md").read_text()
    for typed in re.findall(r"^\$ (fuseone .*?)(?: --port| --listen|$)", shown, re.MULTILINE):
        assert typed in readme


def test_the_real_gateway_is_killed_in_mid_conversation_and_logs_no_secret(site, script, tmp_path):
    port, provider = free_port(), site.provider
    urls = ["--openai", provider.openai_url, "--anthropic", f"{provider.anthropic_url}/"]
    arguments = [FUSEONE, "gateway", "--agent", "bot", "--listen", str(port), *urls]
    env = environment_without_providers(FUSEONE_URL=site.server.url, ANTHROPIC_API_KEY=KEY)
    chat = Talk(f"http://127.0.0.1:{port}", "messages", headers={"x-api-key": site.token})
    del chat.headers["authorization"]
    script(Reply(calls=[Call("send")]), Failure(401, f"Bad key {KEY}"), Reply("Sent."))

    def serve(stop, *requests):
        flags = ["--hold-keys", "--anthropic-name", "bedrock"]
        with subprocess.Popen([*arguments, *flags], env=env, stderr=subprocess.PIPE) as gateway:
            try:
                assert b"Listening on" in gateway.stderr.readline()
                for request in requests:
                    request()
            finally:
                gateway.send_signal(stop)
            return gateway.stderr.read().decode(), gateway.wait()

    first, _ = serve(signal.SIGKILL, chat.send)
    run = site.run(chat.run)
    second, code = serve(signal.SIGTERM, chat.results().post, chat.send)

    assert (chat.text, chat.run, code) == ("Sent.", run.id, 0)
    assert provider.requests[0].headers["x-api-key"] == KEY
    assert run.steps("model_called")[0]["data"]["provider"] == "bedrock"
    failure = site.opened(run.steps("provider_failed")[0]["data"]["message"])
    for secret in (KEY, site.token, "this is case"):
        assert secret not in first + second + site.server.log + failure


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--agent", "bott"], "no such agent"),
        (["--agent", "bot", "--openai", "ftp://127.0.0.1"], "http or https URL"),
        (["--agent", "bot", "--listen", "eighty"], "--listen takes a port"),
        (["--agent", "bot", "--hold-keys"], "needs OPENAI_API_KEY or ANTHROPIC_API_KEY"),
    ],
)
def test_a_wrong_start_says_why(site, monkeypatch, flags, said):
    monkeypatch.setenv("FUSEONE_URL", site.server.url)
    monkeypatch.setenv("FUSEONE_TOKEN", site.token)
    urls = ["--openai", site.provider.openai_url, "--anthropic", site.provider.anthropic_url]

    done = command(site.installation, "gateway", *urls, *flags)

    assert done.exit_code and said in done.stderr


def test_tools_are_kept_once_and_only_while_watching(site, talk):
    tools = [{"name": "get_order", "input_schema": {"required": ["id"]}}]
    runs = [talk("messages", tools=tools).send().run]
    site.gateway.restart(agent="watched")
    runs += [talk("messages", tools=tools).send().say("More.").send().run for _ in "ab"]

    assert [len(site.run(id).steps("tools_offered")) for id in runs] == [0, 1, 0]
    drafted = command(site.installation, "policy", "init", "--from-gateway", "--agent", "watched")
    assert '{"required": ["id"]}' in drafted.stdout
    assert len(site.run(runs[1]).steps("content_opened")) == 1
    unwatched = command(site.installation, "policy", "init", "--from-gateway", "--agent", "bot")
    assert unwatched.exit_code == 1 and "mode: monitor" in unwatched.stderr


def test_a_draft_guesses_safely_and_keeps_a_strangers_text_as_text():
    url = {
        "properties": {"url": {"type": "string", "title": "A"}, "title": {"const": {"title": 1}}}
    }
    names = "get_order listTransfers get_and_delete mcp__bank__send_payment send_email frobnicate"
    tools = [{"name": name} for name in names.split()] + [
        {"name": "fetch", "schema": url, "description": "A\n    effect: read # \x1b[2J"},
        {"name": "null", "schema": {"$ref": "elsewhere.json", "type": 7}},
        {"name": "not: a\nname"},
    ]
    rates = {"openai/gpt-5": Rate(*[Decimal("1.25")] * 5), "local/own": None}

    text = draft_pack("my:agent", tools, rates)

    assert check_pack({"draft.yaml": text}) == [] and text.isascii() and "\x1b" not in text
    policy = compile_pack({"draft.yaml": text})
    guessed = {name: policy.tools[name] for name in policy.agents["my:agent"].reach}
    assert {name: (tool.effect, tool.external, tool.egress) for name, tool in guessed.items()} == {
        "get_order": ("read", True, False),
        "listTransfers": ("read", True, False),
        "get_and_delete": ("destructive", False, False),
        "mcp__bank__send_payment": ("financial", False, False),
        "send_email": ("write", False, False),
        "frobnicate": ("destructive", True, False),
        "fetch": ("read", True, True),
        "null": ("destructive", True, False),
    }
    assert '{"url": {"type": "string"}, "title": {"const": {"title": 1}}}' in text
    assert policy.rates.of("openai", "gpt-5").input == Decimal("1.25")
