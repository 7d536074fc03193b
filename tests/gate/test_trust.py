import pytest

from fuseone.trail.kinds import ContentErased
from tests.support.in_memory import a_run, problems_of

SMALL = "rules: {small: {tools: [pay, email], when: args.amount <= 50, then: trust}}"


def answer(decision):
    return decision.verdict, decision.rule, decision.code


def test_trust_lifts_the_taint_check_for_the_calls_that_it_matches():
    run = a_run(SMALL).tainted()

    assert answer(run.asks("pay", {"amount": 50})) == ("allow", "small", "trusted")
    assert answer(run.asks("pay", {"amount": 51})) == ("block", "taint", "tainted_write")
    assert answer(run.asks("email", {"amount": 51})) == ("ask", "taint", "tainted_write")
    assert answer(run.asks("delete", {"amount": 1})) == ("block", "taint", "tainted_write")


def test_a_clean_run_needs_no_trust():
    assert a_run(SMALL).asks("pay", {"amount": 1}).code == "allowed"


def test_it_lifts_nothing_else():
    asks = SMALL[:-1] + ", odd: {tools: [pay], when: args.amount == 13, then: ask}}"
    run = a_run(asks).tainted()
    small = {"amount": 5}

    assert run.asks("pay", {"amount": 13}).rule == "odd"
    assert run.calls("pay", small).asks("pay", small).verdict == "skip"
    assert a_run(SMALL, unattended="write").tainted().asks("pay", small).rule == "autonomy"
    assert a_run(SMALL, max_effect="write").tainted().asks("pay", small).rule == "reach"
    assert run.state.tainted_by is not None


def test_it_ends_once_the_run_has_read_secrets():
    run = a_run(f"{SMALL}\ntools: {{vault: {{effect: read, labels: [secrets]}}}}").calls("vault")

    assert answer(run.tainted().asks("email", {"amount": 1})) == ("ask", "taint", "secrets_read")
    assert answer(run.asks("pay", {"amount": 1})) == ("block", "taint", "secrets_read")


def test_a_trust_rule_that_errors_blocks():
    assert answer(a_run(SMALL).tainted().asks("email", {})) == ("block", "small", "rule_error")


def test_a_monitored_one_lifts_nothing():
    run = a_run(SMALL.replace("then:", "mode: monitor, then:")).tainted()

    assert run.asks("email", {"amount": 1}).verdict == "ask"
    assert [each.code for each in run.steps("gate_decided")[-1].data.would] == ["trusted"]


def test_a_trusted_call_does_not_use_up_a_grant():
    run = a_run(SMALL, {"grants": [{"tool": "pay", "at_most": {"amount": 100}}]}).tainted()

    assert [run.asks("pay", {"amount": n}).code for n in (1, 99)] == ["trusted", "granted"]


TOOLS = """
tools:
  look: {effect: read, records: {order: {key: it.id}}}
  browse: {effect: read, external: true, egress: true, records: {page: {key: args.url}}}
  save: {effect: write}
  mail: {effect: write, if_vouched: {targets: {to: email}}}
  pay: {effect: financial}
rules:
  r: {then: trust, %s}
"""


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ("when: args.a == 1", "9:3: a trust rule must name its tools"),
        ("tools: ['*'], when: args.a == 1", "a trust rule must name its tools"),
        ("tools: [save, pay]", "9:3: 'pay' can be financial, so trusting it needs a `when`"),
        ("tools: [pay], when: true", "needs a `when`"),
        ("tools: [browse]", "warning: this trust has no condition on 'browse', which sends data"),
        ("tools: [mail], when: tainted", "warning: this trust does not look at the arguments"),
        ("tools: [pay], when: \"record('page', args.u) != null\"", "warning: this trust rests on"),
        ("tools: [look]", "warning: rule 'r' trusts nothing"),
        ("tools: [save], immediate: true", "warning: a trust rule cannot be immediate"),
    ],
)
def test_check_finds(rule, problem):
    [found] = problems_of(TOOLS % rule)

    assert problem in found


@pytest.mark.parametrize(
    "rule",
    [
        "tools: [save]",
        "tools: [browse], when: \"host(args.url) == 'docs.example.com'\"",
        "tools: [pay], when: \"record('order', args.order) != null\"",
    ],
)
def test_check_accepts(rule):
    assert problems_of(TOOLS % rule) == []


def test_an_erased_record_is_named_where_taint_would_block_too():
    pack = """
    tools: {get: {effect: read, records: {order: {key: it.id}}}}
    rules: {known: {tools: [pay], when: "record('order', args.order) != null", then: trust}}
    """
    run = a_run(pack).tainted().reads("get", {"id": 1})
    run.draft.seal(ContentErased("request", ref=run.steps("tool_answered")[-1].data.result.ref))
    blocked = run.asks("pay", {"order": 1})

    assert answer(blocked) == ("block", "known", "rule_error")
    assert "Read that record again" in blocked.reason
    assert answer(run.asks("pay", {"order": 2})) == ("block", "taint", "tainted_write")
    assert run.reads("get", {"id": 1}).asks("pay", {"order": 1}).code == "trusted"
