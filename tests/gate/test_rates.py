"""Tiers and fees in a pack, and that replay and policy tests price a turn as the service does."""

import pytest

from fuseone.gate.policy_tests.running import run_tests
from fuseone.policy.loading import check_pack
from tests.support.in_memory import policy_with, run_under

RATES = """
rates:
  models:
    acme/pro: {input: 2, output: 12, above: {1000: {input: 4000, output: 18}}, fees: {search: 1}}
"""
COSTLY = {
    "a tier": {"usage": {"input_tokens": 1001}},
    "fees": {"usage": {"input_tokens": 1}, "provider_tools": {"search": 4}},
    "another served name": {"usage": {"input_tokens": 1001}, "served_model": "pro-0613"},
    "no usage": {"usage": {}},
    "odd usage": {
        "usage_format": "openai-chat",
        "usage": {"prompt_tokens": 4, "prompt_tokens_details": {"cached_tokens": 1000}},
    },
}
FAILED = {"error": {"code": "timeout", "retrying": True}, "estimated": True}
AGENT = {"ceilings": {"cost": 3}, "allowance": 3}


@pytest.mark.parametrize(
    "result", [*COSTLY.values(), FAILED, None], ids=[*COSTLY, "failed", "late"]
)
def test_replay_under_the_same_pack_changes_nothing_and_a_cheaper_draft_shows(result):
    run = run_under(policy_with(RATES, **AGENT))
    turn = run.asks_turn("pro")
    if result:
        run.reports_turn(turn, **result)
    else:
        run.after(600)
    assert run.asks_turn("pro").verdict == "park"
    free = "rates: {models: {acme/pro: {input: 0, output: 0}}}"

    assert run.replayed(policy_with(RATES, **AGENT)).changes == run.replayed().changes == []
    assert len(run.replayed(policy_with(free, **AGENT | {"allowance": 1})).changes) == 1


@pytest.mark.parametrize("case", COSTLY)
def test_a_policy_test_reaches_the_ceiling_by_the_same_turns(case):
    steps = [{"turn": "acme/pro", **COSTLY[case]}, {"turn": "acme/pro", "expect": "park"}]
    files = {"p.yaml": f"agents: {{a: {AGENT | {'tools': []}}}}{RATES}"}

    (result,) = run_tests(
        files | {"p_test.yaml": f"agent: a\ntests: {{t: {{steps: {steps}}}}}"}
    ).outcomes

    assert not result.failure


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("above: {200k: {input: 1, output: 1}}", "a whole number"),
        ("above: {1000: {input: 1}}", "'output' is missing"),
        ("above: {1000: {input: 1, output: 1}, 1_000: {input: 2, output: 2}}", "two tiers"),
        ("above: {1000: {input: 1, output: 1, fees: {}}}", "unknown key 'fees'"),
        ("above: [1000]", "a mapping"),
        ("fees: {web_search: $0.01}", "no currency sign"),
    ],
)
def test_a_mistake_in_a_tier_or_fee_is_named(more, said):
    pack = (
        f"agents: {{a: {{tools: []}}}}\nrates: {{models: {{a/b: {{input: 1, output: 1, {more}}}}}}}"
    )

    assert any(said in str(problem) for problem in check_pack({"p.yaml": pack}))
