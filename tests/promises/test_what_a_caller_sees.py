"""A token that is limited to one agent gets nothing of another's, even in one family."""

import pytest

from tests.support.driving import Run, ok
from tests.support.embedded import embedded

PACK = """
tools:
  send: {effect: write, cost: 0.25}
  pay_salary: {effect: write, cost: 1.75}
agents:
  payroll: {tools: [send, pay_salary], unattended: write}
  support: {tools: [send], unattended: write}
"""


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(PACK)) as site:
        yield site


@pytest.fixture(scope="module")
def limited(site):
    return site.client("support-bot", "integrator", "auditor", agents=("support",))


@pytest.mark.parametrize("relative", ["parent", "child", "sibling"])
def test_a_repeated_write_is_skipped_without_the_other_agents_result(site, limited, relative):
    if relative == "child":
        mine = Run.start(site.admin)
        theirs = Run.start(site.admin, "payroll", parent=mine.id)
    else:
        top = theirs = Run.start(site.admin, "payroll")
        mine = Run.start(site.admin, parent=top.id)
        if relative == "sibling":
            theirs = Run.start(site.admin, "payroll", parent=top.id)
    theirs.call("send", {"to": "x"}, result="salaries of March")

    first, again = (mine.through(limited).ask("send", {"to": "x"}, id="c") for _ in range(2))

    assert "salaries" not in str([first, again])
    assert (first["verdict"], first["result_withheld"]) == ("skip", True)
    assert "Use its result" not in first["reason"]
    assert mine.ask("send", {"to": "x"}, id="c")["result"] == "salaries of March"


def test_a_parent_shows_only_the_children_and_spend_that_the_caller_may_see(site, limited):
    parent = Run.start(limited)
    mine, theirs = (
        Run.start(limited, parent=parent.id),
        Run.start(site.admin, "payroll", parent=parent.id),
    )
    mine.call("send")
    theirs.call("pay_salary")

    for view in (parent.get(), ok(parent.post("messages", content="Go on."))):
        assert (view["children"], view["spend"]["cost"]) == ([mine.id], "0.250000")
    whole = parent.through(site.admin).get()
    assert (whole["children"], whole["spend"]["cost"]) == ([mine.id, theirs.id], "2.000000")


def test_health_counts_only_the_callers_provider_failures(site, limited):
    for agent, provider in (("payroll", "theirs"), ("payroll", "both"), ("support", "both")):
        run = Run.start(site.admin, agent)
        run.report_turn(run.ask_turn(provider=provider), error={"code": f"of_{agent}"})

    [seen] = ok(limited.get("/v1/health"))["providers"]

    assert (seen["provider"], seen["codes"], seen["scope"]) == (
        "both",
        {"of_support": 1},
        "one_run",
    )


def test_only_the_halts_that_bind_the_callers_agents_are_listed(site, limited):
    wanted = [("agent", "payroll"), ("tool", "pay_salary"), ("agent", "support"), ("tool", "send")]
    halts = [ok(site.admin.post("/v1/halts", json={"scope": s, "name": n}), 201) for s, n in wanted]

    seen = [ok(limited.get(path))["halts"] for path in ("/v1/halts", "/v1/health")]

    for halt in halts:
        ok(site.admin.post(f"/v1/halts/{halt['id']}/lift"))
    assert seen == [halts[2:], halts[2:]]


def test_the_text_of_a_load_error_is_kept_back_since_it_quotes_the_pack(site, limited, monkeypatch):
    monkeypatch.setattr(site.service, "policy_error", "agent 'payroll' has no tool 'bonus'")

    assert "payroll" in ok(site.admin.get("/v1/health"))["policy_error"]
    assert "payroll" not in ok(limited.get("/v1/health"))["policy_error"]


def test_metrics_have_no_counts_that_other_agents_add_to(site, limited):
    before = limited.get("/metrics").text

    Run.start(site.admin, "payroll").call("pay_salary")

    def figures(text):
        return [line for line in text.splitlines() if "unlogged" not in line]

    assert figures(limited.get("/metrics").text) == figures(before)
    assert "fuseone_open_runs" in before
    assert "fuseone_decisions_total" in site.admin.get("/metrics").text
