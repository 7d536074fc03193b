import pytest

from fuseone.gate.errors import ConflictError
from tests.support.in_memory import a_run

RESEARCH = {"name": "research", "tools": ["lookup"], "stops_when": "called.lookup >= 2"}
REVIEW = {"name": "review", "tools": ["search"], "optional": True, "skip_when": "tainted"}
SEND = {"name": "send", "tools": ["email"], "instruction": "Write."}


def staged(**start):
    return a_run(start=start, stages=[RESEARCH, REVIEW, SEND], instruction="Help.")


def statuses(run):
    return [stage.status for stage in run.view.stages]


def test_each_stage_has_its_own_reach():
    run = staged()

    assert statuses(run) == ["running", "pending", "pending"]
    assert run.asks("email").code == "tool_out_of_stage"


def test_the_gate_ends_a_stage_even_before_results_come():
    run = staged()

    verdicts = [run.asks("lookup").verdict for _ in range(3)]

    assert verdicts == ["allow", "allow", "block"]
    assert run.view.stage == "review"


def test_a_stage_is_skipped_on_its_condition_and_the_next_gives_its_instruction():
    run = staged(external=True).ends_stage("research")

    assert statuses(run) == ["done", "skipped", "running"]
    assert run.view.instruction == "Help.\n\nWrite."
    run.asks("email")
    assert statuses(run)[2] == "waiting"


def test_a_required_stages_failure_fails_the_run():
    run = staged().ends_stage("research", "failed")

    assert (run.view.status, run.view.stop.code) == ("failed", "stage_failed")
    assert statuses(run) == ["failed", "skipped", "skipped"]
    assert run.view.summary == "A required stage failed."


def test_an_optional_failure_is_stepped_over_and_the_summary_says_so():
    run = staged().turns(action="finish").ends_stage("review", "failed").turns(action="finish")

    assert run.view.summary == "Finished, but a stage failed."
    assert [stage.empty for stage in run.view.stages] == [False, True, False]


def test_finishing_early_says_that_a_stage_was_never_reached():
    assert staged().turns().finished().view.warnings == ("stage_skipped",)


def test_cancelling_leaves_finished_work_and_its_spend():
    run = staged().turns(usage={"input_tokens": 10}).ends_stage("research").cancelled()

    assert statuses(run) == ["done", "failed", "skipped"]
    assert [stage.cost for stage in run.view.stages] == ["0.000030", "0.000000", "0.000000"]


def test_a_turn_of_an_ended_stage_does_not_end_the_next():
    run = staged()
    turn = run.asks_turn()

    run.ends_stage("research").reports_turn(turn, action="finish", usage={"input_tokens": 1})

    assert (run.view.stage, run.view.stages[0].cost) == ("review", "0.000003")


def test_only_the_current_stage_can_be_ended_and_a_retry_changes_nothing():
    run = staged().ends_stage("research").ends_stage("research")

    assert run.view.stage == "review"
    with pytest.raises(ConflictError):
        run.ends_stage("send")


def test_after_the_last_stage_the_run_can_only_finish():
    run = a_run(stages=[SEND]).ends_stage("send")

    assert run.asks("email").code == "stages_over"
    assert run.turns(action="finish").view.status == "finished"
