"""A period's report, held to a count from the export that shares no code with it."""

import csv
import random
import re
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser
from io import BytesIO, StringIO

import pytest

from fuseone.service.callers import OPERATOR, Caller
from fuseone.service.evidence.audit_report import figures
from fuseone.service.evidence.audit_report.counting import InstallationCount, Period
from fuseone.service.evidence.audit_report.making import write_report
from fuseone.service.evidence.exports import NewReport
from fuseone.service.jobs import deadlines
from fuseone.service.jobs.daily_sums import merge_tallies
from fuseone.service.policies.publishing import publish_folder
from fuseone.store.append import unit_of_work
from fuseone.trail import acts
from fuseone.trail.seal import seal_step
from tests.console.test_damage import HARMS, harmed
from tests.support.driving import Run, answer, ok
from tests.support.embedded import command, embedded
from tests.support.pages import words
from tests.support.recount import counted, shown, table

PACK = """
tools:
  lookup: {effect: read, cost: 0.01, stall: false}
  send: {effect: write}
  refund: {effect: financial, cost: 0.02}
agents:
  support: {tools: ["*"], approval_expiry: 12h}
  payroll: {tools: [lookup, send]}
rules:
  large: {tools: [refund], when: args.amount > 5000, then: ask, approvers: [finance], quorum: 2}
  huge: {tools: [refund], when: args.amount > 50000, then: block}
  trial: {tools: [lookup], when: has(args.all), then: block, mode: monitor}
rates:
  currency: EUR
  models: {anthropic/claude-sonnet-4-5: {input: 3, output: 15}}
"""
MARKUP = '<script>alert(1)</script><img src="//example.com/x">\u202e</table>'
FIRST_DAY = datetime.now(UTC).date() - timedelta(days=9)


def day(number):
    return str(FIRST_DAY + timedelta(days=number))


class Clock:
    def __init__(self, patch):
        self.site, self.now = None, datetime.fromisoformat(f"{day(0)}T00:00Z").timestamp()
        patch.setattr(unit_of_work, "time_ns", lambda: int(self.now * 1000) * 10**6)
        patch.setattr(deadlines, "time", lambda: self.now)

    def wait(self, seconds):
        self.now += seconds
        self.site.do(deadlines.expire_due, {})


def do_something(site, run, chance, clock):
    """Whatever the Gate answers is part of the story."""
    n = chance.randrange(10**6)
    match chance.choice(["call", "turn", "ask", "ask", "block"]):
        case "call":
            asked = run.ask("lookup", {chance.choice(["all", "one"]): n})
            ends = [{"result": n}, {"error": {"code": "timeout"}}, None]
            if end := chance.choice(ends):
                run.post(f"calls/{asked['id']}/result", **end)
            site.late.append((run, f"calls/{asked['id']}/result", {"result": n, "cost": "0.003"}))
        case "turn":
            asked = run.ask_turn(chance.choice(["claude-sonnet-4-5"] * 3 + ["unrated"]))
            usage = {"usage": {"input_tokens": n % 5000, "output_tokens": 40}}
            failed = {"error": {"code": "overloaded", "retrying": True}} | usage
            if end := chance.choice([usage | {"action": "call"}, {"action": "call"}, failed, None]):
                run.post(f"turns/{asked['id']}/result", **end)
            site.late.append((run, f"turns/{asked['id']}/result", usage | {"action": "call"}))
        case "ask":
            asked = run.ask(chance.choice(["send", "refund"]), {"amount": 9000, "n": n})
            people = chance.sample(site.finance, chance.randrange(3))
            for person in people if asked["verdict"] == "ask" else ():
                clock.wait(chance.uniform(0, 900))
                answer(person, asked, chance.choice(["approve", "approve", "refuse"]))
        case "block":
            run.ask(chance.choice(["refund", "made_up"]), {"amount": 10**5})


def seeded_days(site, clock):
    chance, runs, site.late = random.Random(16), [], []
    for number in range(12):
        runs.append(Run.start(site.bot, chance.choice(["support", "payroll"]), id=f"r{number}"))
        for _ in range(7):
            do_something(site, chance.choice(runs[-4:]), chance, clock)
        clock.wait(chance.uniform(4, 10) * 3600)
        for run, path, result in chance.sample(site.late, min(2, len(site.late))):
            run.post(path, **result)
        if number == 5:
            (site.installation.policies / "pack.yaml").write_text(f"{PACK}# changed\n")
            site.do(publish_folder)


