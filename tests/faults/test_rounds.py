"""Two short rounds on one rig. `./dev bench faults` plays a long one, and each breakage alone."""

import pytest

from tests.faults import faults
from tests.faults.breakages import BREAKAGES
from tests.faults.rig import MISSING, running_rig
from tests.faults.rounds import a_round

pytestmark = pytest.mark.skipif(bool(MISSING), reason=f"not installed: {', '.join(MISSING)}")

# Each check has to refuse something, and each approval has to release something.
VERDICTS = {
    ("send", "skip", "already_done"),
    ("buy", "block", "ceiling_held"),
    ("deploy", "allow", "approved"),
    ("refund", "block", "limit_reached"),
    ("credit", "allow", "approved"),
    ("wire", "allow", "approved"),
    ("wire", "block", "approval_refused"),
}
# Those that neither hide one another nor take long to show.
BROKEN = (
    "hopeful_commits",
    "wrong_links",
    "repeated_writes",
    "lasting_approvals",
    "ignored_holds",
    "questions_first",
    "ignored_limits",
    "kept_shares",
    "short_quorums",
    "open_groups",
    "gaps_in_the_feed",
    "gateway_passes_repeats",
    "dropped_results",
)


def is_searching(report):
    return report.verdicts.keys() >= VERDICTS and all(report.counts.values())


def play_until(round, first, enough):
    """How requests interleave is not seeded, so some outcomes take a few more faults to come."""
    round.play(first)
    for _ in range(10):
        if enough(report := round.judge()):
            break
        round.play([faults.cut_request, faults.cut_answer] * 4)
    return report


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Of the product as it is, and then broken on purpose."""
    promises = {BREAKAGES[name].caught_by for name in BROKEN}
    with running_rig(tmp_path_factory.mktemp("rig"), agents=3) as rig, a_round(rig, 1) as round:
        sound = play_until(round, faults.FAULTS, is_searching)
        rig.restart(BROKEN)
        cuts = [faults.cut_request] * 12
        return sound, play_until(round, cuts, lambda report: report.breaches.keys() >= promises)


def test_every_promise_outlasts_every_kind_of_fault(reports):
    report, _ = reports

    assert report.breaches == {}
    assert report.faults.keys() == {fault.__name__ for fault in faults.FAULTS}


def test_the_round_puts_the_promises_to_the_test(reports):
    report, _ = reports

    assert report.verdicts.keys() >= VERDICTS
    assert [what for what, count in report.counts.items() if not count] == []
    assert report.counts["kills of the feed's follower"] > 1


@pytest.mark.parametrize("name", BROKEN)
def test_a_product_that_is_broken_on_purpose_is_caught(reports, name):
    assert BREAKAGES[name].caught_by in reports[1].breaches


def test_verify_notices_the_broken_links_too(reports):
    assert "verify_passes" in reports[1].breaches
