"""A large refund, from the question to its release, with people signed in by OpenID Connect."""

import json
from base64 import b64encode

import pytest

from tests.support.driving import Run, answer
from tests.support.pages import form_of, send, words
from tests.support.receiver import receiving
from tests.support.servers import eventually
from tests.support.signing_in import serving_with_provider, session_of, through_provider

PACK = """
tools: {refund: {effect: financial}, credit: {effect: financial}}
agents: {support: {tools: ['*']}}
rules:
  large: {tools: [refund], when: args.amount > 5000, then: ask, approvers: [finance], quorum: 2}
  credits: {tools: [credit], then: ask, approvers: [legal]}
"""
SECRET = f"whsec_{b64encode(b'k' * 32).decode()}"


@pytest.fixture(scope="module")
def server(install_for_module):
    with receiving() as finance, receiving() as legal:
        receivers = {"finance": finance, "legal": legal}
        webhooks = {
            n: {"url": r.url, "secret": SECRET, "groups": [n]} for n, r in receivers.items()
        }
        with serving_with_provider(
            install_for_module(PACK),
            FUSEONE_OIDC_ROLES=json.dumps({"staff": "approver", "platform": "admin"}),
            FUSEONE_WEBHOOKS=json.dumps(webhooks),
        ) as server:
            server.receivers = receivers
            yield server


def person(server, subject, *groups):
    return through_provider(server, subject, name=subject.title(), groups=["staff", *groups])


def approve(http, page):
    opened = send(http, form_of(http.get(page), "Show the exact arguments"))
    assert "9000" in words(opened.text)
    return words(send(http, form_of(opened, "Approve")).text)


def test_a_refund_of_9000_takes_two_people_from_finance_and_only_finance_hears(server):
    installation = server.installation
    run = Run.start(server.client(installation.token("bot", "integrator")))
    asked = run.ask("refund", {"amount": 9000})
    page = f"/approvals/{asked['approval']}"

    for outsider in (person(server, "lee", "legal"), person(server, "root", "platform")):
        assert "Only a member of finance may answer" in words(outsider.get(page).text)
    assert "1 more approval from finance" in approve(person(server, "fay", "finance"), page)
    her_name = f"{server.issuer}#fay"
    her_token = server.client(installation.token(her_name, "approver", groups=("finance",)))
    assert answer(her_token, asked).json()["code"] == "already_answered"
    assert run.ask("refund", {"amount": 9000})["verdict"] == "ask"
    approve(person(server, "fred", "finance"), page)

    assert run.ask("refund", {"amount": 9000})["code"] == "approved"
    trail = words(person(server, "lee").get(f"/runs/{run.id}").text)
    assert "Fay (fay) (finance) approved" in trail and "Fred (fred) (finance) approved" in trail
    credit = run.ask("credit")  # legal's own, so that its silence so far is not mere delay
    finance, legal = server.receivers.values()
    eventually(lambda: len(finance.events) == 3 and legal.events)
    assert sorted((e["type"], e["data"].get("status", "")) for e in finance.events) == [
        ("approval_answered", "pending"),
        ("approval_decided", "approved"),
        ("approval_requested", ""),
    ]
    assert [event["data"]["approval"] for event in legal.events] == [credit["approval"]]


def test_a_link_gives_its_groups_and_the_commands_say_what_is_missing(server):
    installation = server.installation
    run = Run.start(server.client(installation.token("bot", "integrator")))
    id = run.ask("refund", {"amount": 9000, "n": 2})["approval"]
    link = installation.run("link", "ida", "--role", "approver", "--group", "finance").stdout
    approve(session_of(server, link.strip()), f"/approvals/{id}")
    token = installation.token("joe", "approver", groups=("finance",))
    env = {"FUSEONE_URL": server.url, "FUSEONE_TOKEN": token}

    assert "needs 1 from finance" in installation.run("approvals", "show", id, **env).stdout
    installation.run("approvals", "refuse", id, "--tell", "Offer a voucher.", **env)

    assert "Offer a voucher." in run.ask("refund", {"amount": 9000, "n": 2})["reason"]
    listed = installation.run("approvals", "list", "--status", "refused", **env).stdout
    assert id in listed
