"""Limits on Postgres: exact across replicas, and true to the steps."""

import re
from concurrent.futures import ThreadPoolExecutor
from time import time_ns

import pytest

from fuseone.service.policies.publishing import publish_folder
from tests.support.driving import Run, answer, ok
from tests.support.embedded import command, embedded
from tests.support.pages import Console, links, words

PACK = """
tools:
  refund: {effect: write}
  mail: {effect: write}
agents:
  support: {tools: ["*"], unattended: write}
limits:
  daily: {tools: [refund], per: context.customer, sum: args.amount, max: 500, window: 24h}
  overall: {tools: [refund], max: 1000, window: month}
  mails: {tools: [mail], per: args.to, max: 1, window: 1h, then: ask}
"""
HOUR_NS = 3600 * 10**9


def refund(http, customer, amount):
    run = Run.start(http, context={"customer": customer})
    return run, run.ask("refund", {"amount": amount})


def faults_in(installation):
    replay = ["policy", "replay", installation.policies, "--strict"]
    ran = [command(installation, *check) for check in (["verify"], ["policy", "audit"], replay)]
    return [each.output for each in ran if each.exit_code]


def test_a_race_of_200_runs_on_two_replicas_admits_exactly_the_limit(install):
    installation = install(PACK)
    servers = [installation.serve(wait=False) for _ in range(2)]
    for server in servers:
        server.wait_until_ready()
    token = installation.token("bot", "integrator")
    clients = [server.client(token) for server in servers]
    runs = [Run.start(clients[n % 2], context={"customer": "kim"}) for n in range(200)]

    with ThreadPoolExecutor(64) as pool:
        decisions = list(pool.map(lambda run: run.ask("refund", {"amount": 10}), runs))

    assert sorted(each["code"] for each in decisions) == ["allowed"] * 50 + ["limit_reached"] * 150
    assert faults_in(installation) == []


@pytest.fixture
def site(install):
    with embedded(install(PACK)) as site:
        yield site


def test_shares_leave_the_window_come_back_when_it_grows_and_can_be_given_back(site, monkeypatch):
    def at(hours):
        moment = began + hours * HOUR_NS
        monkeypatch.setattr("fuseone.store.append.unit_of_work.time_ns", lambda: moment)

    def used(amount=1000):
        return refund(site.admin, "kim", amount)[1]["counts"][0]["used"]

    began = time_ns()
    at(0)
    early, early_call = refund(site.admin, "kim", 100)
    at(12)
    late, late_call = refund(site.admin, "kim", 200)
    at(25)
    assert used(30) == "200.000000"

    site.installation.write_pack(PACK.replace("24h", "48h"))
    site.do(publish_folder)
    assert used() == "330.000000"

    early.report(early_call, error={"code": "declined", "no_effect": True})
    assert used(4) == "230.000000"
    late.report(late_call, error={"code": "declined", "no_effect": True})
    assert used() == "34.000000"
    assert command(site.installation, "verify").exit_code == 0


def test_an_approved_excess_is_committed_and_counted(site):
    bot = site.client("bot", "integrator")
    Run.start(bot).call("mail", {"to": "kim"})
    run = Run.start(bot)
    ok(answer(site.admin, run.ask("mail", {"to": "kim"})))
    run.call("mail", {"to": "kim"})

    again = Run.start(bot).ask("mail", {"to": "kim"})

    assert (again["verdict"], again["counts"][0]["used"]) == ("ask", "2.000000")
    assert faults_in(site.installation) == []


def test_erasure_resets_no_limit_and_no_key_is_stored(site):
    run, decision = refund(site.admin, "kim@example.com", 500)
    run.report(decision, result="paid")
    ok(run.post("finish"))
    assert (
        command(site.installation, "erase", "--run", run.id, "--reason", "Asked", "--yes").exit_code
        == 0
    )

    assert refund(site.admin, "kim@example.com", 1)[1]["code"] == "limit_reached"
    rows = "SELECT s::text FROM limit_shares s UNION SELECT encode(body, 'escape') FROM steps"
    assert "kim@" not in str(site.installation.sql(rows))


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM limit_shares",
        "UPDATE limit_counters SET total = 0",
        "DELETE FROM limit_counters",
        "UPDATE limit_shares SET at_ms = 0; UPDATE limit_counters SET total = 0",
    ],
)
def test_verify_notices_a_count_that_was_reset_in_the_database(site, change):
    refund(site.admin, "kim", 500)
    site.installation.sql(change)

    ran = command(site.installation, "verify")

    assert (ran.exit_code, "`limit_" in ran.output) == (1, True)


def test_a_decision_links_to_the_calls_that_it_counted(install):
    console = Console(install(PACK))
    first, _ = refund(console.shop, "kim", 300)
    refund(console.shop, "lee", 100)
    second, _ = refund(console.shop, "kim", 300)

    [link] = (each for each in links(console.page(f"/runs/{second.id}")) if "limit=daily" in each)
    page = console.page(link)

    assert "300.00 of 500.00 used in the last 1 d, and this call adds 300.00" in words(page)
    assert re.findall(r"<code>(\w+)</code>, step", page) == [first.id]
    assert "context.customer" in console.read("/policies", "author")
    assert console.people["auditor"].get(link.replace("daily", "other")).status_code == 404
