import json

import pytest

from fuseone.gate.checks.tool_names import MAX_NAMES_BY_GLOB
from fuseone.policy.loading import check_pack, compile_pack
from tests.support.in_memory import run_under

TOOLS = """
tools:
  "mcp__*": {effect: destructive}
  "mcp__tracker__*": {effect: write}
  mcp__tracker__search: {effect: read, external: true}
"""


def pack(more="", **agent):
    agents = {"agents": {"a": {"tools": ["*"], "unattended": "write", **agent}}}
    return {"t.yaml": TOOLS, "a.yaml": json.dumps(agents), "m.yaml": more}


def codes(asked, more="", **agent):
    run = run_under(compile_pack(pack(more, **agent)))
    return [run.asks(tool).code for tool in asked.split()]


def test_an_exact_name_wins_and_then_the_most_specific_glob():
    run = run_under(compile_pack(pack()))

    assert run.asks("mcp__tracker__close").verdict == "allow"
    assert run.asks("mcp__wiki__wipe").code == "needs_approval"
    assert run.state.tainted_by is None
    assert run.calls("mcp__tracker__search").state.tainted_through == "mcp__tracker__search"


@pytest.mark.parametrize("name", ["other", "MCP__a", "mcp__kim@example.com", "$fuseone.x"])
def test_what_no_glob_declares(name):
    assert codes(name) == ["tool_undeclared"]


def test_each_name_is_a_tool_of_its_own():
    run = run_under(compile_pack(pack())).calls("mcp__tracker__a").calls("mcp__tracker__b")
    run.calls("mcp__tracker__search").answers(run.asks("mcp__tracker__c"), scope="tool")

    assert run.asks("mcp__tracker__a").verdict == "skip"
    assert run.asks("mcp__tracker__c", {"n": 2}).code == "tool_approved"
    assert run.asks("mcp__tracker__d").verdict == "ask"


def test_reach_and_deny_can_name_a_part_of_a_glob():
    reach = {"tools": ["mcp__tracker__*", "mcp__wiki__add"], "deny": ["*__del*", "mcp__tracker__x"]}
    asked = "mcp__tracker__add mcp__wiki__add mcp__wiki__b mcp__tracker__delete mcp__tracker__x"

    assert codes(asked, **reach) == [
        "allowed",
        "needs_approval",
        "tool_out_of_reach",
        "tool_denied",
        "tool_denied",
    ]


def test_so_can_a_stage():
    stages = [{"name": "s", "tools": ["mcp__tracker__get*"]}]

    assert codes("mcp__tracker__get_1 mcp__tracker__put", stages=stages) == [
        "allowed",
        "tool_out_of_stage",
    ]


@pytest.mark.parametrize(
    "scope",
    [
        "tools: [mcp__tracker__close]",
        "tools: ['*__cl*']",
        "when: \"tool == 'mcp__tracker__close'\"",
    ],
)
def test_so_can_a_rule(scope):
    rule = f"rules: {{r: {{{scope}, then: block}}}}"

    assert codes("mcp__tracker__close mcp__tracker__open", rule) == ["rule_matched", "allowed"]
    assert check_pack(pack(rule)) == []


@pytest.mark.parametrize(
    ("when", "blocked"),
    [
        ("called[tool] > 0", 2),
        ("called.mcp__tracker__b > 0", 2),
        ("called['mcp__tracker__*'] > 0", 1),
    ],
)
def test_conditions_count_calls_by_name_or_by_glob(when, blocked):
    run = run_under(compile_pack(pack(f'rules: {{r: {{when: "{when}", then: block}}}}')))
    answers = [run.asks(f"mcp__tracker__{name}", {"n": n}).code for n, name in enumerate("abb")]

    assert answers == ["allowed"] * blocked + ["rule_matched"] * (3 - blocked)


def test_trust_needs_a_condition_where_any_tool_it_may_cover_is_destructive():
    [problem] = check_pack(pack("rules: {r: {tools: ['mcp__w*'], then: trust}}"))

    assert "'mcp__*' can be destructive" in problem.message
    assert check_pack(pack("rules: {r: {tools: ['mcp__tracker__*'], then: trust}}")) == []


@pytest.mark.parametrize("mode", ["enforce", "monitor"])
def test_a_runs_summary_holds_only_so_many_names_that_a_glob_declares(mode):
    run = run_under(compile_pack(pack(mode=mode, deny=["*denied*"])))
    run.calls("mcp__tracker__search")
    for number in range(MAX_NAMES_BY_GLOB - 1):
        run.asks(f"mcp__denied{number}")
    assert run.asks("mcp__tracker__last").code != "too_many_tools"
    full = (run.state.tools, run.state.called)

    assert run.asks("mcp__tracker__one_more").code == "too_many_tools"
    assert run.asks("mcp__denied_too").code == "too_many_tools"
    assert (run.state.tools, run.state.called) == full
    assert run.asks("mcp__tracker__last", {"n": 2}).code != "too_many_tools"
    assert run.asks("mcp__tracker__search").verdict == "allow"
    assert run.child().asks("mcp__tracker__new").code != "too_many_tools"
    assert run.cancelled().asks("mcp__tracker__one_more").code == "run_cancelled"
    assert not any(b"one_more" in step.body for step in run.steps())
    for report in (run.replayed(), run.replayed(run.world.latest)):
        assert report.unchanged == report.decisions
