"""Children, successors and sleep."""

from datetime import timedelta

import pytest

from fuseone.gate.commands.steering import sleep
from fuseone.gate.errors import ConflictError
from fuseone.gate.requests import Sleep
from fuseone.trail.acts import HaltSet
from fuseone.trail.seal import to_datetime
from tests.support.in_memory import a_run, policy_with


def test_children_draw_on_every_ancestors_ceiling():
    parent = a_run(start={"ceilings": {"cost": 1}})
    one, two = parent.child().spent("0.5"), parent.child().child().holding("0.3")

    assert (parent.view.spend.cost, parent.view.spend.held) == ("0.500000", "0.300000")
    assert parent.asks("lookup", cost="0.21").code == "ceiling_held"
    assert one.asks("lookup", cost="0.2").verdict == "allow"
    assert two.asks("lookup", cost="0.51").ceiling.run == parent.id
    assert parent.id in two.view.stop.next


def test_taint_goes_down_at_the_start_and_up_at_once():
    parent = a_run()
    child = parent.child()

    child.child().asks("fetch")

    assert [run.asks("email").rule for run in (parent, child, parent.child())] == ["taint"] * 3
    assert parent.steps("run_tainted")[0].data.source.run == child.id


def test_labels_travel_too():
    parent = a_run("tools: {profile: {effect: read, labels: [personal_data]}}")

    parent.child().calls("profile")

    assert parent.child().view.labels == ("personal_data",)


def test_a_write_is_released_once_in_a_family():
    parent = a_run().calls("email", {"n": 1})
    one, two = parent.child(), parent.child()
    one.asks("email", {"n": 2})

    assert one.asks("email", {"n": 1}).earlier.run == parent.id
    assert [run.asks("email", {"n": 2}).code for run in (two, parent)] == ["outcome_unknown"] * 2


def test_a_result_handed_over_from_a_tainted_relative_taints():
    parent = a_run()
    one, two = parent.child(), parent.child()
    one.calls("email", result="reply", external=True)

    assert two.asks("email").code == "already_done"
    assert two.view.tainted


def test_children_are_limited_in_number_and_depth():
    parent = a_run(max_children=1, max_depth=2)
    grandchild = parent.child().child()

    with pytest.raises(ConflictError, match="max_children"):
        parent.child()
    with pytest.raises(ConflictError, match="max_depth"):
        grandchild.child()


def test_cancelling_takes_the_children_that_are_still_going():
    parent = a_run()
    done, going = parent.child().finished(), parent.child().child()

    parent.cancelled()

    assert (done.view.status, going.view.stop.code) == ("finished", "parent_cancelled")


def test_a_successor_has_todays_policy_and_the_old_runs_burdens():
    old = a_run().calls("test").calls("email").calls("edit").tainted().spent("1")
    old.world.latest = policy_with(deny=["search"])

    new = old.successor()

    assert old.view.stop.code == "succeeded"
    assert new.steps()[0].data.predecessor.seal == old.state.seal.hex()
    assert (new.view.spend.cost, new.view.tainted) == ("0.000000", True)
    assert new.asks("search").verdict == "block"
    assert [new.successor().asks("email").code] == ["already_done"]
    with pytest.raises(ConflictError):
        old.successor()


def test_a_childs_successor_still_draws_on_the_parent():
    parent = a_run(start={"ceilings": {"cost": 1}}, max_children=1)

    again = parent.child().spent("0.9").successor()

    assert again.asks("lookup", cost="0.2").verdict == "park"


def test_a_run_sleeps_until_a_time():
    run = a_run()
    sleep(run.draft, Sleep(until=to_datetime(run.draft.now_ms) + timedelta(hours=1)), run.world)

    assert run.after(3599).view.waits_for == "sleep"
    assert not run.view.idle
    assert run.after(1).view.status == "running"


def test_a_run_sleeps_until_its_child_ends():
    parent = a_run()
    child, other = parent.child(), parent.child()
    sleep(parent.draft, Sleep(child=child.id), parent.world)

    other.finished()
    assert parent.view.status == "waiting"
    child.finished()
    assert parent.view.status == "running"


def test_a_run_with_no_activity_shows_as_idle():
    assert not a_run().after(900).view.idle
    assert a_run().after(901).view.summary.startswith("Idle")


def test_children_do_not_spend_while_their_parent_asks_or_was_refused():
    parent = a_run(ask_at=1)
    child = parent.child().spent("0.5")
    asked = parent.spent("0.5").asks("lookup")

    assert child.asks("lookup").code == "parent_threshold"
    parent.answers(asked, "refuse")
    assert child.asks_turn().code == "parent_threshold"
    parent.resumed()
    assert child.asks("lookup").verdict == "allow"


def test_a_late_outside_result_taints_the_successor():
    old = a_run()
    call, new = old.asks("lookup"), old.successor()

    old.reports(call, result=1, external=True)

    assert new.asks("email").rule == "taint"


def test_a_relatives_write_repeats_only_after_a_later_write():
    parent = a_run()
    child = parent.child().calls("email")
    parent.after(1).calls("edit")

    assert child.after(2).asks("edit").code == "already_done"
    assert child.calls("test").asks("edit").verdict == "allow"


def test_an_agents_halt_binds_its_runs_children():
    parent = a_run("agents: {b: {tools: ['*']}}")
    child = parent.child(agent="b")

    parent.world.halts = {2: HaltSet("agent", "a")}

    assert child.asks("lookup").code == "halted"
