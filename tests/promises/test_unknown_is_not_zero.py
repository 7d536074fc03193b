"""A turn is never free because its usage was missing, odd, or served under another name."""

import csv
import time

import pytest

from fuseone.service.jobs.deadlines import expire_due
from tests.support.driving import Run, ok
from tests.support.embedded import command, embedded

PACK = """
rates:
  currency: USD
  unpriced: block
  models:
    azure/desk-prod: &usual {input: 3, output: 15, cache_read: 0.3, cache_write_1h: 6}
    openai/gpt-4: *usual
    acme/*: *usual
agents:
  bot: {tools: [], allowance: 0.25}
  failing: {tools: []}
  slow: {tools: [], turn_deadline: 1s}
"""


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(PACK)) as site:
        yield site


def turn(site, model="acme/large", agent="bot", **result):
    """The run after one turn, and that turn's step."""
    run = Run.start(site.admin, agent)
    provider, model = model.split("/")
    result = result if "error" in result else {"action": "call", **result}
    return run.report_turn(run.ask_turn(model, provider), **result), run.steps()[-1]["data"]


def csv_row(site, agent, model):
    text = site.admin.get("/cost.csv", params={"agent": agent}).content.decode("utf-8-sig")
    (row,) = (row for row in csv.DictReader(text.splitlines()) if row["name"] == model)
    return row


@pytest.mark.parametrize(
    ("asked", "served"), [("azure/desk-prod", "gpt-4o-2024-08-06"), ("openai/gpt-4", "gpt-4-0613")]
)
def test_a_served_model_with_no_rate_is_priced_as_the_one_asked_for(site, asked, served):
    run, step = turn(site, asked, served_model=served, usage={"input_tokens": 1000})

    assert run["spend"]["cost"] == run["spend"]["estimated"] == "0.003000"
    assert (run["warnings"], step["estimated"]) == (["estimated_cost"], ["priced_as_asked"])


@pytest.mark.parametrize(
    ("format", "usage", "doubt"),
    [
        ("fuseone", None, "usage_missing"),
        ("fuseone", {}, "usage_missing"),
        ("openai-chat", {"prompt_tokens": 0, "completion_tokens": 0}, "usage_missing"),
        ("anthropic", {"input_tokens": None, "output_tokens": None}, "usage_missing"),
        ("anthropic", {"input_tokens": 10}, "usage_incomplete"),
        ("anthropic", {"prompt_tokens": 10, "completion_tokens": 1}, "usage_unreadable"),
        ("fuseone", {"input_tokens": 10, "outptu_tokens": 1}, "usage_unreadable"),
        ("fuseone", {"input_tokens": -1}, "usage_unreadable"),
        ("fuseone", {"input_tokens": True}, "usage_unreadable"),
        ("fuseone", {"input_tokens": 10**30}, "usage_unreadable"),
        ("bedrock", [1], "usage_unreadable"),
        ("gemini", "n/a", "usage_unreadable"),
    ],
)
def test_a_turn_that_cannot_be_counted_costs_its_hold(site, format, usage, doubt):
    given = {} if usage is None else {"usage": usage}
    run, step = turn(site, usage_format=format, **given)

    assert run["spend"]["cost"] == run["spend"]["estimated"] == "0.250000"
    assert (run["spend"]["held"], step["estimated"]) == ("0.000000", [doubt])


def test_usage_in_another_format_than_the_one_named_costs_more_than_the_hold_if_it_says_so(site):
    run, _ = turn(site, usage={"prompt_tokens": 100_000, "completion_tokens": 1000})

    assert run["spend"]["cost"] == run["spend"]["estimated"] == "0.315000"


ANSWER = {"input_tokens": 20_000, "output_tokens": 500}
COMPACTION = {"type": "compaction", "input_tokens": 150_000, "output_tokens": 3000}


@pytest.mark.parametrize(
    ("format", "usage", "cost"),
    [
        ("anthropic", ANSWER | {"iterations": [COMPACTION, {"type": "message", **ANSWER}]}, 0.5625),
        ("anthropic", ANSWER | {"iterations": [COMPACTION]}, 0.5625),
        (
            "bedrock",
            {"inputTokens": 0, "outputTokens": 0, "cacheWriteInputTokens": 100_000}
            | {"cacheDetails": [{"ttl": "1h", "inputTokens": 100_000}]},
            0.60,
        ),
        (
            "gemini",
            {"prompt_token_count": 1000, "cached_content_token_count": 500}
            | {"candidates_token_count": 60, "thoughts_token_count": 40, "traffic_type": None},
            0.00315,
        ),
        (
            "openai-chat",  # as xAI answers: reasoning is billed on top of the completion
            {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1150}
            | {"completion_tokens_details": {"reasoning_tokens": 50}},
            0.00525,
        ),
        ("openai-chat", {"prompt_tokens": "1000", "completion_tokens": 100.0}, 0.0045),
    ],
)
def test_all_that_was_billed_is_read_and_is_no_estimate(site, format, usage, cost):
    run, _ = turn(site, usage_format=format, usage=usage)

    assert (float(run["spend"]["cost"]), run["warnings"]) == (cost, [])
    assert "estimated" not in run["spend"]


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"prompt_tokens": 400, "prompt_tokens_details": {"cached_tokens": 7000}}, "0.003300"),
        ({"prompt_tokens": 400, "total_tokens": 1400}, "0.016200"),
    ],
)
def test_usage_that_does_not_add_up_costs_its_dearer_reading(site, usage, cost):
    run, step = turn(site, usage_format="openai-chat", usage={"completion_tokens": 0, **usage})

    assert run["spend"]["cost"] == run["spend"]["estimated"] == cost
    assert step["estimated"] == ["usage_inconsistent"]


