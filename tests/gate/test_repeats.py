"""Identity, retries under one id, deadlines and stalls."""

import pytest

from fuseone.gate import requests
from fuseone.gate.commands.reporting import heartbeat, record_outcome
from fuseone.gate.errors import ConflictError, NotFoundError
from fuseone.trail.acts import HaltSet
from tests.support.in_memory import a_run


def test_an_equal_write_is_skipped_and_an_equal_read_is_not():
    run = a_run().calls("email", {"to": "kim", "n": 1}).calls("lookup")

    skipped = run.asks("email", {"n": 1.0, "to": "kim"})

    assert (skipped.verdict, skipped.code, skipped.because) == ("skip", "already_done", (4,))
    assert run.asks("lookup").verdict == "allow"


def test_a_write_with_no_result_or_an_error_may_have_happened():
    run = a_run()
    paid = run.asks("pay")

    assert run.asks("pay").code == "outcome_unknown"
    assert run.reports(paid, error={"code": "timeout"}).asks("pay").code == "outcome_unknown"
    assert run.finished().view.warnings == ("outcome_unknown",)


def test_an_error_with_no_effect_costs_nothing_and_lets_the_call_run_again():
    run = a_run().calls("pay", error={"code": "declined", "no_effect": True})

    assert run.view.spend.cost == "0.000000"
    assert run.asks("pay").verdict == "allow"


def test_repeat_settings():
    run = a_run().calls("test").calls("test").calls("edit")

    assert run.asks("edit").verdict == "skip"
    assert run.calls("test").asks("edit").verdict == "allow"
    assert run.calls("test").asks("edit").code == "outcome_unknown"


def test_a_retry_gets_the_same_answer_and_seals_nothing():
    run = a_run()
    first = run.asks("email", {"a": 1, "b": 2}, id="x")

    again = run.asks("email", {"b": 2, "a": 1}, id="x")

    assert (again.verdict, again.step, again.replayed) == ("allow", first.step, True)
    assert run.state.seq == 4


@pytest.mark.parametrize(
    "change", [{"arguments": {"a": 2}}, {"cost": "1"}, {"key": "k"}, {"tool": "edit"}]
)
def test_the_same_id_with_another_body_is_a_conflict(change):
    run = a_run()
    run.asks("email", {"a": 1}, id="x")

    with pytest.raises(ConflictError):
        run.asks(**{"tool": "email", "arguments": {"a": 1}, "id": "x", **change})


def halt(run, _):
    run.world.halts = {3: HaltSet("everything")}


@pytest.mark.parametrize(
    ("event", "code"),
    [
        (lambda run, call: run.reports(call), "already_done"),
        (lambda run, call: run.reports(call, error={}), "outcome_unknown"),
        (lambda run, call: run.after(300), "outcome_unknown"),
        (lambda run, call: run.cancelled(), "run_cancelled"),
        (halt, "halted"),
    ],
)
def test_an_allow_is_repeated_only_while_its_call_is_open(event, code):
    run = a_run()
    event(run, run.asks("lookup", id="x"))

    again = run.asks("lookup", id="x")

    assert again.verdict != "allow"
    assert again.code == code


def test_a_result_reported_twice_counts_once():
    run = a_run()
    call = run.asks("lookup")

    run.reports(call, result=1, cost=1).reports(call, result=1, cost=1)

    assert run.view.spend.cost == "1.000000"
    with pytest.raises(ConflictError):
        run.reports(call, result=2)


def test_only_a_released_call_can_have_a_result():
    run = a_run()

    with pytest.raises(ConflictError):
        run.reports(run.asks("made_up"))
    with pytest.raises(NotFoundError):
        run.reports(run.asks_turn())


def test_a_deadline_settles_at_the_estimate_and_a_late_result_corrects_it():
    run = a_run()
    call = run.asks("pay", cost="0.50")

    assert run.after(299.9).view.spend.held == "0.500000"
    assert (run.after(0.1).view.spend.cost, run.view.spend.held) == ("0.500000", "0.000000")
    assert run.view.warnings == ("outcome_unknown",)
    run.cancelled().reports(call, result="paid", cost="0.20")
    assert (run.view.spend.cost, run.view.warnings) == ("0.200000", ())
    assert run.steps("tool_answered")[0].data.late


@pytest.mark.parametrize(("happened", "code"), [(True, "already_done"), (False, "allowed")])
def test_a_person_records_what_really_happened(happened, code):
    run = a_run()
    call = run.asks("pay")
    outcome = requests.RecordOutcome(happened=happened)
    with pytest.raises(ConflictError):
        record_outcome(run.draft, call.id, outcome)

    run.after(300).by("ann", record_outcome, call.id, outcome)

    assert run.asks("pay").code == code


