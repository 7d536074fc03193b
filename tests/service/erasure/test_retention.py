import time
from datetime import UTC, datetime, timedelta

import pytest

from fuseone.service.erasure.destroying import RUNS_A_BATCH
from fuseone.service.erasure.retention import sweep
from fuseone.service.policies.publishing import publish_folder
from fuseone.store.append import unit_of_work
from tests.support.driving import Run, ok
from tests.support.embedded import embedded
from tests.support.erasing import assert_verifies, finished, hold, input_of, opening, release

TOOLS = "tools: {send: {effect: write}}\n"
SUPPORT = "agents:\n  support: {tools: [send], unattended: write}\n"
OTHERS = """\
  brief: {tools: [send], retention_days: 1}
  archive: {tools: [send], retention_days: 400}
"""
THIRTY = "retention_days: 30\n"


@pytest.fixture
def site(install):
    with embedded(install(TOOLS + SUPPORT + OTHERS + THIRTY)) as site:
        yield site


def sweep_after(site, **later):
    return site.do(sweep, datetime.now(UTC) + timedelta(**later))


def publish(site, pack):
    site.installation.write_pack(pack)
    site.do(publish_folder)


def test_each_agent_keeps_content_for_its_own_period_or_the_installations(site, http):
    runs = [finished(http, agent) for agent in ("brief", "support", "archive")]
    chain = ok(http.get("/v1/installation/steps"))

    def kept_after(**later):
        sweep_after(site, **later)
        return [input_of(run) == "hello" for run in runs]

    assert kept_after(days=1, minutes=-1) == [True, True, True]
    assert kept_after(days=1) == kept_after(days=30, minutes=-1) == [False, True, True]
    assert kept_after(days=30) == [False, False, True]
    assert ok(opening(http, f"{runs[0].id}.1.input"), 410)["ground"] == "retention"
    since = ok(http.get("/v1/installation/steps", params={"after": len(chain["steps"])}))
    assert {step["kind"] for step in since["steps"]} == {"reason_kept"}
    assert_verifies(site.installation)


def test_open_runs_and_their_ended_relatives_are_spared(site, http):
    parent = Run.start(http, input="hello")
    child = Run.start(http, parent=parent.id)
    child.call("send", {"to": "x"})
    ok(child.post("finish"))

    assert sweep_after(site, days=999) == 0
    assert parent.ask("send", {"to": "x"})["code"] == "already_done"
    ok(parent.post("finish"))
    assert sweep_after(site, days=999) == 2


def test_todays_policy_rules_but_a_dropped_agent_keeps_its_period(site, http):
    archived, supported = finished(http, "archive"), finished(http)

    publish(site, TOOLS + SUPPORT)
    assert sweep_after(site, days=399) == 0
    publish(site, TOOLS + SUPPORT + "retention_days: 2\n")
    assert sweep_after(site, days=399) == 1

    assert (input_of(archived), input_of(supported)) == ("hello", "erased")


def test_held_runs_are_passed_over_and_counted_apart_in_the_backlog(site, http, monkeypatch):
    with monkeypatch.context() as past:
        past.setattr(unit_of_work, "time_ns", lambda: time.time_ns() - 31 * 86_400 * 10**9)
        held = [finished(http, subjects=["ann"]) for _ in range(RUNS_A_BATCH + 1)]
        due = finished(http)
    placed = hold(http, subject="ann")

    backlog = ok(http.get("/v1/retention"))

    assert (backlog["configured"], backlog["due_runs"], backlog["held_runs"]) == (
        True,
        1,
        len(held),
    )
    ended_at = datetime.fromisoformat(due.steps()[-1]["at"])
    assert datetime.fromisoformat(backlog["oldest_due_at"]) == ended_at + timedelta(days=30)
    stranger = site.client("bot", "integrator", agents=("brief",))
    assert ok(stranger.get("/v1/retention"))["due_runs"] == 0
    assert (sweep_after(site), input_of(held[0])) == (1, "hello")
    release(http, placed)
    assert sweep_after(site) == len(held)  # opening content does not restart the period
    assert ok(http.get("/v1/retention"))["due_runs"] == 0
