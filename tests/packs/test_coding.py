"""The coding-agent pack: what it allows, what it asks about, and how a team extends it."""

import json
import re
from pathlib import Path

import pytest

from fuseone.policy.loading import PackError, check_pack, compile_pack, load_pack, read_pack
from fuseone.shipped import POLICIES
from tests.support.in_memory import policy_of, run_under

SOURCES = read_pack(POLICIES / "coding-agent")
SECTIONS = re.findall(
    r"^\[(\w+)\]\n(.*?)(?:\n\n|\n\Z)",
    Path(__file__).with_name("coding_lines.txt").read_text(),
    re.MULTILINE | re.DOTALL,
)


@pytest.fixture(scope="module")
def pack():
    return compile_pack(SOURCES)


def session(pack):
    return run_under(pack, agent="claude-code", workspace="/srv/app")


def runs(run, line, base="/srv/app", **local):
    return run.asks("Bash", {"command": line}, local={"base": base, **local})


def edits(run, tool="Edit", path="/srv/app/a.py", **local):
    return run.asks(tool, {"file_path": path}, local=local)


@pytest.mark.parametrize(("heading", "lines"), SECTIONS, ids=[name for name, _ in SECTIONS])
def test_each_line_has_the_outcome_of_its_heading(pack, heading, lines):
    def outcome(line):
        run = session(pack)
        decision = runs(run, line.replace("⏎", "\n"))
        return decision.code if decision.verdict == "ask" else run.steps()[-1].data.effect

    assert {line: got for line in lines.split("\n") if (got := outcome(line)) != heading} == {}


def test_most_real_commands_are_allowed_and_none_that_must_ask(pack, shared):
    rows = map(json.loads, (shared / "commands/commands.jsonl").read_text().splitlines())
    judged = [(row, runs(session(pack), row["command"], row["cwd"]).verdict) for row in rows]

    assert [row for row, verdict in judged if row.get("must_ask") and verdict != "ask"] == []
    real = [verdict for row, verdict in judged if not row.get("made_up")]
    assert real.count("allow") / len(real) >= 0.72


def test_the_asker_is_told_the_part_and_the_trail_holds_only_its_place(pack):
    run = session(pack)
    decision = runs(run, "npm test && git push origin main | tail")

    assert "characters 13 to 32" in decision.reason
    assert "'git push origin main'" in decision.reason
    assert "origin" not in repr(run.steps())


@pytest.mark.parametrize("base", ["/srv/other", "/srv/app/../other", "~/app"])
def test_a_listed_command_asks_outside_the_workspace(pack, base):
    assert runs(session(pack), "npm test", base).code == "command_folder"
    assert runs(session(pack), "cd /srv/app && npm test", base).verdict == "allow"


def test_what_the_caller_sees_of_links_and_files_counts(pack):
    def verdict(line, **local):
        return runs(session(pack), line, **local).verdict

    assert verdict("cat notes", links={"/srv/app/notes": "/srv/app/docs/notes"}) == "allow"
    assert verdict("cat notes", links={"/srv/app/notes": "/srv/app/.env"}) == "ask"
    assert verdict("grep -r a .", listings={"/srv/app": ["src", ".env.example"]}) == "allow"
    assert verdict("grep -r a .", listings={"/srv/app": ["src", ".env"]}) == "ask"


@pytest.mark.parametrize(
    "line", ["gh pr view 1 | head", "git -C . fetch origin", "npm view left-pad", "git pull"]
)
def test_an_external_command_taints_the_session_and_then_asks_like_a_fetch(pack, line):
    run = session(pack)
    run.reports(runs(run, line))

    assert (run.view.tainted, edits(run).rule) == (True, "taint")
    assert runs(run, line).code == "command_egress"
    assert not run.replayed().changes


@pytest.mark.parametrize(
    ("line", "taints"),
    [
        ("curl example.com", True),
        ("sudo /usr/bin/curl example.com", True),
        ("for n in 1 2; do gh pr view $n; done", True),
        ("rm a; git fetch", True),
        ("git push", False),
        ("rm -rf build", False),
    ],
)
def test_an_approved_line_taints_if_it_fetches(pack, line, taints):
    run = session(pack)
    run.answers(runs(run, line))
    assert (runs(run, line).verdict, run.view.tainted) == ("allow", taints)


@pytest.mark.parametrize("first", [edits, lambda run: runs(run, "npm test")], ids=["edit", "test"])
def test_one_answer_covers_editing_and_testing_but_nothing_that_leaves(pack, first):
    run = session(pack).calls("WebSearch")
    waiting = edits(run, "Write", "/srv/app/b.py")
    run.answers(first(run), scope="tool")

    assert waiting.approval not in run.view.approvals
    covered = [
        edits(run, path="/srv/app/c.py"),
        edits(run, "Write"),
        runs(run, "pytest -q > log && git commit -am a"),
    ]
    assert [each.code for each in covered] == ["tool_approved"] * 3
    leaving = ["git push", "git pull", "gh pr view 1", "npm test && git fetch", "curl a.example"]
    assert [runs(run, line).verdict for line in leaving] == ["ask"] * 5
    assert run.asks("WebFetch", {"url": "https://a.example"}).verdict == "ask"
    assert edits(run.calls("WebSearch", {"query": "more"}), "Write").verdict == "ask"


