"""The short rounds. `./dev bench faults` plays a long one."""

import pytest

from tests.faults import faults
from tests.faults.rig import MISSING, running_rig
from tests.faults.rounds import play_round

pytestmark = pytest.mark.skipif(bool(MISSING), reason=f"not installed: {', '.join(MISSING)}")


def test_every_promise_outlasts_every_kind_of_fault(tmp_path):
    with running_rig(tmp_path) as rig:
        report = play_round(rig, seed=1, faults=faults.FAULTS)

    assert report.breaches == {}
    # The promises were put to the test: answers were lost, and each check had to refuse.
    assert report.unanswered
    assert report.follower_kills > 1
    assert report.verdicts["send", "skip", "identity"]
    assert report.verdicts["deploy", "allow", "autonomy"]
    assert report.verdicts["buy", "block", "ceiling"] or report.verdicts["buy", "park", "ceiling"]


def test_the_harness_notices_a_product_that_is_broken_on_purpose(tmp_path):
    breakages = {
        "hopeful_commits": "every_acknowledged_step_exists",
        "wrong_links": "no_chain_has_forked",
        "repeated_writes": "no_write_was_released_twice",
        "lasting_approvals": "no_approval_was_used_twice",
        "ignored_holds": "nothing_was_admitted_past_a_ceiling",
    }
    with running_rig(tmp_path, breakages) as rig:
        report = play_round(rig, seed=1, faults=[faults.cut_commits] * 5)

    assert set(report.breaches) >= {*breakages.values(), "verify_passes"}
