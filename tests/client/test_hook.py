import json
import shlex
import subprocess
import sys
import uuid

import pytest

from tests.support.servers import FUSEONE

DECLINED = "The user doesn't want to proceed with this tool use. The tool use was rejected."


class Session:
    """Plays Claude Code's part."""

    def __init__(self, env, folder):
        self.id, self.agent, self.env = str(uuid.uuid4()), "claude-code", env
        self.project, self.transcript = folder / "project", folder / "transcript.jsonl"
        self.project.mkdir()
        self.call = {}

    def hook(self, *flags, input):
        command = [FUSEONE, "hook", *flags]
        return subprocess.run(command, input=input, env=self.env, capture_output=True, text=True)

    def event(self, name, **fields):
        common = {"cwd": str(self.project), "transcript_path": str(self.transcript)}
        return json.dumps({"session_id": self.id, "hook_event_name": name, **common, **fields})

    def send(self, name, *flags, **fields):
        return self.hook("--agent", self.agent, *flags, input=self.event(name, **fields))

    def before(self, tool, *flags, mode="default", **arguments):
        """The hook's permission decision: None, "ask", "deny", or "blocked" for exit code 2."""
        self.call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": uuid.uuid4().hex}
        done = self.send("PreToolUse", *flags, permission_mode=mode, **self.call)
        assert done.returncode in (0, 2), done.stderr
        output = json.loads(done.stdout or "{}").get("hookSpecificOutput", {})
        self.reason = output.get("permissionDecisionReason", done.stderr)
        return "blocked" if done.returncode else output.get("permissionDecision")

    def after(self, response="ok"):
        return self.send("PostToolUse", tool_response=response, **self.call).returncode

    def write(self, name="a.txt", *flags, **options):
        return self.before("Write", *flags, file_path=f"{self.project}/{name}", **options)

    def fetch(self):
        assert (self.before("WebSearch", query="news"), self.after()) == (None, 0)

    def ends_with(self, words):
        result = {"type": "tool_result", "is_error": True, "content": words}
        block = result | {"tool_use_id": self.call["tool_use_id"]}
        with self.transcript.open("a") as transcript:
            print(json.dumps({"type": "user", "message": {"content": [block]}}), file=transcript)


@pytest.fixture
def claude(env, tmp_path):
    return Session(env, tmp_path)


def test_a_session_has_the_context_that_it_began_with_and_no_other(claude, site):
    claude.env = claude.env | {"FUSEONE_CONTEXT": '{"team": "web"}'}
    assert claude.write() is None
    assert site.open(site.data(claude.id, "run_started")[0]["context"]) == {"team": "web"}

    assert claude.write("b.txt", "--context", '{"team": "ops"}') == "blocked"
    assert "another context" in claude.reason
    assert claude.write("c.txt", "--context", "[]") == "blocked"
    assert "takes a JSON object" in claude.reason


def test_a_session_is_one_run_with_its_prompts_calls_and_results(claude, site):
    assert claude.send("UserPromptSubmit", prompt="Fix it").returncode == 0
    assert claude.write() is None
    assert [claude.after({"ok": True}), claude.after({"ok": True})] == [0, 0]
    assert claude.before("Bash", command="npm test") is None
    claude.send("PostToolUseFailure", error="Exit code 1\n2 failed", **claude.call)
    assert claude.send("SessionEnd").returncode == 0

    results = [site.open(data["result"]) for data in site.data(claude.id, "tool_answered")]
    assert results == [{"ok": True}, "Exit code 1\n2 failed"]
    assert site.open(site.data(claude.id, "message_received")[0]["content"]) == "Fix it"
    assert site.run(claude.id).get()["status"] == "running"


def test_a_result_that_nests_too_deep_is_sealed_as_text(claude, site):
    deep = "[" * 150 + "]" * 150
    assert (claude.write(), claude.after(json.loads(deep))) == (None, 0)
    assert site.open(site.data(claude.id, "tool_answered")[0]["result"]) == deep


