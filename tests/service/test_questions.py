import json

import pytest

from fuseone.service.policies import questions
from tests.support.driving import Run, answer, ok
from tests.support.embedded import command, embedded
from tests.support.pages import Console, links, words

PACK = """
tools:
  fetch: {effect: read, external: true}
  mail: {effect: write}
  refund: {effect: write}
agents:
  support: {tools: ["*"], unattended: write}
  sales: {tools: ["*"], unattended: write}
rules:
  large-refund: {tools: [refund], when: args.amount > 100, then: ask}
"""


def ask_around(bot, ann):
    run = Run.start(bot, id="tainted")
    run.call("fetch")
    for to, verdict in enumerate(("approve", "approve", "refuse")):
        ok(answer(ann, run.ask("mail", {"to": to}), verdict))
    run.ask("mail", {"to": "never answered"})
    run.ask("mail", {"to": "never answered"})
    ok(answer(ann, run.ask("refund", {"amount": 500})))
    Run.start(bot, "sales", id="clean").ask("refund", {"amount": 900})


@pytest.fixture(scope="module")
def installation(install_for_module):
    with embedded(install_for_module(PACK)) as site:
        ask_around(site.client("bot", "integrator"), site.client("ann", "approver"))
    return site.installation


def ranked(installation, *options):
    return json.loads(command(installation, "policy", "questions", "--json", *options).output)


def test_questions_are_ranked_by_rule_and_tool_with_how_people_answered(installation, monkeypatch):
    monkeypatch.setattr(questions, "PAGE", 2)
    columns = ("rule", "tool", "asked", "only_reason", "approved", "refused", "unanswered", "run")

    ranking = ranked(installation)

    assert ranking["questions"] == 6
    assert [tuple(row[name] for name in columns) for row in ranking["rows"]] == [
        ("taint", "mail", 4, 4, 2, 1, 1, "tainted"),
        ("large-refund", "refund", 2, 1, 1, 0, 1, "clean"),
        ("taint", "refund", 1, 0, 1, 0, 0, "tainted"),
    ]


def test_only_answered_questions_have_a_wait(installation):
    [unanswered] = ranked(installation, "--agent", "sales")["rows"]

    assert unanswered["median_wait_s"] is None
    assert ranked(installation)["rows"][0]["median_wait_s"] is not None


def test_a_period_with_no_questions_says_so(installation):
    ran = command(installation, "policy", "questions", "--since", "2999-01-01")

    assert "Nobody was asked anything" in ran.output


def test_the_command_says_what_to_loosen_and_leads_to_a_replay(installation):
    printed = " ".join(command(installation, "policy", "questions").output.split())

    assert "taint mail 4 4 2 (50%) 1 0 1" in printed
    assert "taint: Add a `then: trust` rule" in printed
    assert "fuseone policy replay DIR --since" in printed


def test_the_screen_leads_an_author_to_a_replay_of_the_same_period(installation):
    console = Console(installation)

    page = console.page("/policies/questions?days=30", "author")

    assert "taint mail 4 4 2 (50%) 1 0 1" in words(page)
    assert "/policies/edit?days=30" in links(page)
    assert '<option value="30" selected>' in console.page("/policies/edit?days=30", "author")
    assert console.people["approver"].get("/policies/questions").status_code == 403