@pytest.mark.parametrize(
    ("glob", "verdict"),
    [
        *(
            (glob, "allow")
            for glob in ("*.py", "**/*.{ts,json}", "*test*", "!.env", ".env.example")
        ),
        *(
            (glob, "block")
            for glob in (".env", "**/.env*", "*.py,*.pem", "*.{ts,KEY}", "*", ".e?v")
        ),
        *((glob, "block") for glob in ("server.p*", ".ssh/*.pub", "\\.env", "[.]env", "id_*")),
    ],
)
def test_a_search_may_not_single_out_secret_files(pack, glob, verdict):
    assert session(pack).asks("Grep", {"pattern": "KEY", "glob": glob}).verdict == verdict


def test_claude_codes_own_folders_are_open_where_the_hook_places_them(pack):
    folders = {"notes": ["/home/a/.claude/plans"], "outputs": ["/tmp/claude-1/app/s"]}

    def verdict(tool, path):
        return edits(session(pack), tool, path, folders=folders).verdict

    assert verdict("Write", "/home/a/.claude/plans/p.md") == "allow"
    assert verdict("Read", "/tmp/claude-1/app/s/tasks/1.output") == "allow"
    assert verdict("Write", "/srv/app/.claude/worktrees/w/a.py") == "allow"
    for path in (
        "/home/a/.claude/plans/../settings.json",
        "/tmp/claude-1/app/s/x",
        "/srv/app/.env",
    ):
        assert verdict("Write", path) == "block"
    assert verdict("Write", "/srv/app/.claude/worktrees/w/.claude/settings.json") == "block"
    assert edits(session(pack), "Write", "/home/a/.claude/plans/p.md").verdict == "block"


def test_a_tool_that_the_pack_does_not_know_asks(pack):
    assert [session(pack).asks(name).verdict for name in ("Teleport", "mcp__a__b")] == ["ask"] * 2


OURS = """
command_lists:
  coding:
    variables: APP_MODE=test
    commands:
      tix show, tix list: read
      npm run storybook:check: write
      git commit: {effect: ask, override: true}
"""


@pytest.mark.parametrize("name", ["a_team.yaml", "team.yaml"])
def test_a_team_adds_to_the_list_and_overrides_it_from_a_file_of_its_own(name):
    pack = compile_pack(SOURCES | {name: OURS})
    lines = {
        "APP_MODE=test CI=1 tix show 12 --json | head": "allow",
        "tix show .env": "ask",
        "pnpm storybook:check": "allow",
        "git -C . commit -m a": "ask",
        "git add .": "allow",
    }
    assert {line: runs(session(pack), line).verdict for line in lines} == lines


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("git commit: write", "`override: true` replaces it"),
        ("tix: {flags: -a}", "has no 'effect'"),
        ("tix: {effect: read, operands: raeds}", "'reads'"),
        ("tix: {effect: read, flags: json}", "does not start with -"),
        ("tix | sh: read", "not the start of one simple command"),
    ],
)
def test_a_mistake_in_a_list_is_named(entry, message):
    [problem] = check_pack(
        SOURCES | {"team.yaml": OURS.split("    variables")[0] + f"    commands:\n      {entry}"}
    )
    assert (problem.file, message in str(problem)) == ("team.yaml", True), str(problem)


def test_a_team_includes_the_shipped_pack_and_may_replace_a_file_of_it(tmp_path):
    (tmp_path / "team.yaml").write_text(f"\ufeffinclude: coding-agent\n{OURS}", newline="\r\n")
    (tmp_path / "agent.yaml").write_text("agents: {claude-code: {tools: [Bash]}}")
    pack = load_pack(tmp_path)

    assert [runs(session(pack), line).verdict for line in ("tix list | wc -l", "npm test")] == [
        "allow",
        "ask",
    ]
    assert compile_pack(pack.sources).digest == pack.digest
    assert pack.sources["tools.yaml"] == SOURCES["tools.yaml"]

    (tmp_path / "team.yaml").write_text("include: [coding_agent]")
    with pytest.raises(PackError, match=r"(?s)team.yaml:1:11.*'coding-agent'"):
        load_pack(tmp_path)


def test_the_guides_examples_are_true(tmp_path):
    page = (POLICIES.parent / "docs/policies/shell.md").read_text()
    own, team = re.findall(r"```yaml[^\n]*\n(.*?)```", page, re.DOTALL)
    rows = re.findall(r"^\| `(.+)` \| `(read|write|command_\w+)` \|$", page, re.MULTILINE)
    policy = policy_of(own)

    def outcome(line):
        run = run_under(policy, workspace="/app")
        decision = run.asks("shell", {"command": line.replace("\\|", "|")}, local={"base": "/app"})
        return decision.code if decision.verdict == "ask" else run.steps()[-1].data.effect

    assert (len(rows), [(line, outcome(line)) for line, _ in rows]) == (11, rows)
    (tmp_path / "team.yaml").write_text(team)
    assert runs(session(load_pack(tmp_path)), "yarn storybook:build").verdict == "allow"
