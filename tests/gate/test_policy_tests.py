from xml.etree import ElementTree

import pytest

from fuseone.gate.policy_tests.running import check_with_tests, run_tests, to_junit
from fuseone.policy.loading import PackError

PACK = """
tools:
  look: {effect: read, labels: [pii]}
  page: {effect: read, external: true}
  mail: {effect: write, deadline: 1m}
  pay: {effect: financial, cost: 3}
  save: {effect: write, paths: {path: [$workspace]}}
agents:
  a: {tools: ['*'], unattended: financial, approval_expiry: 1h, memory: true}
  staged:
    tools: ['*']
    stages: [{name: one, stops_when: answered.look > 0}, {name: two}, {name: three}]
rules:
  night: {tools: [mail], when: now.getHours() >= 22 && caller_name != 'ops', then: block}
  watched: {tools: [pay], then: ask, mode: monitor}
rates: {models: {p/m: {input: 1000000, output: 0}}}
"""
ASKED = "{call: page}, {call: mail, expect: ask}"


def results(test):
    return run_tests({"p.yaml": PACK, "p_test.yaml": f"agent: a\ntests:\n  t: {{{test}}}"})


@pytest.mark.parametrize(
    "test",
    [
        f"steps: [{ASKED}, approve: call, {{call: mail}},"
        f" {{call: mail, arguments: 1, expect: ask}}]",
        f"steps: [{ASKED}, approve: tool, {{call: mail}}, {{call: mail, arguments: 1}}]",
        f"steps: [{ASKED}, refuse: call, {{call: mail, expect: block}}]",
        f"steps: [{ASKED},"
        f" wait: 1h, {{call: mail, expect: {{verdict: block, code: approval_expired}}}}]",
        "steps: [{call: mail, open: true},"
        " {call: mail, expect: {verdict: skip, code: outcome_unknown}}]",
        "steps: [{call: mail, error: {no_effect: true}}, {call: mail, result: null}]",
        "steps: [{call: mail, key: k}, {call: mail, arguments: 1, key: k, expect: skip}]",
        "steps: [{call: look}, {call: look}, {call: look}, run: {status: running, labels: pii}]",
        "steps: [{call: look, external: true}, run: {tainted: true}]",
        "steps: [{message: hi, external: true}, {call: mail, expect: ask}]",
        "input: hi, external: true, steps: [{call: mail, expect: ask}]",
        "input: hi, steps: [{call: $fuseone.memory.find, arguments: {query: hi}, expect: skip}]",
        "at: '2030-01-01T21:00', steps: [{call: mail}, wait: 1h, {call: mail, expect: block}]",
        "at: '2030-01-01T23:00Z', caller: ops, steps: [{call: mail}]",
        "steps: [{call: pay, expect: {verdict: allow, would: watched}}]",
        "ceilings: {cost: 2}, steps: [{call: pay, expect: park},"
        " resume: {ceilings: {cost: 3}}, {call: pay}]",
        "steps: [{turn: p/m, usage: {input_tokens: 5, output_tokens: 0}},"
        " {turn: p/m, expect: park}]",
        "steps: [{turn: p/m, action: text}, run: {stop: no_action}]",
        "steps: [grants: [{tool: pay, at_most: {n: 5}}], {call: page},"
        " {call: pay, arguments: {n: 5}}]",
        "workspace: /w, steps: [{call: save, arguments: {path: /x/a}, expect: block},"
        " grant_root: /x,"
        " {call: save, arguments: {path: /x/a}}, {call: save, arguments: {path: /w/a}}]",
        "agent: staged, steps: [{call: look}, run: {stage: two},"
        " end_stage: done, run: {stage: three}]",
        "steps: [{call: made_up, expect: {verdict: block, rule: reach}}]",
    ],
)
def test_each_kind_of_step_goes_through_the_gate(test):
    (outcome,) = results(test).outcomes
    assert outcome.failure is None


@pytest.mark.parametrize(
    ("steps", "expected", "actual"),
    [
        ("{call: page}, {call: mail}", "verdict: allow", "verdict: ask, rule: taint"),
        ("{call: page}, {call: mail, expect: {verdict: ask, rule: night}}", "night", "rule: taint"),
        ("{call: pay, expect: {verdict: allow, would: []}}", "would: []", "would: [watched]"),
        ("run: {tainted: true}", "tainted: true", "tainted: false"),
        ("approve: call", "whose verdict is ask", "none"),
        ("resume: {}", "that the Gate accepts", "run_not_parked"),
    ],
)
def test_a_failure_shows_the_difference(steps, expected, actual):
    (outcome,) = results(f"steps: [{steps}]").failed
    assert expected in outcome.failure.expected
    assert actual in outcome.failure.actual


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("steps: []", "checks nothing"),
        ("steps: [run: {}]", "checks nothing"),
        ("steps: [{call: mial, expect: block}]", "the closest declared tool is 'mail'"),
        ("steps: [{call: mail, expcet: block}]", "the closest key is 'expect'"),
        ("steps: [{call: mail, expect: {rule: taint}}]", "'verdict' is missing"),
        ("steps: [{cal: mail}]", "the closest kind of step is 'call'"),
        ("steps: [mail]", "expected a mapping"),
        ("steps: [{call: mail, result: 1, error: {}}]", "one of `result`, `error` and `open`"),
        ("steps: [{turn: m}]", "provider/model"),
        ("agent: b, steps: [{call: mail}]", "agent 'b' is not declared"),
        ("at: noon, steps: [{call: mail}]", "not a time"),
        ("ceilings: {cost: -1}, steps: [{call: mail}]", "money must be between"),
    ],
)
def test_a_test_that_could_mislead_is_refused(test, cause):
    with pytest.raises(PackError, match=r"^p_test\.yaml:3:") as refused:
        results(test)
    assert cause in str(refused.value)


def test_a_rule_is_reached_only_where_it_applies():
    assert [rule.name for rule in results("steps: [call: mail, call: pay]").unreached] == ["night"]


def test_junit_is_well_formed_whatever_a_test_is_called():
    tests = (
        'agent: a\ntests: {"<a>&\\e": {steps: [run: {tainted: true}]}, b: {steps: [call: look]}}'
    )
    suite = ElementTree.fromstring(to_junit(run_tests({"p.yaml": PACK, "p_test.yaml": tests})))[0]
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [(case.get("name"), len(case)) for case in suite] == [("<a>&\\x1b", 1), ("b", 0)]


def test_a_broken_test_file_is_only_a_warning_to_check():
    (problem,) = check_with_tests({"p.yaml": PACK, "p_test.yaml": "tests: ["})
    assert (problem.file, problem.severity) == ("p_test.yaml", "warning")
