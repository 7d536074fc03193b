import pytest

from fuseone.gate.commands.approving import withdraw
from fuseone.gate.errors import ConflictError, ForbiddenError, InvalidError
from tests.support.in_memory import a_run


def test_an_approval_binds_one_exact_call_and_is_used_once():
    run = a_run(unattended="read")
    asked = run.asks("test", {"n": 10})
    assert run.asks("test", {"n": 10.0}).approval == asked.approval

    run.answers(asked)

    assert run.asks("test", {"n": 1000}).approval != asked.approval
    assert run.asks("test", {"n": 10}).code == "approved"
    assert run.asks("test", {"n": 10}).verdict == "ask"


def test_a_waiting_run_takes_other_calls():
    run = a_run(unattended="read")
    asked = run.asks("email")

    assert run.calls("lookup").view.status == "waiting"
    assert run.answers(asked).view.status == "running"


def test_a_refused_call_stays_blocked():
    run = a_run(unattended="read")
    run.answers(run.asks("email"), "refuse")

    assert [run.asks("email").code for _ in range(2)] == ["approval_refused"] * 2


def test_a_withdrawn_question_may_be_asked_again():
    run = a_run(unattended="read")
    first = run.asks("email")

    withdraw(run.draft, first.step + 1)

    assert run.view.status == "running"
    assert run.asks("email").approval not in (None, first.approval)


def test_an_approval_expires_into_a_refusal_after_30_days():
    run = a_run(unattended="read")
    asked = run.asks("email")

    assert run.after(30 * 86_400 - 1).view.status == "waiting"
    assert run.after(1).asks("email").code == "approval_expired"
    with pytest.raises(ConflictError, match="expired"):
        run.answers(asked)


def test_an_approval_never_lifts_a_block():
    run = a_run(unattended="read")
    run.answers(run.asks("pay")).tainted()

    assert run.asks("pay").verdict == "block"


def test_the_starter_cannot_approve_unless_the_agent_says_so():
    run = a_run(unattended="read")
    with pytest.raises(ForbiddenError):
        run.answers(run.asks("email"), actor="bot")

    own = a_run(unattended="read", self_approval=True)
    own.answers(own.asks("email"), actor="bot")
    assert own.steps("approval_decided")[0].data.self_approved


def test_a_successor_bars_the_old_starter_and_whoever_else_could_drive_it():
    assert a_run().successor("ann", drives=False).state.starters == ("bot",)
    assert a_run().successor("cy").state.starters == ("bot", "cy")


def test_a_tool_approved_whole_lasts_until_the_next_outside_read():
    run = a_run().tainted()
    run.answers(run.asks("email", {"n": 1}), scope="tool")

    assert [run.asks("email", {"n": n}).verdict for n in (1, 2, 3)] == ["allow"] * 3
    assert run.asks("edit").verdict == "ask"
    assert run.calls("lookup", result=1, external=True).asks("email", {"n": 4}).verdict == "ask"


def test_a_tool_approved_whole_still_meets_a_rule_that_the_person_never_saw():
    run = a_run("rules: {big: {tools: [email], when: args.n > 9, then: ask}}").tainted()
    run.answers(run.asks("email", {"n": 1}), scope="tool")

    assert run.asks("email", {"n": 10}).rule == "big"


def test_only_a_write_can_be_approved_whole():
    run = a_run(unattended="read")

    with pytest.raises(InvalidError):
        run.answers(run.asks("pay"), scope="tool")


def test_a_run_that_ends_withdraws_its_questions():
    run = a_run(unattended="read")
    asked = run.asks("email")

    with pytest.raises(ConflictError, match="withdrawn"):
        run.cancelled().answers(asked)


def test_a_run_cannot_flood_the_queue():
    run = a_run(unattended="read")

    codes = [run.asks("email", {"n": n}).code for n in range(101)]

    assert codes[-2:] == ["needs_approval", "too_many_approvals"]


def test_approving_a_tool_whole_answers_its_other_waiting_calls():
    run = a_run().tainted()
    first, _, other = run.asks("email", {"n": 1}), run.asks("email", {"n": 2}), run.asks("edit")

    run.answers(first, scope="tool")

    assert run.view.approvals == (other.approval,)


def test_a_call_that_needs_no_approval_any_more_leaves_none_pending():
    run = a_run("rules: {early: {tools: [email], when: called.lookup == 0, then: ask}}")
    run.asks("email")

    assert run.calls("lookup").calls("email").view.status == "running"
