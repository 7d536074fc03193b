"""An audit excuses what an earlier release really decided, and nothing that only claims to be."""

import pytest
from msgspec import structs

from fuseone.gate.commands import asking
from fuseone.gate.replay.replay import Replay
from tests.support.in_memory import a_run


@pytest.fixture(autouse=True)
def approvals_with_no_terms(monkeypatch):
    monkeypatch.setattr(asking, "terms_of", lambda call, digests: None)


def as_first_released():
    """A run whose last decision spent an approval on another estimate, as release 1.0.0 did."""
    run = a_run(unattended="read")
    run.draft.revision = 1
    run.answers(run.asks("pay", cost=1)).tick()
    assert run.asks("pay", cost=4).verdict == "allow"
    return run


def audit(run, upgraded_ms=None):
    """The steps that are an earlier release's, and those that do not follow the policy."""
    upgraded_ms = run.draft.now_ms + 1 if upgraded_ms is None else upgraded_ms
    replay, policy = Replay(None, upgrades=[(upgraded_ms, 2)]), run.draft.policy
    list(replay.following(list(run.histories(replay)), {policy.digest: policy}))
    return [
        [each.step for each in found] for found in (replay.report.earlier, replay.report.changes)
    ]


def forge(run, seq, **fields):
    step = run.draft.steps[seq - 1]
    run.draft.steps[seq - 1] = structs.replace(step, data=structs.replace(step.data, **fields))


def test_a_decision_that_the_earlier_logic_gives_is_no_fault():
    assert audit(as_first_released()) == [[5], []]


@pytest.mark.parametrize("since", ["that moment", "the start"])
def test_it_is_one_once_the_installation_has_been_upgraded(since):
    run = as_first_released()

    assert audit(run, run.draft.now_ms if since == "that moment" else 0) == [[], [5]]


@pytest.mark.parametrize("seq", [2, 5], ids=["an earlier decision", "this decision"])
def test_it_is_one_once_the_run_has_named_the_new_revision(seq):
    run = as_first_released()
    forge(run, seq, revision=2)

    assert audit(run) == [[], [5]]


@pytest.mark.parametrize("revision", [0, 1, 3])
def test_no_revision_excuses_an_answer_that_no_release_gives(revision):
    run = a_run(unattended="read")
    run.draft.revision = 1
    run.asks("made_up")
    forge(run, 2, verdict="allow", rule="autonomy", code="allowed", revision=revision)

    assert audit(run) == [[], [2]]


def test_replay_under_the_same_pack_does_not_blame_the_draft_for_it():
    run = as_first_released()

    assert run.replayed(run.world.latest).changes == []


def test_a_memory_lookup_whose_key_was_not_sealed_is_the_earlier_releases():
    run = a_run(memory=True)
    run.draft.revision = 1
    run.calls("$fuseone.memory.find")
    again = run.asks("$fuseone.memory.find", key="k")
    forge(run, again.step, key=None)

    assert (again.verdict, audit(run)) == ("allow", [[again.step], []])