def test_links_are_followed_out_of_a_workspace_that_is_itself_behind_one(claude, tmp_path):
    (tmp_path / "outside" / "deep").mkdir(parents=True)
    (claude.project / "exit").symlink_to(tmp_path / "outside" / "deep")
    (tmp_path / "linked").symlink_to(claude.project)
    claude.project = tmp_path / "linked"

    assert [claude.write(name) for name in ("a", "exit/a", "exit/../a")] == [None, "deny", "deny"]


def test_without_self_approval_an_ask_is_a_denial_with_the_link(claude, site):
    claude.agent = "supervised"
    assert claude.write() == "deny"
    approval = site.pending(claude.id)
    assert f"{site.url}/approvals/{approval}" in claude.reason

    site.answer(approval)
    assert claude.write() is None


@pytest.mark.parametrize(("scope", "then"), [("tool", None), ("call", "ask")])
def test_a_yes_at_the_prompt_is_sealed_once_the_tool_has_run(claude, site, scope, then):
    claude.fetch()
    assert claude.write("a", "--scope", scope) == "ask"
    assert ("covers further Bash, Edit, " in claude.reason) == (scope == "tool")
    assert site.data(claude.id, "approval_decided") == []

    assert claude.after("written") == 0
    kinds = [step["kind"] for step in site.run(claude.id).steps()][-5:]
    assert (kinds[0], *kinds[-2:]) == ("approval_decided", "tool_called", "tool_answered")
    assert claude.write("b") == then


def test_a_no_at_the_prompt_releases_nothing_and_may_be_asked_again(claude, site):
    assert claude.before("Bash", command="git push") == "ask"
    claude.ends_with(DECLINED)
    claude.send("UserPromptSubmit", prompt="Test first")

    assert site.data(claude.id, "tool_called") == []
    assert site.run(claude.id).get()["status"] == "running"
    assert claude.before("Bash", command="git push") == "ask"


def test_nobody_is_prompted_where_prompts_are_switched_off(claude):
    assert claude.before("Bash", mode="bypassPermissions", command="git push") == "deny"


@pytest.mark.parametrize(
    ("words", "then"), [(DECLINED, None), ("[Request interrupted]", "deny"), (None, "deny")]
)
def test_an_allowed_write_may_be_repeated_only_if_it_was_declined(claude, words, then):
    claude.agent = "worker"
    assert claude.before("send", to="ana") is None
    if words:
        claude.ends_with(words)
    assert claude.before("send", to="ana") == then


def test_a_call_that_ran_without_a_release_is_still_sealed(claude, site):
    assert claude.before("Bash", command="git push") == "ask"
    site.answer(site.pending(claude.id), "refuse")
    assert claude.after("pushed") == 2
    claude.call["tool_use_id"] = "never-asked"
    assert claude.after("pushed again") == 2

    sealed = [str(site.open(data["content"])) for data in site.data(claude.id, "message_received")]
    assert ["pushed" in text for text in sealed] == [True, True]
    assert claude.before("Read", file_path=f"{claude.project}/a") is None


def test_a_result_outlives_an_outage_and_blocks_calls_until_it_is_sealed(claude, site, line):
    claude.env["FUSEONE_URL"] = line.url
    assert claude.write() is None
    line.fail("/result", (500, b""))
    assert (claude.after("written"), claude.write("b")) == (2, "blocked")
    assert claude.send("Stop").returncode == 1

    line.mend()
    assert claude.write("b") is None
    assert site.open(site.data(claude.id, "tool_answered")[0]["result"]) == "written"


@pytest.mark.parametrize("fault", ["hang", "lose", (200, b"<html>")], ids=str)
def test_a_gate_that_fails_blocks_and_leaves_nothing_unknown(claude, line, fault):
    claude.agent, claude.env["FUSEONE_URL"] = "worker", line.url
    line.fail("/calls", fault)
    assert claude.before("send", "--timeout", "1.5") == "blocked"
    assert "FuseOne did not run this call" in claude.reason

    line.mend()
    assert claude.before("send") is None


