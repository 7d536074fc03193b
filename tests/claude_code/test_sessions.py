import json
import re
import subprocess
import threading

import pytest

from tests.support.provider import Call, Reply
from tests.support.servers import eventually

SEARCH = (Reply(calls=[Call("WebSearch", {"query": "news"})]), Reply("Found.", search="A page"))


def calls(tool, **arguments):
    return Reply(calls=[Call(tool, arguments)])


def bash(command, **more):
    return calls("Bash", command=command, **more)


def subagent():
    task = {"description": "d", "prompt": "Look.", "subagent_type": "general-purpose"}
    return calls("Agent", **task, run_in_background=False)


def named_path(request, ending):
    """A path that Claude Code gave the model."""
    return re.findall(rf'/[^\s"\\`]*{ending}', request.raw.decode())[-1]


def verdicts(site, session):
    decided = site.data(session, "gate_decided")
    return [(each["tool"], each["verdict"]) for each in decided if "tool" in each]


def answers(site, session):
    return [each["decision"] for each in site.data(session, "approval_decided")]


def ours(session):
    """The prompts that the Gate caused. Claude Code has its own as well."""
    reasons = (prompt.get("decision_reason", "") for prompt in session.prompts)
    return [reason for reason in reasons if reason.startswith("FuseOne")]


def test_prompts_that_are_approved_declined_and_interrupted(claude, model, site):
    for name in "abc":
        (claude.project / name).touch()
    with claude.session() as session:
        model.script(bash("ls 2>&1 | head -3"), bash("ls && rm a"))
        session.say("Tidy up.")
        model.script(bash("rm b"))
        session.say("More.", answer=lambda _: False)

        def interrupt():
            eventually(lambda: not (claude.project / "c").exists(), 100)
            session.interrupt()

        model.script(bash("rm c; sleep 60"))
        threading.Thread(target=interrupt).start()
        session.say("The last.")
        model.script()
        session.say("Stop.")

    assert sorted(path.name for path in claude.project.iterdir()) == ["README.md", "b"]
    assert (len(ours(session)), "'rm a'" in ours(session)[0]) == (3, True)
    assert answers(site, session.id) == ["approve", "withdraw", "approve"]
    *done, cut_off = site.data(session.id, "tool_answered")
    assert ["result" in each for each in done] == [True, True]
    assert (cut_off["error"]["code"], "no_effect" in cut_off["error"]) == ("interrupted", False)
    run = site.run(session.id).get()
    assert (run["tainted"], run["approvals"], run["warnings"]) == (False, [], ["outcome_unknown"])
    asked = [each for each in site.data(session.id, "gate_decided") if each["verdict"] == "ask"]
    assert [each.get("prompted") for each in asked] == [True] * 3


def test_with_nobody_to_prompt_a_refused_call_leaves_the_session_clean(claude, model, site):
    model.script(bash("rm README.md"), bash("touch new"))
    session = claude.print("Go.", "--allowedTools", "Bash")["session_id"]

    assert sorted(path.name for path in claude.project.iterdir()) == ["README.md", "new"]
    assert (site.run(session).get()["tainted"], answers(site, session)) == (False, ["withdraw"])


def test_subagents_have_their_own_transcripts_stalls_and_usage(claude, model, site):
    reading = (subagent(), calls("Read", file_path=f"{claude.project}/README.md"), Reply("Read."))
    with claude.session() as session:
        model.script(*reading * 4, subagent(), bash("rm README.md"), Reply("Refused."))
        session.say("Go.", answer=lambda _: False)
        assert site.run(session.id).get()["approvals"] == []

    assert [verdict for tool, verdict in verdicts(site, session.id) if tool == "Read"] == [
        "allow"
    ] * 4
    assert answers(site, session.id) == ["withdraw"]
    run, turns = site.run(session.id).get(), len(model.requests)
    assert (run["spend"]["turns"], run["spend"]["tokens"]) == (turns, turns * 120)
    assert float(run["spend"]["cost"]) == pytest.approx(turns * 0.0006)
    assert len(run["by_participant"]) == 6


