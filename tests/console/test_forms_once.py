"""Every form, sent twice, stale, and after its session has ended: one effect, a true message."""

import asyncio
import re
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from fuseone.console.screens import all_handlers
from fuseone.service.access.sessions import make_link
from fuseone.service.callers import OPERATOR
from fuseone.service.evidence import verification
from tests.support import stories
from tests.support.driving import Run, ok
from tests.support.embedded import embedded
from tests.support.pages import form_of, send, words
from tests.support.signing_in import embedded_session


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(stories.PACK)) as site:
        site.shop = site.client("shop", "integrator")
        site.token = site.installation.token("ada", "admin")
        yield site


@pytest.fixture(scope="module")
def ada(site):
    return embedded_session(site, "ada", "admin")


def on_run(story, button, **typed):
    return lambda site, ada: (ada.get(f"/runs/{story(site.shop).id}"), button, typed)


def on_page(path, button, first=None, **typed):
    def prepare(site, ada):
        if first:
            first(site)
        return ada.get(path), button, typed

    return prepare


def after(earlier, button, **typed):
    def prepare(site, ada):
        page, pressed, fields = earlier(site, ada)
        return send(ada, form_of(page, pressed), **fields), button, typed

    return prepare


def for_a_run(path, button, **typed):
    return lambda site, ada: (ada.get(path), button, typed | {"run": Run.start(site.shop).id})


def posting(path, **body):
    return lambda site: site.admin.post(path, json=body)


def editing(site, ada):
    text = (site.installation.policies / "pack.yaml").read_text()
    return ada.get("/policies/edit"), "Save", {"file:pack.yaml": f"{text}# more\n"}


def proposing(site, ada):
    ok(site.admin.post("/v1/policies/approval", json={"required": True}))
    assert "Save and propose" in ada.get("/policies/edit").text
    return after(editing, "Reject")(site, ada)


def another_session(site, ada):
    embedded_session(site, "leaver", "auditor")
    page = ada.get("/audit/sessions").text
    row = next(row for row in page.split("<tr>") if "leaver" in row)
    return SimpleNamespace(text=row), "End session", {}


def a_token(site, ada):
    site.client("spare", "auditor")
    row = next(row for row in ada.get("/audit/tokens").text.split("<tr>") if "spare" in row)
    return SimpleNamespace(text=row), "Revoke", {}


def with_subject(site):
    Run.start(site.shop, input="hi", subjects=["lee"])


reviewing = on_run(stories.waiting, "Show the exact arguments")
holding = for_a_run("/audit/holds", "Place hold", reason="Dispute")

# How to reach the form; the step that it seals; what the person is told; and, where a page that
# was opened before the same thing was done cannot do it again, what that page is told.
FORMS = {
    "review": (reviewing, "content_opened", "opening is sealed", None),
    "approve": (after(reviewing, "Approve the whole"), "approval_decided", "Approved", "already"),
    "refuse": (on_run(stories.waiting, "Refuse"), "approval_decided", "Refused", "already refused"),
    "open": (on_run(stories.stalled, "Show what"), "content_opened", "opening is sealed", None),
    "resume": (
        on_run(stories.at_ceiling, "Resume", cost="3"),
        "run_resumed",
        "resumed",
        "after you opened",
    ),
    "retry": (
        on_run(stories.out_of_continuations, "Retry"),
        "run_resumed",
        "new attempt",
        "after you opened",
    ),
    "ceilings": (
        on_run(Run.start, "Set the", turns="900"),
        "run_resumed",
        "in force",
        "after you opened",
    ),
    "successor": (on_run(Run.start, "Start the"), "successor_started", "takes over", "already"),
    "cancel": (on_run(Run.start, "Cancel this"), "run_cancelled", "is cancelled", "is cancelled"),
    "root": (on_run(Run.start, "Grant the", path="/srv/a"), "root_granted", "granted", None),
    "outcome": (on_run(stories.in_doubt, "It happened"), "outcome_recorded", "recorded", "already"),
    "correct": (on_run(Run.start, "Seal the", step="1", note="No."), "correction", "sealed", None),
    "hold": (holding, "legal_hold_placed", "is in place", None),
    "open holds": (after(holding, "Show subjects"), "list_opened", "is sealed", None),
    "release": (after(holding, "Release hold"), "legal_hold_released", "is released", "already"),
    "reasons": (on_page("/audit/openings", "Show the reasons"), "list_opened", "is sealed", None),
    "erase": (
        after(for_a_run("/audit/erasures", "Preview"), "Erase for good", reason="Asked"),
        "erasure_ordered",
        "Erased.",
        "nothing was erased",
    ),
    "export": (
        for_a_run("/audit/exports", "Export$", form="bundle"),
        "export_made",
        "is made",
        None,
    ),
    "report": (on_page("/audit", "Make the report"), "export_made", "report is made", None),
    "access": (
        on_page("/audit/exports", "Export the subject", with_subject, subject="lee", reason="x"),
        "subject_exported",
        "is made",
        None,
    ),
    "token": (
        on_page("/audit/tokens", "Make token", name="new", **{"role:auditor": "on"}),
        "token_created",
        "shown only once",
        None,
    ),
    "revoke": (a_token, "token_revoked", "is revoked", "is revoked"),
    "end session": (another_session, "session_ended", "is ended", "already ended"),
    "halt": (
        on_page("/runtime", "Halt", target="tool read_payroll"),
        "halt_set",
        "in force",
        "already halted",
    ),
    "lift": (
        on_page("/runtime", "Lift", posting("/v1/halts", scope="agent", name="thrifty")),
        "halt_lifted",
        "lifted",
        "No halt",
    ),
    "save": (editing, "policy_loaded", "Saved.", "has changed pack.yaml"),
    "second author": (
        on_page("/policies/proposal", "Require a second"),
        "policy_approval_set",
        "needs a second author",
        "needs a second author",
    ),
    "reject": (proposing, "policy_rejected", "Rejected.", "No policy version waits"),
}
COVERED = """
    /approvals/* /approvals/*/review /content/* /runs/*/* /audit/holds /audit/holds/open
    /audit/holds/*/release /audit/openings /audit/erasures /audit/exports /audit/exports/subject
    /audit/tokens /audit/tokens/*/revoke /audit/sessions/*/revoke /runtime/halts
    /runtime/halts/*/lift /policies/edit /policies/approval /policies/proposal
    /audit/exports/report
"""
# These have a test of their own below.
OTHERS = {"/sign-in", "/sign-out", "/audit/verify", "/audit/replay", "/audit/erasures/preview"}
OTHERS |= {"/policies/edit/check", "/policies/proposal/replay"}