def test_a_parent_and_the_run_list_show_an_estimate(site):
    parent = Run.start(site.admin, "bot")
    child = Run.start(site.admin, "bot", parent=parent.id)
    child.report_turn(child.ask_turn("large", "acme"), action="call")

    assert parent.get()["spend"]["estimated"] == "0.250000"
    (line,) = ok(site.admin.get("/v1/runs", params={"search": child.id}))["runs"]
    assert line["estimated"] == "0.250000"
    assert "No usage came" in site.admin.get(f"/runs/{child.id}").text


def test_cost_counts_the_tokens_of_a_failed_turn(site):
    error = {"code": "overloaded", "retrying": True}
    turn(site, agent="failing", error=error, usage={"input_tokens": 1000, "output_tokens": 10})
    turn(site, agent="failing", error=error)

    row = csv_row(site, "failing", "acme/large")
    assert (row["input_tokens"], row["output_tokens"], row["cost"]) == ("1000", "10", "0.003150")
    assert (row["turns"], row["estimated_turns"]) == ("2", "0")


def test_a_failure_that_may_have_been_billed_costs_its_hold(site):
    run, _ = turn(site, error={"code": "timeout", "retrying": True}, estimated=True)

    assert run["spend"]["cost"] == run["spend"]["estimated"] == "0.250000"


def test_an_overdue_turn_is_an_estimate_with_tokens_until_its_result_comes(site):
    run = Run.start(site.admin, "slow")
    asked = run.ask_turn("large", "acme", estimate={"input_tokens": 1000, "output_tokens": 100})
    time.sleep(1)  # the shortest deadline that a pack can set
    site.do(expire_due, {})

    row = csv_row(site, "slow", "acme/large")
    assert (row["input_tokens"], row["output_tokens"]) == ("1000", "100")
    assert (row["estimated_turns"], row["estimated_cost"]) == ("1", "0.004500")
    assert run.get()["spend"]["estimated"] == "0.004500"
    assert "of this is an estimate" in site.admin.get("/cost?agent=slow").text

    assert command(site.installation, "verify").exit_code == 0

    late = run.report_turn(asked, action="call", usage={"input_tokens": 10})

    row = csv_row(site, "slow", "acme/large")
    assert (row["input_tokens"], row["output_tokens"], row["estimated_turns"]) == ("10", "0", "0")
    assert "estimated" not in late["spend"]
    assert "of this is an estimate" not in site.admin.get("/cost?agent=slow").text


TIERED = """
rates:
  models:
    google/pro:
      input: 2
      output: 12
      cache_read: 0.2
      above: {200000: {input: 4, output: 18, cache_read: 0.4}, "1_000_000": {input: 8, output: 9}}
      fees: {web_search: 0.01, web_fetch: 0}
agents:
  bot: {tools: [], ceilings: {cost: 100}}
"""


@pytest.fixture(scope="module")
def tiered(install_for_module):
    with embedded(install_for_module(TIERED)) as site:
        yield site


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"input_tokens": 200_000, "output_tokens": 1000}, "0.412000"),
        ({"input_tokens": 300_000, "output_tokens": 1000}, "1.218000"),
        ({"input_tokens": 1, "cache_read_tokens": 200_000}, "0.080004"),
        ({"input_tokens": 1, "cache_read_tokens": 1_000_000}, "8.000008"),
    ],
)
def test_a_long_prompt_prices_the_whole_turn_at_its_tier(tiered, usage, cost):
    assert turn(tiered, "google/pro", usage=usage)[0]["spend"]["cost"] == cost


def test_a_hold_and_the_policy_page_know_the_tiers(tiered):
    run = Run.start(tiered.admin, "bot")

    assert run.ask_turn("pro", "google", estimate={"input_tokens": 300_000})["hold"] == "1.200000"
    assert "above 200,000" in tiered.admin.get(f"/policies/{run.get()['policy']}").text


def test_a_providers_own_tools_cost_their_fees(tiered):
    uses = {"web_search_requests": 10, "web_fetch_requests": 3}
    usage = {"input_tokens": 1000, "output_tokens": 0, "server_tool_use": uses}
    read, _ = turn(tiered, "google/pro", usage=usage, usage_format="anthropic")
    told, step = turn(
        tiered,
        "google/pro",
        usage={"input_tokens": 1000},
        provider_tools={"web_search": 10, "code_interpreter": 1},
    )

    assert (read["spend"]["cost"], read["warnings"]) == ("0.102000", [])
    assert (told["spend"]["cost"], step["estimated"]) == ("0.102000", ["fee_missing"])


def test_a_failed_turn_on_a_model_with_no_rate_is_flagged(install):
    with embedded(install("agents: {bot: {tools: []}}")) as site:
        run, _ = turn(site, error={"code": "overloaded"}, usage={"input_tokens": 7})

        assert run["warnings"] == ["unpriced_model"]
        assert csv_row(site, "bot", "acme/large")["unpriced_turns"] == "1"