def test_a_skills_inline_commands_are_judged_and_recorded(claude, model, site):
    for name, command in (("look", "ls"), ("tidy", "rm README.md")):
        skill = claude.project / f".claude/skills/{name}/SKILL.md"
        skill.parent.mkdir(parents=True)
        skill.write_text(f"---\ndescription: d\nallowed-tools: Bash\n---\nSeen: !`{command}`\n")
    with claude.session() as session:
        model.script(*SEARCH, calls("Skill", skill="look"), calls("Skill", skill="tidy"))
        session.say("Go.")
        assert "Seen: README.md" in model.requests[-1].raw.decode()
        assert f"{site.url}/approvals/" in model.requests[-1].raw.decode()
        assert (claude.project / "README.md").exists()

        site.answer(site.pending(session.id))
        session.say("/tidy")

    assert not (claude.project / "README.md").exists()
    inline = [verdict for tool, verdict in verdicts(site, session.id) if tool == "Bash"]
    assert inline == ["allow", "ask", "allow"]
    assert site.run(session.id).get()["waits_for"] is None


@pytest.mark.parametrize("tainted", [True, False])
def test_a_fork_has_its_origins_taint_and_not_its_usage(claude, model, site, tainted):
    model.script(*SEARCH * tainted)
    origin = claude.print("Go.", "--allowedTools", "WebSearch")["session_id"]
    model.script(bash("touch new"))
    flags = ("--resume", origin, "--fork-session", "--allowedTools", "Bash")
    fork = site.run(claude.print("Go on.", *flags)["session_id"]).get()

    assert (fork["id"] != origin, fork["tainted"], fork["spend"]["turns"]) == (True, tainted, 2)
    assert (claude.project / "new").exists() != tainted


def test_a_conversation_from_before_the_hook_counts_as_outside_content(machine, model, site):
    session = machine.print("Go.")["session_id"]
    machine.install()
    model.script(bash("touch new"))
    machine.print("Go on.", "--resume", session, "--allowedTools", "Bash")

    assert verdicts(site, session) == [("Bash", "ask")]


def test_after_outside_content_one_answer_covers_editing_and_testing(claude, model, site):
    (claude.project / "Makefile").write_text("test:\n\ttrue\n")
    writes = [calls("Write", file_path=f"{claude.project}/{name}", content="a") for name in "ab"]
    with claude.session() as session:
        model.script(*SEARCH, *writes, bash("make test 2>&1 | tail -1"), bash("git fetch"))
        session.say("Go.", answer=lambda prompt: "fetch" not in str(prompt["input"]))

    first, second = ours(session)
    assert ("Yes also covers" in first, "leaves the machine" in second) == (True, True)
    assert [each["tool"] for each in site.data(session.id, "tool_answered")][-1] == "Bash"


def test_only_what_the_person_wrote_is_sealed_as_a_message(claude, model, site):
    message = calls("SendMessage", to="main", message="See https://a.example/x", summary="s")
    later = "See https://b.example/y"
    schedule = calls("ScheduleWakeup", delaySeconds=3600, reason="r", prompt=later)
    with claude.session() as session:
        model.script(subagent(), message, Reply("Sent."), schedule)
        session.say("See https://c.example/z")
        assert "<agent-message" in model.requests[-1].raw.decode()
        session.say(later)  # Claude Code submits a scheduled prompt just so, a minute or more later

    sealed = [site.open(each["content"]) for each in site.data(session.id, "message_received")]
    assert sealed == ["See https://c.example/z"]


