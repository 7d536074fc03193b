import pytest

from fuseone.gate.commands.ending import finish
from fuseone.gate.errors import ConflictError
from fuseone.trail.values import Json
from tests.support.in_memory import a_run

# 1,000 input tokens of which 800 were cached, and 100 of output, as each provider says it.
USAGE = {
    "fuseone": {"input_tokens": 200, "cache_read_tokens": 800, "output_tokens": 100},
    "openai-chat": {
        "prompt_tokens": 1000,
        "prompt_tokens_details": {"cached_tokens": 800, "audio_tokens": None},
        "completion_tokens": 100,
        "completion_tokens_details": {"reasoning_tokens": 40},
    },
    "openai-responses": {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 800},
        "output_tokens": 100,
    },
    "anthropic": {
        "input_tokens": 200,
        "cache_read_input_tokens": 800,
        "cache_creation_input_tokens": None,
        "cache_creation": None,
        "output_tokens": 100,
        "service_tier": "standard",
    },
    "bedrock": {"inputTokens": 200, "cacheReadInputTokens": 800, "outputTokens": 100},
    "gemini": {
        "promptTokenCount": 990,
        "cachedContentTokenCount": 800,
        "toolUsePromptTokenCount": 10,
        "candidatesTokenCount": 70,
        "thoughtsTokenCount": 30,
    },
}


@pytest.mark.parametrize("format", USAGE)
def test_cached_tokens_are_billed_once_in_every_format(format):
    spend = a_run().turns(usage=USAGE[format], usage_format=format).view.spend

    assert (spend.cost, spend.tokens) == ("0.002340", 1100)


@pytest.mark.parametrize(
    ("format", "usage", "cost"),
    [
        (
            "openai-chat",
            {"prompt_tokens": 400, "prompt_tokens_details": {"cache_write_tokens": 300}},
            "0.001425",
        ),
        ("bedrock", {"inputTokens": 100, "cacheWriteInputTokens": 300}, "0.001425"),
        (
            "anthropic",
            {
                "input_tokens": 0,
                "cache_creation_input_tokens": 300,
                "cache_creation": {
                    "ephemeral_5m_input_tokens": 200,
                    "ephemeral_1h_input_tokens": 100,
                },
            },
            "0.001350",
        ),
        ("fuseone", {"cache_read_tokens": 1, "cache_write_tokens": 1}, "0.000005"),
    ],
)
def test_cache_writes_have_their_own_rates_and_a_cost_is_rounded_up_once(format, usage, cost):
    assert a_run().turns(usage=usage, usage_format=format).view.spend.cost == cost


def test_the_served_model_is_priced_and_the_asked_one_kept():
    run = a_run().turns(
        "large", served_model="small", usage={"input_tokens": 7}, reported_cost="0.5"
    )

    proposed = run.steps("model_proposed")[0].data
    assert (proposed.model, proposed.served_model, proposed.cost_micros) == ("large", "small", 7)
    assert (proposed.reported_cost_micros, run.view.warnings) == (500_000, ("cost_differs",))


def test_a_model_with_no_rate_is_free_and_marked_once():
    run = a_run().turns("free", usage={"input_tokens": 9}).turns("free")

    assert all(step.data.unpriced for step in run.steps("model_proposed"))
    assert (run.view.spend.cost, run.view.warnings) == ("0.000000", ("unpriced_model",))


def test_text_parks_and_a_reply_does_not():
    run = a_run().turns(action="reply").messaged()

    assert run.view.status == "running"
    assert run.turns(action="text").view.stop.code == "no_action"
    with pytest.raises(ConflictError):
        run.finished()


def test_a_finishing_turn_keeps_its_output_as_the_answer():
    run = a_run().turns(action="finish", output="Done.", partial=True)

    assert run.steps("run_finished")[0].data.answer.size == len('"Done."')
    assert run.view.summary == "Finished, but a turn was cut short."
    assert run.asks("lookup").code == "run_finished"


def test_an_answer_after_the_finish_is_kept_once():
    run = a_run().turns(action="finish")

    for _ in range(2):
        finish(run.draft, Json.of("Done."), run.world)

    assert len(run.steps("answer_given")) == 1


def test_a_provider_failure_parks_unless_the_caller_is_retrying():
    run = a_run(allowance=1).turns(error={"code": "overloaded", "retrying": True})
    assert (run.view.status, run.view.spend.held) == ("running", "0.000000")

    run.turns(error={"code": "rejected_key"})

    assert (run.view.stop.code, run.view.waits_for) == ("provider_failed", "provider")
    assert [step.data.code for step in run.steps("provider_failed")] == [
        "overloaded",
        "rejected_key",
    ]


def test_a_silent_provider_costs_the_hold_until_it_answers():
    run = a_run(allowance=1)
    turn = run.asks_turn()

    assert run.after(600).view.spend.cost == "1.000000"
    assert run.reports_turn(turn, usage={"input_tokens": 1}).view.spend.cost == "0.000003"


def test_spend_is_attributed_to_the_participant():
    run = a_run().spent("1")
    run.reports(run.asks("lookup", participant="critic"), result=1, cost="2")

    assert run.view.by_participant == {"bot": "1.000000", "critic": "2.000000"}


@pytest.mark.parametrize(
    ("served", "cost"),
    [
        ("large-20250929", "0.000003"),
        ("large-mini", "0.000003"),
        ("acme/small", "0.000001"),
        ("acme/large-2025-09-29", "0.000003"),
    ],
)
def test_a_served_name_may_carry_a_date_or_its_provider(served, cost):
    assert a_run().turns(served_model=served, usage={"input_tokens": 1}).view.spend.cost == cost
