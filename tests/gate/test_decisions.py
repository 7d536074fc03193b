"""Reach, autonomy, taint and authors' rules, and which answer wins."""

import pytest

from fuseone.trail.acts import HaltSet
from tests.support.in_memory import a_run, policy_with

LARGE = "rules: {large: {tools: [pay], when: args.amount > 100, then: block, reason: Too much.}}"


def test_an_allowed_call_seals_three_steps_and_names_its_policy():
    run = a_run()

    decision = run.asks("lookup")

    kinds = [step.data.kind for step in run.steps()[1:]]
    assert kinds == ["gate_decided", "budget_reserved", "tool_called"]
    assert (decision.step, decision.policy) == (2, run.world.latest.digest)


@pytest.mark.parametrize(
    ("agent", "tool", "code"),
    [
        ({}, "made_up", "tool_undeclared"),
        ({"deny": ["pay"]}, "pay", "tool_denied"),
        ({"tools": ["look*"]}, "search", "tool_out_of_reach"),
        ({"max_effect": "write", "unattended": "write"}, "delete", "effect_too_high"),
    ],
)
def test_what_is_out_of_reach_is_blocked(agent, tool, code):
    decision = a_run(**agent).asks(tool)

    assert (decision.verdict, decision.rule, decision.code) == ("block", "reach", code)


def test_a_made_up_tool_name_is_content():
    run = a_run()

    decision = run.asks("leak_secret_4711")
    run.asks_turn(
        prompt={"tools": {"leak_secret_4711": {"sent_bytes": 5}, "lookup": {"omitted_bytes": 9}}}
    )

    assert "4711" not in decision.reason
    assert not any(b"leak_secret" in step.body for step in run.steps())
    sizes = run.steps("model_called")[0].data.prompt.tools
    assert [(each.tool, each.sent_bytes, each.omitted_bytes) for each in sizes] == [
        ("$undeclared", 5, 0),
        ("lookup", 0, 9),
    ]


@pytest.mark.parametrize(
    ("tool", "verdict"),
    [
        ("lookup", "allow"),
        ("fetch", "ask"),
        ("email", "ask"),
        ("delete", "block"),
        ("pay", "block"),
        ("refund", "ask"),
    ],
)
def test_taint_by_effect(tool, verdict):
    assert a_run().tainted().asks(tool).verdict == verdict


def test_taint_starts_at_the_release_and_points_at_it():
    run = a_run()
    run.asks("fetch")

    decision = run.asks("email")

    assert (decision.rule, decision.code) == ("taint", "tainted_write")
    assert decision.because == (run.steps("tool_called")[0].seq,)
    assert decision.reason == "email needs a person: step 4 read outside content through fetch."


@pytest.mark.parametrize(
    "run",
    [
        lambda: a_run(start={"input": "hi", "external": True}),
        lambda: a_run().messaged(external=True),
        lambda: a_run().calls("lookup", result=1, external=True),
        lambda: a_run().calls("lookup", error={"message": "boom"}, external=True),
        lambda: a_run().tainted().messaged(),
    ],
)
def test_every_way_in_taints_and_nothing_clears_it(run):
    assert run().asks("email").rule == "taint"


def test_an_allow_rule_lifts_autonomy_and_nothing_else():
    run = a_run("rules: {fine: {tools: [email], then: allow}}", unattended="read")

    assert run.asks("edit").rule == "autonomy"
    lifted = run.asks("email", {"n": 1})
    assert (lifted.verdict, lifted.rule) == ("allow", "fine")
    assert run.tainted().asks("email", {"n": 2}).verdict == "ask"


@pytest.mark.parametrize("arguments", [{"amount": "lots"}, {"amount": None}, {}, [1], "text"])
def test_a_rule_that_errors_blocks_and_is_on_record(arguments):
    run = a_run(LARGE)

    assert run.asks("pay", arguments).verdict == "block"
    assert (run.steps()[-1].data.rule, run.steps()[-1].data.code) == ("large", "rule_error")


def test_an_authors_reason_is_shown_and_not_sealed():
    run = a_run(LARGE)

    assert run.asks("pay", {"amount": 100}).verdict == "allow"
    assert run.asks("pay", {"amount": 100.5}).reason == "Too much."
    assert b"Too much" not in run.steps()[-1].body


def test_block_beats_skip_beats_park_beats_ask():
    run = a_run(
        "rules: {once: {tools: [pay], when: called.pay >= 1, then: block}}", ceilings={"calls": 3}
    )
    run.calls("pay").calls("email").tainted()

    assert [run.asks(*call).verdict for call in (["pay"], ["email"], ["edit"])] == [
        "block",
        "skip",
        "park",
    ]


def test_a_monitor_rule_seals_what_it_would_do_and_changes_nothing():
    run = a_run("rules: {trial: {tools: [email], then: block, mode: monitor}}")

    assert run.asks("email").verdict == "allow"
    [would] = run.steps("gate_decided")[0].data.would
    assert (would.rule, would.verdict) == ("trial", "block")


def test_an_agent_in_monitor_mode_keeps_only_the_promises():
    run = a_run(mode="monitor", ceilings={"calls": 3}).tainted()

    paid = run.asks("pay")

    assert (paid.verdict, [each.rule for each in paid.would]) == ("allow", ["taint"])
    assert run.asks("pay").verdict == "skip"
    assert run.asks("made_up").would[0].code == "tool_undeclared"
    assert run.asks("lookup").verdict == "park"


def test_only_an_immediate_rule_reaches_an_open_run():
    run = a_run()
    started_under = run.world.latest.digest
    run.world.latest = policy_with(
        "rules: {now: {tools: [email], then: block, immediate: true, reason: Stop.},"
        " later: {tools: [edit], then: block}}"
    )

    decision = run.asks("email")

    assert (decision.verdict, decision.reason) == ("block", "Stop.")
    assert (decision.policy, decision.tightened_by) == (started_under, run.world.latest.digest)
    assert run.asks("edit").verdict == "allow"


@pytest.mark.parametrize(
    ("halt", "verdicts"),
    [
        (HaltSet("tool", "email"), ["block", "allow", "allow"]),
        (HaltSet("agent", "a"), ["block"] * 3),
        (HaltSet("agent", "other"), ["allow"] * 3),
        (HaltSet("everything"), ["block"] * 3),
    ],
)
def test_a_halt_binds_what_it_names_even_in_monitor_mode(halt, verdicts):
    run = a_run(mode="monitor")
    run.world.halts = {7: halt}

    assert [
        each.verdict for each in (run.asks("email"), run.asks("lookup"), run.asks_turn())
    ] == verdicts


def test_another_model_is_refused_before_anything_is_held():
    run = a_run(models=["acme/small"])

    refused = run.asks_turn("large", estimate={"input_tokens": 9})

    assert (refused.code, refused.reason[-11:]) == ("model_not_allowed", "acme/small.")
    assert not run.steps("budget_reserved")
    run.world.token_models = ("other/*",)
    assert "No model is allowed by both" in run.asks_turn("small").reason


def test_a_pack_may_block_models_with_no_rate():
    assert a_run("rates: {unpriced: block}").asks_turn("free").code == "model_unpriced"