def known_day(site, clock):
    clock.wait(datetime.fromisoformat(f"{day(7)}T09:00Z").timestamp() - clock.now)
    kim, lee = site.finance
    run = Run.start(site.bot, id="refund-1", input="The customer's own words.")
    asked = run.ask("refund", {"amount": 9000})
    for person, wait_s in ((kim, 90), (lee, 3600)):
        clock.wait(wait_s)
        ok(answer(person, asked))
    run.call("refund", {"amount": 9000})
    ok(answer(kim, run.ask("refund", {"amount": 1}), "refuse"))
    run.ask("refund", {"amount": 1})
    first, _ = run.ask("send", {"n": 1}), run.ask("send", {"n": 2})
    ok(answer(lee, first, scope="tool"))
    run.call("send", {"n": 3})
    run.ask("refund", {"amount": 2})
    for id, agent in (("gone", "support"), ("wages", "payroll")):
        Run.start(site.bot, agent, id=id, input="x")
    for id, why in (("refund-1", MARKUP), ("gone", "Complaint 88"), ("wages", "Wages " * 200)):
        ok(site.admin.post(f"/v1/content/{id}.1.input/open", json={"reason": why}))
    ok(site.admin.post("/v1/erasures", json={"run": "gone", "reason": "Asked by a subject."}))
    ok(site.admin.post("/v1/legal-holds", json={"run": "wages", "reason": "Dispute"}), 201)
    ok(site.admin.post("/v1/runs/wages/cancel", json={}))


@pytest.fixture(scope="module")
def site(install_for_module):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        clock = Clock(patch)
        site = stack.enter_context(embedded(install_for_module(PACK)))
        clock.site = site
        site.bot = site.client("bot", "integrator")
        site.finance = [site.client(n, "approver", groups=("finance",)) for n in ("kim", "lee")]
        seeded_days(site, clock)
        known_day(site, clock)
        patch.undo()
        yield site


def report(site, start=None, end=None, who=OPERATOR):
    """The page, and the export that it was made from."""
    made = site.do(write_report, who, NewReport(start=start, end=end), bundle := BytesIO())
    return made.html.decode(), bundle.getvalue().splitlines()


@pytest.mark.parametrize("days", [(0, 8), (0, 0), (1, 1), (2, 3), (7, 7), (8, 8)])
def test_every_figure_equals_a_count_from_an_export_of_the_period(site, days):
    start, end = map(day, days)
    page, _ = report(site, start, end)
    export = site.admin.post("/v1/exports", json={"from": start, "to": end})

    assert shown(page) == counted(export.text.splitlines())
    assert "The records verify" in page and f"{start} to {end}" in page


def test_the_seeded_days_leave_few_figures_at_zero(site):
    measures = {(key[0], key[-1]) for key in shown(report(site)[0])}

    assert {measure for id, measure in measures if id == "spend"} == {
        *("cost", "estimated", "estimates", "unpriced")
    }
    assert measures >= {("blocks", "would"), ("approvers", "median"), ("erased", "runs")}
    assert measures >= {("requests", each) for each in ("covered", "refuse", "expire", "waiting")}


def test_spend_is_what_the_cost_screen_has(site):
    site.do(merge_tallies)
    query = "SELECT sum(amount) FROM tallies WHERE measure = 'cost_micros' AND day = %s"

    for each in map(day, range(4)):
        spent = shown(report(site, each, each)[0])["summary", "Spend", "total"]
        assert [(spent,)] == site.installation.sql(query, each)


def test_it_says_who_approved_what_in_which_group_and_how_quickly(site):
    page, _ = report(site, day(7), day(7))

    assert [row[1:7] for row in table(page, "answers")] == [
        [
            "kim",
            "finance",
            "Approved; more needed",
            "support: refund",
            "large, autonomy",
            "0:01:30",
        ],
        ["lee", "finance", "Approved", "support: refund", "large, autonomy", "1:01:30"],
        ["kim", "", "Refused", "support: refund", "autonomy", "0:00:00"],
        ["lee", "", "Approved the whole tool", "support: send", "autonomy", "0:00:00"],
    ]


def test_it_says_how_a_policy_from_before_the_period_came_in_force(site):
    page, _ = report(site, day(7), day(7))

    [version] = {row[1] for row in table(page, "runs")[:-1]}
    assert [row[1:3] for row in table(page, "earlier-policies")] == [
        ["the service", f"Put version {version} in force"]
    ]


def test_each_block_is_listed_with_its_step(site):
    page, _ = report(site, day(7), day(7))

    [(_, *said, place)] = table(page, "each-block")
    assert said == ["bot", "support", "refund", "autonomy"] and place.startswith("refund-1 #")


def test_a_versions_author_is_named_though_they_proposed_it_before_the_period():
    told = [
        ("ann", acts.PolicyLoaded("unused", "EUR")),
        ("bob", acts.PolicyProposed("old")),
        ("cy", acts.PolicyApproved("old", replay=1)),
        ("cy", acts.PolicyLoaded("old", "EUR")),
        ("dee", acts.PolicyProposed("new")),
        ("eve", acts.PolicyApproved("new", replay=1)),  # the period begins here
        ("eve", acts.PolicyLoaded("new", "EUR")),
        ("fay", acts.PolicyProposed("too late")),
    ]
    count = InstallationCount(found := figures.Figures(), Period(5, 7))

    count.read(seal_step(acts.INSTALLATION, n + 1, b"", n, *each) for n, each in enumerate(told))
    count.finish()

    assert [each.step.actor for each in found.earlier_policies.events] == ["bob", "cy", "cy", "dee"]
    assert [each.step.actor for each in found.policy_changes.events] == ["eve", "eve"]