def test_heartbeats_extend_a_deadline_up_to_its_cap():
    run = a_run("tools: {slow: {effect: write, deadline: 10s, max_deadline: 25s}}")
    call = run.asks("slow")

    beats = [heartbeat(run.after(6).draft, call.id, "call", run.world) for _ in range(5)]

    assert [beat.action for beat in beats] == ["continue"] * 4 + ["stop"]
    assert beats[-1].code == "deadline_passed"
    assert beats[2].deadline == beats[3].deadline


@pytest.mark.parametrize(
    ("event", "code"), [(lambda run, _: run.cancelled(), "cancelled"), (halt, "halted")]
)
def test_a_heartbeat_tells_the_worker_to_stop(event, code):
    run = a_run()
    turn = run.asks_turn()
    event(run, turn)

    beat = heartbeat(run.draft, turn.id, "turn", run.world)

    assert (beat.action, beat.code) == ("stop", code)


def searches(run, count, **report):
    for number in range(count):
        run.calls("search", {"q": f"{run.state.seq}-{number}"}, **{"result": [], **report})
    return run


def test_three_equal_results_park_the_run_with_five_facts():
    run = a_run().calls("search", {"q": 1}, result={"a": 1, "b": 2}).turns()
    run.calls("search", {"q": 2}, result={"b": 2, "a": 1}, cache_hit=True).turns()
    assert run.view.status == "running"

    run.calls("search", {"q": 3}, result={"a": 1, "b": 2}, cache_hit=True)

    stall, last = run.steps("run_parked")[0].data.stall, run.steps("tool_answered")[-1].data.result
    assert (stall.tool, stall.calls, stall.size, stall.cache_hits) == ("search", 3, 16, 2)
    assert stall.digest == last.digest
    assert run.asks_turn().code == "investigation_stalled"
    assert run.asks_turn().reason.startswith("search gave the same result 3 times")


@pytest.mark.parametrize(
    "between",
    [
        lambda run: run.calls("search", error={}),
        lambda run: run.calls("search", result=[], truncated=True),
        lambda run: run.calls("lookup"),
        lambda run: run.messaged(),
    ],
)
def test_what_breaks_a_series(between):
    assert searches(between(searches(a_run(), 2)), 2).view.status == "running"


def test_polling_is_no_stall():
    run = a_run()
    for progress in (10, 40, 90):
        run.calls("lookup", result=progress)
    for _ in range(5):
        run.calls("status", result="working")

    assert run.view.status == "running"


def test_an_alternating_loop_stalls_on_the_third_equal_read():
    run = a_run()
    for tool in ("lookup", "search", "lookup", "search"):
        run.calls(tool, result=tool)
    assert run.view.status == "running"

    assert run.calls("lookup", result="lookup").view.stop.stall.tool == "lookup"


def test_a_write_between_equal_reads_is_progress():
    run = a_run()
    for _ in range(4):
        run.calls("lookup", result=1).calls("test")

    assert run.view.status == "running"


def test_a_resume_starts_the_count_again():
    run = searches(searches(a_run(), 3).resumed(), 2)

    assert run.view.status == "running"
    assert searches(run, 1).view.status == "parked"


def test_on_stall_block_refuses_the_tool_until_the_agent_does_something_else():
    run = searches(a_run(on_stall="block"), 3)

    refused = run.asks("search")

    assert (refused.verdict, refused.rule, len(refused.because)) == ("block", "stall", 3)
    assert run.turns().asks("search").verdict == "block"
    assert run.calls("lookup").asks("search").verdict == "allow"


def test_a_keyed_call_that_came_to_nothing_does_not_hide_an_equal_one_that_paid():
    run = a_run().calls("pay")

    run.reports(run.asks("pay", key="k"), error={"no_effect": True})

    assert run.asks("pay").code == "already_done"


def test_a_delayed_retry_of_an_older_report_is_not_news():
    run = a_run()
    call = run.asks("pay")

    for error in ({"no_effect": True}, {"code": "timeout"}, {"no_effect": True}):
        run.reports(call, error=error)

    assert run.asks("pay").code == "outcome_unknown"


def test_a_result_is_accepted_after_a_person_recorded_the_outcome():
    run = a_run()
    call = run.asks("pay")
    run.after(300).by("ann", record_outcome, call.id, requests.RecordOutcome(happened=True))

    run.reports(call, result="paid", cost=3, external=True)

    assert (run.view.spend.cost, run.view.tainted) == ("3.000000", True)


@pytest.mark.parametrize(
    ("code", "sealed"), [(404, "404"), ("-32602", "-32602"), ("kim@example.com", "error")]
)
def test_any_error_code_is_accepted_and_only_a_plain_one_sealed(code, sealed):
    run = a_run().calls("lookup", error={"code": code})

    assert run.steps("tool_answered")[0].data.error.code == sealed
    assert sealed != "error" or code.encode() in run.draft.contents[-1][2]