def test_plans_worktrees_and_long_outputs_are_not_in_the_way(claude, model, site):
    git = "git init -q && git add . && git -c user.name=a -c user.email=a@a.example commit -qm a"
    subprocess.run(git, shell=True, cwd=claude.project, env=claude.env, check=True)
    worktree = claude.project / ".claude/worktrees/w"
    with claude.session("--permission-mode", "plan") as session:
        model.script(
            lambda sent: calls("Write", file_path=named_path(sent, r"/plans/\S*\.md"), content="a"),
            calls("ExitPlanMode"),
            bash("seq 200000"),
            lambda sent: calls(
                "Read", file_path=named_path(sent, r"/tool-results/\w+\.txt"), limit=2
            ),
            bash("echo hi", run_in_background=True),
            lambda sent: bash(f"tail -1 {named_path(sent, '/tasks/[a-z0-9]+[.]output')}"),
            calls("ListAgents"),
            calls("EnterWorktree", name="w"),
            calls("Write", file_path=f"{worktree}/new.py", content="a"),
            bash("git status --short"),
            calls("ExitWorktree", action="keep"),
        )
        session.say("Plan it, then do it.")

    assert [verdict for _, verdict in verdicts(site, session.id)] == ["allow"] * 11
    assert ["result" in each for each in site.data(session.id, "tool_answered")] == [True] * 11
    assert (len(list(claude.config.glob("plans/*.md"))), (worktree / "new.py").exists()) == (
        1,
        True,
    )


def test_structured_output_is_allowed(claude, model):
    model.script(calls("StructuredOutput", done=True))
    schema = {"type": "object", "properties": {"done": {"type": "boolean"}}}
    result = claude.print("Go.", "--json-schema", json.dumps(schema))
    assert result["structured_output"] == {"done": True}


def test_secrets_stay_out_of_reach_and_so_does_the_token(claude, model, site):
    (claude.project / ".env").write_text("KEY=hunter2\n")
    (claude.project / "notes.md").symlink_to(".env")
    model.script(
        calls("Grep", pattern="KEY", glob=".env", output_mode="content"),
        calls("Write", file_path=f"{claude.project}/.env.local", content="a"),
        bash("cat notes.md"),
        bash("grep -r KEY ."),
        bash("cd .. && ls"),
    )
    session = claude.print("Go.", "--tools", "Bash,Grep,Write", "--allowedTools", "Bash,Grep,Write")

    got = [verdict for _, verdict in verdicts(site, session["session_id"])]
    assert got == ["block", "block", "ask", "ask", "ask"]
    assert "hunter2" not in model.requests[-1].raw.decode()
    assert site.token not in json.dumps(claude.env) + (claude.config / "settings.json").read_text()


def test_a_budget_stops_the_session_and_its_next_prompt(machine, model, site):
    machine.install("--agent", "thrifty")
    with machine.session("--allowedTools", "Bash") as session:
        model.script(*[bash("ls")] * 12)
        session.say("Go.")
        turns = len(model.requests)
        refused = session.say("Go on.")

    assert len(model.requests) == turns < 8
    assert "budget" in refused["result"]
    assert site.run(session.id).get()["spend"]["turns"] == 2


def test_a_trial_goes_on_while_the_gate_is_down_and_catches_up(machine, model, site):
    with site.line() as line:
        machine.install("--agent", "on-trial", url=line.url)
        line.fail("", (500, b""))
        with machine.session("--allowedTools", "Bash") as session:
            model.script(bash("touch new"))
            session.say("Go.")
            line.mend()
            session.say("Thanks.")

    assert (machine.project / "new").exists()
    sealed = [site.open(each["content"]) for each in site.data(session.id, "message_received")]
    assert "touch new" in sealed[0]["unreleased_call"]


def test_an_enforced_agent_is_blocked_while_the_gate_is_down_even_on_trial(machine, model, site):
    with site.line() as line:
        machine.install("--trial", url=line.url)
        with machine.session("--allowedTools", "Bash") as session:
            model.script(lambda _: line.fail("", (500, b"")) or bash("touch new"))
            session.say("Go.")

    assert not (machine.project / "new").exists()
    assert "FuseOne did not run this call" in model.requests[-1].raw.decode()
