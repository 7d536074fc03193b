"""An approver decides on what they have seen, and goes from one request to the next."""

import pytest

from tests.support.driving import Run
from tests.support.embedded import embedded
from tests.support.pages import form_of, links, send, words
from tests.support.signing_in import embedded_session

PACK = """
tools:
  fetch: {effect: read, external: true}
  search: {effect: read, external: true}
  mail: {effect: write}
  pay: {effect: financial, when_tainted: ask}
agents:
  desk: {tools: ["*"], unattended: financial}
  other: {tools: ["*"], unattended: financial}
  third: {tools: ["*"], unattended: financial}
rules:
  large: {tools: [pay], when: args.amount > 10, then: ask, approvers: [finance], quorum: 2}
"""


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(PACK)) as site:
        site.shop = site.client("shop", "integrator")
        yield site


@pytest.fixture(scope="module")
def ann(site):
    return embedded_session(site, "ann", "approver", groups=("finance",))


def asking(site, agent, tool="mail", **arguments):
    run = Run.start(site.shop, agent)
    run.call("fetch", result="first page")
    run.call("search", result="latest page")
    return run, run.ask(tool, arguments or {"to": "kim"})["approval"]


def shown(person, page):
    return send(person, form_of(page, "Show the exact arguments"))


def test_approve_is_offered_only_beside_the_arguments_and_a_wider_answer_is_explained(site, ann):
    run, id = asking(site, "third")

    for path in (f"/approvals?run={run.id}", f"/approvals/{id}", f"/runs/{run.id}"):
        assert (
            '"answer" value="approve' not in ann.get(path).text and "kim" not in ann.get(path).text
        )
    page = words(shown(ann, ann.get(f"/approvals/{id}")).text)

    assert page.index("kim") < page.index("Approve Refuse") < page.index("any call to mail")
    assert page.index("any call to mail") < page.index("Approve the whole tool")


def test_a_request_gives_every_reason_and_both_outside_reads(site, ann):
    _, id = asking(site, "third", "pay", amount=50)

    page = ann.get(f"/approvals/{id}").text
    reads = [
        ann.post(link, data={"reason": "x"}).text for link in links(page) if "/content/" in link
    ]

    assert all(
        said in words(page) for said in ("Rule large", "Rule taint", "2 approvals from finance")
    )
    assert "first page" in reads[0] and "latest page" in reads[1]


def test_each_answer_leads_to_the_next_request_within_the_filter(site, ann):
    (_, first), _, (run, second), (_, third) = (
        asking(site, agent) for agent in ("desk", "other", "desk", "desk")
    )
    [link] = [each for each in links(ann.get("/approvals?agent=desk").text) if second in each]
    page = ann.get(link)
    assert "Request 2 of 3 waiting" in words(page.text)

    page = send(ann, form_of(shown(ann, page), "Refuse"), tell="Use the archive.")
    assert page.url.path == f"/approvals/{third}" and "Request 2 of 2" in words(page.text)
    assert f"Refused: mail in run {run.id}" in page.text
    assert "Use the archive." in run.ask("mail", {"to": "kim"})["reason"]

    page = send(ann, form_of(page, "Refuse"))
    assert page.url.path == f"/approvals/{first}"
    page = send(ann, form_of(page, "Refuse"))
    assert page.url.raw_path == b"/approvals?agent=desk" and "No approval is pending" in page.text


def test_an_approval_short_of_its_quorum_says_so_and_an_outsider_is_told_why_not(site, ann):
    _, id = asking(site, "third", "pay", amount=50)
    opened = shown(ann, ann.get(f"/approvals/{id}"))

    page = words(send(ann, form_of(opened, "Approve")).text)
    outsider = embedded_session(site, "bob", "approver").get(f"/approvals/{id}").text

    assert "Your approval is counted" in page and "needs 1 more approval from finance" in page
    assert 'value="approve' not in shown(ann, ann.get(f"/approvals/{id}")).text
    assert "Only a member of finance" in outsider and 'name="answer"' not in outsider


def test_the_policys_page_says_who_must_approve(site):
    author = embedded_session(site, "wes", "author")

    assert "It needs 2 approvals from finance." in words(author.get("/policies").text)
