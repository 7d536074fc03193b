"""`when_failed: ask` gives a way forward once the agent has mended the cause of a failure."""

import pytest

from fuseone.gate.errors import InvalidError
from tests.support.in_memory import a_run, problems_of

TOOLS = "tools: {download: {effect: write, when_failed: ask}}"
FAILED = {"error": {"code": "no_such_folder"}}


def says(decision):
    return decision.verdict, decision.code


@pytest.mark.parametrize("mode", ["enforce", "monitor"])
@pytest.mark.parametrize("key", [None, "k"])
def test_a_person_may_let_a_failed_write_be_tried_once_more(mode, key):
    run = a_run(TOOLS, mode=mode)
    run.reports(run.asks("download", key=key), **FAILED)

    asked = run.asks("download", key=key)
    assert (says(asked), asked.earlier.step) == (("ask", "failed_before"), 4)
    again = run.answers(asked).asks("download", key=key)
    assert says(again) == ("allow", "approved")
    assert says(run.asks("download", key=key)) == ("skip", "outcome_unknown")  # while it is open

    asked = run.reports(again, **FAILED).asks("download", key=key)
    assert says(run.answers(asked, "refuse").asks("download", key=key)) == (
        "block",
        "approval_refused",
    )
    assert run.replayed().changes == run.replayed(run.world.latest).changes == []


def test_without_the_key_or_without_an_error_it_is_skipped():
    run = a_run(TOOLS).calls("email", **FAILED)
    run.asks("download")

    assert says(run.asks("email")) == ("skip", "outcome_unknown")
    assert says(run.after(301).asks("download")) == ("skip", "outcome_unknown")


def test_a_retry_that_came_to_nothing_does_not_hide_the_failure():
    run = a_run(TOOLS)
    first = run.asks("download")
    asked = run.reports(first, **FAILED).asks("download")
    run.reports(run.answers(asked).asks("download"), error={"no_effect": True})

    asked = run.asks("download")
    assert says(asked) == ("ask", "failed_before")
    run.answers(asked).reports(first, result="it had worked")
    assert says(run.asks("download")) == ("skip", "already_done")


def test_a_relatives_failure_asks_and_its_success_skips():
    run = a_run(TOOLS).calls("download", **FAILED)
    child = run.child()

    asked = child.asks("download")
    assert says(asked) == ("ask", "failed_before")
    child.answers(asked).calls("download")
    assert says(run.asks("download")) == ("skip", "already_done")


def test_no_approval_that_did_not_show_the_failure_covers_the_repeat():
    run = a_run(TOOLS).tainted()
    run.answers(run.asks("download"), scope="tool").calls("download", **FAILED)

    asked = run.asks("download")

    assert says(asked) == ("ask", "failed_before")
    with pytest.raises(InvalidError, match="whole tool"):
        run.answers(asked, scope="tool")


def test_replay_shows_what_opting_in_would_change():
    run = a_run(TOOLS.replace("ask", "skip")).calls("download", **FAILED)
    run.asks("download")
    run.child().asks("download")

    changes = run.replayed(a_run(TOOLS).world.latest).changes

    assert [change.replayed.code for change in changes] == ["failed_before"] * 2


def test_check_warns_where_the_key_has_no_use():
    [problem] = problems_of("tools: {t: {effect: read, when_failed: ask}}")

    assert "may always be repeated" in problem