def count(site, kind):
    query = "SELECT count(*) FROM steps WHERE position(%s IN body) > 0"
    return site.installation.sql(query, f'"kind":"{kind}","prev"'.encode())[0][0]


def at_once(site, ada, form):
    requests = [ada.build_request("POST", form[0], data=form[1]) for _ in "ab"]

    async def both():
        return await asyncio.gather(*map(site.answer, requests))

    return site.wait_for(both())


def without_session(ada, form):
    session, ada.cookies = dict(ada.cookies), {}
    ended = send(ada, form)
    ada.cookies = session
    return ended


@pytest.mark.parametrize("name", FORMS)
def test_a_form_has_one_effect_and_a_true_message(site, ada, name):
    prepare, kind, said, stale = FORMS[name]
    page, button, typed = prepare(site, ada)
    address, fields = form_of(page, button)
    form, before = (address, fields | typed), count(site, kind)

    ended = without_session(ada, form)
    assert (ended.status_code, count(site, kind)) == (401, before)
    assert "Your session has ended" in ended.text and form_of(ended, "Send it again") == form

    assert all(each.status_code < 400 for each in at_once(site, ada, form))
    assert said in words(send(ada, form).text)
    assert count(site, kind) == before + 1

    if stale:
        late = send(ada, form, form_id="of another page")
        assert stale in words(late.text)
        assert count(site, kind) == before + 1


def proposed(site, ada):
    page, _, _ = proposing(site, ada)
    return page, "Replay history", {}


def drafting(button):
    return lambda site, ada: (ada.get("/policies/edit"), button, {})


# How to reach a form that only shows something; what it shows; and how many steps it seals.
# A replay reads content, so each one that is shown is on record.
PREVIEWS = {
    "erasure": (for_a_run("/audit/erasures", "Preview"), "Erase for good", 0),
    "tests": (drafting("Check and test"), "Differences from the folder", 0),
    "draft": (drafting("Preview replay"), "decisions", 1),
    "proposal": (proposed, "decisions", 1),
    "reproduce": (on_page("/audit", "Reproduce"), "Reproduced", 1),
}


@pytest.mark.parametrize("name", PREVIEWS)
def test_a_preview_shows_its_answer_each_time_and_changes_nothing(site, ada, name):
    def steps():
        return site.installation.sql("SELECT count(*) FROM steps")[0][0]

    prepare, shown, sealed = PREVIEWS[name]
    page, button, typed = prepare(site, ada)
    address, fields = form_of(page, button)
    form, before, replays = (address, fields | typed), steps(), count(site, "policy_replayed")

    ended = without_session(ada, form)
    assert (ended.status_code, steps()) == (401, before)
    assert form_of(ended, "Send it again") == form

    for each in (send(ada, form), send(ada, form)):
        assert each.status_code == 200 and shown in words(each.text)
    assert steps() - before == count(site, "policy_replayed") - replays == 2 * sealed


def test_a_stale_preview_of_a_proposal_says_so(site, ada):
    page, button, _ = proposed(site, ada)
    send(ada, form_of(page, "Reject"))

    assert "No policy version waits" in words(send(ada, form_of(page, button)).text)


