"""The simulation's short round. `./dev bench simulation` plays the long one."""

import pytest

from fuseone.gate.checks import ceiling
from tests.simulation import rounds, scenario, wandering


def test_interleavings_agree_with_the_model_and_with_replay(install):
    installation = install(scenario.PACK)

    _, seen = rounds.simulate(installation, scenario.Scenario, range(40))

    reached = [
        *("approved", "approval_expired", "already_done", "outcome_unknown"),
        *("ceiling_held", "ceiling_reached", "tainted_write", "vouched", "monitored", "successor"),
        *("skipped by key", "found a tainted note", "reported when unknown"),
        "reported when no_effect",
    ]
    assert [each for each in reached if not seen[each]] == []
    states = rounds.assert_stored_states_are_folds(installation)
    assert {(state.held_micros, state.open_calls) for state in states} == {(0, 0)}
    rounds.assert_replay_changes_nothing(installation, scenario.PACK)


def test_replay_and_policy_tests_agree_with_the_service(install):
    installation = install(wandering.PACK)

    stories, seen = rounds.simulate(installation, wandering.Wandering, range(24))

    assert len(seen) >= 20, seen  # different codes
    rounds.assert_stored_states_are_folds(installation)
    rounds.assert_replay_changes_nothing(installation, wandering.PACK)
    rounds.assert_policy_tests_agree(stories, wandering.PACK)


def test_the_model_notices_a_gate_that_forgets_holds(install, monkeypatch):
    monkeypatch.setattr(
        ceiling, "_crosses", lambda most, spent, held, more: spent >= most or spent + more > most
    )

    with pytest.raises(ExceptionGroup) as caught:
        rounds.simulate(install(scenario.PACK), scenario.Scenario, range(40))

    assert caught.group_contains(AssertionError)


def test_replay_and_the_tester_notice_a_service_that_differs(install, monkeypatch):
    installation = install(wandering.PACK)
    with monkeypatch.context() as patch:
        patch.setattr(ceiling, "_crosses", lambda *_: True)
        stories, _ = rounds.simulate(installation, wandering.Wandering, range(4))

    with pytest.raises(AssertionError):
        rounds.assert_replay_changes_nothing(installation, wandering.PACK)
    with pytest.raises(AssertionError):
        rounds.assert_policy_tests_agree(stories, wandering.PACK)