def test_every_other_failure_blocks(claude):
    event = claude.event("PreToolUse", tool_name="Read", tool_input={}, tool_use_id="u")
    for flags, input, cause in [
        ([], event, "--agent"),
        (["--agent", "worker", "--timeout", "nan"], event, "seconds"),
        (["--agent", "nobody"], event, "nobody"),
        (["--agent", "worker"], "", "not a JSON event"),
        (["--agent", "worker"], "[]", "not a JSON object"),
        (["--agent", "worker"], claude.event("PreToolUse"), "tool_name"),
    ]:
        done = claude.hook(*flags, input=input)
        assert (done.returncode, done.stdout, cause in done.stderr) == (2, "", True), done.stderr

    del claude.env["FUSEONE_TOKEN"]
    assert (claude.write(), "FUSEONE_TOKEN" in claude.reason) == ("blocked", True)


def test_input_that_never_ends_blocks(env):
    command = [FUSEONE, "hook", "--agent", "worker", "--timeout", "0.2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env) as hook:
        assert hook.wait(20) == 2


def test_the_printed_settings_run_the_hook(claude, site):
    printed = claude.hook("--agent", "worker", "--run", claude.id, "--print-settings", input="")
    [entry] = json.loads(printed.stdout)["hooks"]["PreToolUse"][0]["hooks"]
    assert (entry["onFailure"], entry["timeout"]) == ("block", 30)

    event = {"session_id": "another", "hook_event_name": "PreToolUse", "tool_use_id": "u"}
    input = "\ufeff" + json.dumps(event | {"tool_name": "send", "tool_input": {}}) + "\r\n"
    subprocess.run(shlex.split(entry["command"]), input=input.encode(), env=claude.env, check=True)
    assert len(site.data(claude.id, "tool_called")) == 1


def test_the_hook_imports_nothing_slow(claude):
    event = claude.event("PreToolUse", tool_name="send", tool_input={}, tool_use_id="u")
    command = [sys.executable, "-X", "importtime", FUSEONE, "hook", "--agent", "worker"]

    def imported(event):
        done = subprocess.run(command, input=event, env=claude.env, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    first, later = imported(event), imported(event.replace("{}", '{"to": "ana"}'))
    assert "httptools" in first
    assert not first & {"click", "httpx", "asyncio", "msgspec", "dataclasses", "logging", "ssl"}
    assert "fuseone.client.hook.quick" in later
    assert not later & {"typing", "socket", "httptools", "pathlib", "argparse", "hashlib"}


@pytest.mark.parametrize(("times", "then"), [(1, None), (None, "blocked")])
def test_a_lost_answer_later_in_a_session_releases_the_call_once(claude, site, line, times, then):
    claude.agent, claude.env["FUSEONE_URL"] = "worker", line.url
    assert (claude.before("send", to="ana"), claude.after()) == (None, 0)
    line.fail("/calls", "lose", times)
    assert claude.before("send", "--timeout", "4", to="bo") == then

    line.mend()
    assert claude.before("send", to="bo") == (None if then else "deny")


def test_an_approvers_words_reach_the_model(claude, site):
    claude.agent = "supervised"
    assert claude.write() == "deny"
    answer = {"decision": "approve", "tell": "Keep it short."}
    site.admin.post(f"/v1/approvals/{site.pending(claude.id)}", json=answer)
    assert "Keep it short." in claude.send("PreToolUse", **claude.call).stdout


@pytest.mark.parametrize(
    ("event", "sealed"),
    [
        ({"prompt": "Fix <b>this</b>", "source": "user"}, [False]),
        ({"prompt": "See a.example", "source": "loop_wakeup"}, []),
        ({"prompt": "<task-notification>a.example</task-notification>"}, []),
        ({"prompt": '<cross-session-message from="b">a.example</cross-session-message>'}, [True]),
        ({"prompt": '<channel source="chat">a.example</channel>', "source": "system"}, [True]),
    ],
)
def test_a_prompt_is_the_persons_the_sessions_own_or_outside_content(claude, site, event, sealed):
    claude.send("UserPromptSubmit", **event)
    assert [
        each.get("external", False) for each in site.data(claude.id, "message_received")
    ] == sealed
