import pytest

from fuseone.gate.errors import ConflictError, ForbiddenError, InvalidError
from tests.support.in_memory import a_run, plain


def test_held_money_cannot_be_spent_again():
    run = a_run(ceilings={"cost": 1}).spent("0.60").holding("0.30")

    assert run.asks("lookup", cost="0.100001").code == "ceiling_held"
    assert run.view.status == "running"
    assert run.asks("lookup", cost="0.10").verdict == "allow"


def test_a_settled_hold_makes_room():
    run = a_run(ceilings={"cost": 1})
    run.reports(run.asks("lookup", cost="0.90"), result=1, cost="0.10")

    assert run.asks("lookup", cost="0.80").verdict == "allow"
    assert (run.view.spend.cost, run.view.spend.held) == ("0.100000", "0.800000")


def test_a_refusal_carries_the_figures_and_parks():
    run = a_run(ceilings={"cost": 1}).spent("0.60").holding("0.10")

    refused = run.asks("lookup", cost="0.41")

    assert (refused.verdict, refused.rule, refused.code) == ("park", "ceiling", "ceiling_reached")
    assert plain(refused.ceiling) == {
        "axis": "cost",
        "limit": "1.000000",
        "spent": "0.600000",
        "held": "0.100000",
        "estimate": "0.410000",
    }
    assert run.view.stop.ceiling == refused.ceiling
    assert run.asks("lookup").verdict == "park"


def test_a_call_with_no_figures_costs_what_its_tool_does():
    assert a_run().calls("pay").view.spend.cost == "0.020000"


def test_an_overrun_is_recorded_in_full_and_closes_admission():
    run = a_run(ceilings={"cost": 1})
    run.reports(run.asks("lookup", cost="0.10"), result="kept", cost="3")

    assert run.view.spend.cost == "3.000000"
    assert run.steps("tool_answered")[0].data.result.size == len('"kept"')
    assert run.asks("lookup").code == "ceiling_reached"


def test_the_last_turn_may_still_have_its_call():
    run = a_run(ceilings={"turns": 2}).turns().turns()

    assert run.asks("lookup").verdict == "allow"
    assert run.asks_turn().ceiling.axis == "turns"


def test_the_calls_ceiling_counts_releases_only():
    run = a_run(ceilings={"calls": 1})
    run.asks("made_up")

    assert run.asks("lookup").verdict == "allow"
    assert run.asks("lookup").ceiling.axis == "calls"


def test_tokens_are_held_even_for_a_model_with_no_rate():
    run = a_run(ceilings={"tokens": 100})

    assert run.asks_turn("free", estimate={"input_tokens": 60}).unpriced
    assert run.asks_turn("free", estimate={"input_tokens": 41}).code == "ceiling_held"
    assert run.asks_turn("free", estimate={"input_tokens": 101}).verdict == "park"


def test_a_loop_of_refusals_ends_and_stops_growing_the_trail():
    run = a_run(ceilings={"steps": 10})

    verdicts = [run.asks("made_up").verdict for _ in range(50)]

    assert verdicts == ["block"] * 9 + ["park"] * 41
    assert run.state.seq == 12


def test_a_ceiling_at_submission_replaces_the_default_up_to_the_maximum():
    agent = {"ceilings": {"cost": 5}, "max_ceilings": {"cost": 8}}

    assert a_run(start={"ceilings": {"cost": 8}}, **agent).view.ceilings.cost == "8.000000"
    with pytest.raises(InvalidError, match=r"at most 8\.00"):
        a_run(start={"ceilings": {"cost": "8.01"}}, **agent)


def test_items_times_the_allowance_give_the_ceiling():
    view = a_run(start={"items": 2}, allowance=10).view

    assert view.ceilings.cost == "25.000000"
    assert view.ceiling_calculation.endswith("1.25 = 25.00")
    assert not a_run(
        start={"items": 2, "ceilings": {"cost": 3}}, allowance=10
    ).view.ceiling_calculation


@pytest.mark.parametrize(
    ("spent", "verdict", "hold"),
    [
        ("0", "allow", "10.000000"),
        ("19", "allow", "6.000000"),
        ("24", "allow", "1.000000"),
        ("24.01", "park", None),
    ],
)
def test_a_turn_with_no_estimate_holds_its_allowance_or_what_remains(spent, verdict, hold):
    decision = a_run(start={"items": 2}, allowance=10).spent(spent).asks_turn()

    assert (decision.verdict, decision.hold) == (verdict, hold)