def test_reasons_for_opening_are_shown_as_text_and_no_other_content_is(site):
    page, _ = report(site, day(7), day(7))
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(page)

    assert (
        {row[3] for row in table(page, "openings")}
        == {
            MARKUP.replace("\u202e", "U+202E"),
            "Complaint 88",  # though its run is erased
            f"{('Wages ' * 200)[:500]} […]",
        }
    )
    assert tags.isdisjoint({"script", "img", "link"}) and "url(" not in page
    assert not re.search("own words|Asked by a subject|Dispute", page)


def test_a_list_has_its_earliest_rows_and_says_how_many_there_are(site, monkeypatch):
    whole, _ = report(site, day(0), day(8))
    monkeypatch.setattr(figures, "MOST_LISTED", 3)
    cut, _ = report(site, day(0), day(8))

    answers = table(whole, "answers")
    assert table(cut, "answers") == answers[:3] and shown(cut) == shown(whole)
    assert f"the first 3 of {len(answers)}." in cut


def test_a_departments_auditor_gets_only_their_agents(site):
    who = Caller(OPERATOR.id, "eve", frozenset({"auditor"}), frozenset({"payroll"}))
    page, export = report(site, day(0), day(8), who)

    assert shown(page) == counted(export)
    assert "The records verify" in page and "for payroll only" in words(page)
    assert "Wages" in page and not re.search("support|refund-1|Complaint|Placed a hold", page)


def test_over_http_it_takes_an_auditor_and_is_sealed_in_their_name(site):
    auditor, period = site.client("eve", "auditor"), {"from": day(7), "to": day(7)}

    made = auditor.post("/v1/exports/report", json=period | {"reason": "Q4 audit"})

    assert made.headers["content-disposition"].startswith("attachment")
    assert shown(made.text) == shown(report(site, day(7), day(7))[0])
    assert ["eve", f"Made a report: {day(7)} to {day(7)}", "Q4 audit"] in [
        row[1:4] for row in table(report(site)[0], "disclosures")
    ]
    assert site.finance[0].post("/v1/exports/report", json=period).status_code == 403
    backwards = auditor.post("/v1/exports/report", json={"from": day(7), "to": day(1)})
    assert backwards.json()["code"] == "invalid_period"


@pytest.mark.parametrize("harm", HARMS)
def test_a_broken_run_is_named_and_nothing_is_taken_from_it(site, harm):
    with harmed(site, harm, "refund-1", 4):
        page, _ = report(site, day(7), day(7))
        assert site.installation.sql("SELECT run_id FROM broken_runs") == [("refund-1",)]

    assert "BROKEN" in page and "The records verify" not in page
    assert "run refund-1, step" in page
    assert table(page, "answers") == [] and "forger" not in page
    assert "Complaint 88" in page  # a sound run still counts


def test_the_command_keeps_its_bundle_and_exits_1_if_that_is_broken(site, tmp_path):
    page, bundle = tmp_path / "report.html", tmp_path / "bundle.jsonl"
    arguments = "--from", day(0), "--to", day(8), "-o", page
    [key] = site.service.keys.verifier_keys

    assert command(site.installation, "report", *arguments, "--bundle", bundle).exit_code == 0
    assert command(site.installation, "verify", bundle, "--key", key).exit_code == 0
    assert shown(sound := page.read_text()) == counted(bundle.read_text().splitlines())
    mistyped = command(site.installation, "report", "--from", "1/10/2026", "-o", page)
    assert "must be a day such as" in mistyped.output and page.read_text() == sound
    with harmed(site, "altered", "refund-1", 4):
        assert command(site.installation, "report", *arguments).exit_code == 1
    assert "BROKEN" in page.read_text()


def decisions(site, *columns):
    text = site.admin.post("/v1/exports/decisions", json={"run": "refund-1"}).text
    return [tuple(map(row.get, columns)) for row in csv.DictReader(StringIO(text))]


def test_the_csv_names_who_answered_beside_the_question_and_beside_what_came_of_it(site):
    both = ("approved", "kim; lee", "finance; finance", "")

    assert decisions(site, "verdict", "answer", "approvers", "approver_groups", "refused_by") == [
        *((verdict, *both) for verdict in ("ask", "allow")),
        *((verdict, "refused", "", "", "kim") for verdict in ("ask", "block")),
        *((verdict, "approved", "lee", "", "") for verdict in ("ask", "ask", "allow")),
        ("ask", "pending", "", "", ""),
    ]
    with harmed(site, "altered", "refund-1", 4):
        assert decisions(site, "answer", "approvers")[0] == ("broken", "")