def test_the_editors_live_check_says_when_the_session_has_ended(site, ada):
    form = "/policies/edit/check", form_of(ada.get("/policies/edit"), "Check and test")[1]

    assert [each.status_code for each in at_once(site, ada, form)] == [200, 200]
    assert without_session(ada, form).status_code == 401


def test_verify_starts_one_verification(site, ada, monkeypatch):
    monkeypatch.setattr(verification, "_follow", follow := AsyncMock())
    form = form_of(ada.get("/audit"), "Verify everything")

    assert "Your session has ended" in without_session(ada, form).text and not follow.called
    at_once(site, ada, form)
    assert "was started" in send(ada, form).text
    assert "already under way" in send(ada, form, form_id="of another page").text
    assert follow.call_count == 1


def test_a_sign_in_link_sent_twice_starts_one_session(site):
    browser = embedded_session(site, "visitor", "auditor")
    link = site.do(make_link, OPERATOR, "invited", ["auditor"])
    form, before = form_of(browser.get("/sign-in"), "Sign in"), count(site, "session_started")

    first, second = send(browser, form, secret=link), send(browser, form, secret=link)

    assert "invited" in first.text and count(site, "session_started") == before + 1
    assert second.status_code == 401 and "used" in words(second.text)
    assert "invited" in browser.get("/runs").text


def test_signing_out_twice_ends_one_session_and_a_stale_page_ends_no_other(site):
    browser, later = (embedded_session(site, name, "auditor") for name in ("early", "later"))
    form, before = form_of(browser.get("/runs"), "Sign out"), count(site, "session_ended")

    assert [send(browser, form).url.path for _ in "ab"] == ["/sign-in", "/sign-in"]
    assert "signed in as later" in words(send(later, form).text)
    assert count(site, "session_ended") == before + 1


def test_no_form_is_missing_from_that_table():
    """A new form belongs there, unless it changes nothing."""
    paths = {path for each in all_handlers() if "POST" in each.http_methods for path in each.paths}

    assert {re.sub("{.*?}", "*", path) for path in paths} == {*COVERED.split(), *OTHERS}


def test_a_form_sent_again_much_later_says_that_nothing_was_done_again(site, ada):
    form = form_of(ada.get("/runtime"), "Halt")
    send(ada, form, target="tool refund")
    for halt in ok(site.admin.get("/v1/halts"))["halts"]:
        site.admin.post(f"/v1/halts/{halt['id']}/lift")
    site.installation.sql("UPDATE submissions SET at = at - interval '1 min'")

    assert "already sent" in send(ada, form, target="tool refund").text
    assert ok(site.admin.get("/v1/halts"))["halts"] == []


def test_a_form_of_a_replaced_session_is_sent_only_once_its_sender_has_confirmed(site, ada):
    run = Run.start(site.shop)
    form = form_of(ada.get(f"/runs/{run.id}"), "Seal the")
    grace = embedded_session(site, "grace", "admin")

    page = send(grace, form, step="1", note="Two\nlines <b>")
    assert "signed in as grace" in words(page.text) and run.steps("correction") == []

    assert "Corrected by grace" in words(send(grace, form_of(page, "Send it as")).text)


def test_signing_in_again_ends_the_browsers_earlier_session(site):
    browser = embedded_session(site, "twice", "auditor")
    first = dict(browser.cookies)
    browser.post("/sign-in", data={"secret": site.token})

    browser.cookies = first
    assert browser.get("/runs").headers["location"].startswith("/sign-in")


def test_an_old_page_does_not_lower_a_ceiling_and_too_little_room_is_warned_of(site, ada):
    run = stories.at_ceiling(site.shop)
    form = form_of(ada.get(f"/runs/{run.id}"), "Resume")
    assert "takes at least 0.033" in send(ada, form, cost="0.031").text
    assert run.get()["status"] == "parked"
    ok(site.admin.post(f"/v1/runs/{run.id}/resume", json={"ceilings": {"cost": "80"}}))

    assert "after you opened the page" in send(ada, form, cost="2").text
    assert run.get()["ceilings"]["cost"] == "80.000000"


def test_halting_everything_asks_first(site, ada):
    run = Run.start(site.shop)
    asked = send(ada, form_of(ada.get("/runtime"), "Halt"), target="everything")
    assert run.ask("lookup_order")["verdict"] == "allow"

    page = send(ada, form_of(asked, "Halt everything"))

    assert run.ask("send_email", {"to": "a@example.com"})["code"] == "halted"
    send(ada, form_of(page, "Lift"))


def test_an_error_names_a_field_as_the_screen_does(site, ada):
    token = send(
        ada,
        form_of(ada.get("/audit/tokens"), "Make token"),
        name="x",
        rate_per_s="fast",
        **{"role:auditor": "on"},
    )
    hold = send(ada, form_of(ada.get("/audit/holds"), "Place hold"), reason="x")

    assert "“Requests a second” is not valid" in token.text
    assert "exactly one of “Subject” and “Run id”" in hold.text