def test_an_output_cap_is_told_and_bounds_the_hold():
    decision = a_run(max_output_tokens=100).asks_turn(
        estimate={"input_tokens": 1000, "output_tokens": 5000}
    )

    assert (decision.max_output_tokens, decision.hold) == (100, "0.004500")


def test_raising_a_ceiling_goes_on_with_the_same_run_and_names_the_approver():
    run = a_run(ceilings={"cost": 1}).spent("1")
    run.asks("lookup")

    with pytest.raises(ForbiddenError):
        run.resumed("bot", ceilings={"cost": 80})
    run.resumed("ann", ceilings={"cost": 80})

    assert run.steps("run_resumed")[0].actor == "ann"
    assert (run.view.ceilings.cost, run.view.spend.cost) == ("80.000000", "1.000000")
    assert run.asks("lookup").verdict == "allow"


def test_a_run_that_is_not_parked_has_nothing_to_resume():
    with pytest.raises(ConflictError):
        a_run().resumed()


def test_the_threshold_asks_once_for_the_whole_run():
    run = a_run(ask_at="1.50").spent("1.49")
    assert run.asks("lookup").verdict == "allow"

    asked = run.spent("0.01").asks("lookup")

    assert "spent 1.50 and has 3.50 left" in asked.reason
    assert run.asks_turn().approval == asked.approval
    assert run.view.status == "waiting"
    assert run.answers(asked).spent("2").asks("lookup").verdict == "allow"


def test_refusing_the_threshold_parks_the_run_until_it_is_resumed():
    run = a_run(ask_at=1).spent("1")

    run.answers(run.asks_turn(), "refuse")

    assert run.view.stop.code == "spend_refused"
    assert run.resumed().asks_turn().verdict == "allow"


def test_an_approval_does_not_lift_a_ceiling():
    run = a_run(unattended="read", ceilings={"cost": 1})
    run.answers(run.asks("pay")).spent("1")

    assert run.asks("pay").verdict == "park"


def test_the_last_continuation_ends_before_the_turns_ceiling_that_was_made_to_fit_it():
    run = a_run(continuations={"max": 1, "turns": 2})
    for _ in range(4):
        run.turns()

    assert run.asks_turn().code == "continuations_used"


def test_continuations_are_counted_then_the_run_parks_until_a_retry():
    run = a_run(continuations={"turns": 2}, ceilings={"turns": 100})
    for _ in range(8):
        run.turns()

    assert [step.data.continuation for step in run.steps("run_continued")] == [1, 2, 3]
    assert run.asks_turn().code == "continuations_used"
    with pytest.raises(ConflictError, match="Retry"):
        run.resumed()
    assert run.resumed(new_attempt=True).turns().view.attempt == 2


def test_a_spent_allowance_continues_with_its_own_settlement():
    run = a_run(continuations=True, allowance=1).turns("small", usage={"input_tokens": 10**6})

    assert run.asks_turn().hold == "1.000000"
    [continued] = run.steps("run_continued")
    assert (continued.data.used_up, continued.data.cost_micros) == ("allowance", 10**6)


def test_an_overrun_of_tokens_closes_admission_to_paid_calls_too():
    run = a_run(ceilings={"tokens": 10})

    assert run.turns(usage={"input_tokens": 10}).asks("pay").verdict == "allow"
    assert (
        a_run(ceilings={"tokens": 10}).turns(usage={"input_tokens": 11}).asks("pay").verdict
        == "park"
    )


@pytest.mark.parametrize(
    ("agent", "turns"),
    [({}, 8), ({"ceilings": {"turns": 5}}, 5), ({"max_ceilings": {"turns": 6}}, 6)],
)
def test_a_retry_adds_an_attempts_turns_to_the_default_ceiling_only(agent, turns):
    run = a_run(continuations={"max": 1, "turns": 2}, **agent).turns().turns().turns().turns()
    assert run.asks_turn().verdict == "park"

    assert run.resumed(new_attempt=True).view.ceilings.turns == turns
    assert run.asks_turn().verdict == "allow"


def test_a_raise_that_was_meant_as_an_addition_is_refused():
    run = a_run(ceilings={"calls": 2})
    assert [run.asks("lookup").verdict for _ in range(3)] == ["allow", "allow", "park"]

    with pytest.raises(InvalidError, match="Give a new total"):
        run.resumed(ceilings={"calls": 1})
    assert run.view.status == "parked"
