"""Each form of the runs', approvals' and runtime's screens, for every role."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from fuseone.service.callers import ROLES
from tests.support import stories
from tests.support.driving import Run, ok
from tests.support.pages import links, words
from tests.support.signing_in import session_of

APPROVERS = {"approver", "admin"}
DRIVERS = {"integrator", *APPROVERS}
READERS = {"auditor", *DRIVERS}

ANSWER = "/approvals/{run}.11"

# The story, the form's address and fields, the step that it seals, and the roles that may send it.
FORMS = {
    "approve": (stories.waiting, ANSWER, {"answer": "approve"}, {"decision": "approve"}, APPROVERS),
    "approve the tool": (
        stories.waiting,
        ANSWER,
        {"answer": "approve_tool"},
        {"scope": "tool"},
        APPROVERS,
    ),
    "refuse": (stories.waiting, ANSWER, {"answer": "refuse"}, {"decision": "refuse"}, APPROVERS),
    "resume a stall": (stories.stalled, "resume", {}, {"kind": "run_resumed"}, APPROVERS),
    "resume an outage": (stories.provider_down, "resume", {}, {"kind": "run_resumed"}, DRIVERS),
    "raise a ceiling": (
        stories.at_ceiling,
        "resume",
        {"cost": "2"},
        {"kind": "run_resumed"},
        APPROVERS,
    ),
    "change ceilings": (
        Run.start,
        "ceilings",
        {"turns": "900"},
        {"kind": "run_resumed"},
        APPROVERS,
    ),
    "retry": (stories.out_of_continuations, "retry", {}, {"attempt": 2}, APPROVERS),
    "successor": (Run.start, "successor", {}, {"kind": "successor_started"}, DRIVERS),
    "cancel": (Run.start, "cancel", {"reason": "No."}, {"code": "cancelled"}, DRIVERS),
    "grant a root": (Run.start, "root", {"path": "/srv/a"}, {"kind": "root_granted"}, APPROVERS),
    "record an outcome": (
        stories.in_doubt,
        "outcome",
        {"call": "pay", "happened": "false"},
        {"happened": False},
        APPROVERS,
    ),
    "correct": (Run.start, "correction", {"step": "1", "note": "No."}, {"step": 1}, READERS),
}


def forms_of(markup):
    return re.findall(r'<form method="post" action="([^"]+)"', markup)


def last_step(run):
    step = run.steps()[-1]
    return {"kind": step["kind"], **step["data"]}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_is_shown_to_and_taken_from_exactly_the_right_roles(console, name):
    story, address, fields, sealed, allowed = FORMS[name]
    run = story(console.shop)

    for role, person in console.people.items():
        url = address.format(run=run.id) if "/" in address else f"/runs/{run.id}/{address}"
        before = last_step(run)
        shown = url in forms_of(person.get(f"/runs/{run.id}").text)
        response = person.post(url, data=fields)

        if role in allowed:
            assert (shown, response.status_code) == (True, 303), role
            assert last_step(run).items() >= sealed.items()
            run = story(console.shop)
        else:
            assert (shown, response.status_code) == (False, 403), role
            assert last_step(run) == before


@pytest.mark.parametrize("role", ROLES)
def test_a_role_is_offered_exactly_the_sections_that_open_to_it(console, role):
    person = console.people[role]
    offered = links(person.get("/reference").text)

    for section in ("/runs", "/approvals", "/cost", "/runtime", "/policies", "/audit"):
        assert person.get(section).status_code == (200 if section in offered else 403), section
    assert ("/runs" in offered) == (role in READERS)


@pytest.mark.parametrize(
    ("item", "allowed"),
    [
        ("10.arguments", {"auditor", *APPROVERS}),
        ("5.result", {"auditor", *APPROVERS}),
        ("1.input", {"auditor", "admin"}),
    ],
)
def test_content_opens_to_the_right_roles_and_each_opening_is_sealed(console, item, allowed):
    run = stories.waiting(console.shop)
    url = f"/content/{run.id}.{item}"

    for role, person in console.people.items():
        shown = url in forms_of(person.get(url).text)
        response = person.post(url, data={"reason": "Case 7"})

        assert (shown, "opening is sealed. A" in response.text) == (role in allowed,) * 2, role
        assert response.status_code == (200 if role in allowed else 403)
    assert len(run.steps("content_opened")) == len(allowed)


def test_only_an_admin_halts_and_lifts(console):
    run, admin = Run.start(console.shop), console.people["admin"]
    others = [person for role, person in console.people.items() if role != "admin"]
    halt = {"target": "tool lookup_order", "reason": "It leaks."}

    assert {each.post("/runtime/halts", data=halt).status_code for each in others} == {403}
    assert "/runtime/halts" not in forms_of(console.page("/runtime"))
    page = admin.post("/runtime/halts", data=halt, follow_redirects=True).text
    assert "halted The tool lookup_order reason the-admin" in words(page)
    assert run.ask("lookup_order")["code"] == "halted"
    reason = next(link for link in links(page) if link.startswith("/content/"))
    assert "It leaks." in admin.post(reason, data={"reason": "Why?"}).text

    [lift] = [form for form in forms_of(page) if form.endswith("/lift")]
    assert {each.post(lift).status_code for each in others} == {403}
    assert admin.post(lift).status_code == 303
    assert run.ask("lookup_order")["verdict"] == "allow"
    assert "No halt with that id" in admin.post(lift).text


def test_a_form_without_the_sessions_token_does_nothing(console):
    run = Run.start(console.shop)

    response = console.people["admin"].post(f"/runs/{run.id}/cancel", headers={"x-csrf-token": ""})

    assert (response.status_code, run.get()["status"]) == (403, "running")


def test_whoever_started_a_run_is_not_offered_to_approve_it(console):
    token = console.installation.token("both", "integrator", "approver")
    run, person = stories.waiting(console.server.client(token)), session_of(console.server, token)

    page = person.get(f"/runs/{run.id}").text

    assert 'value="approve"' not in page and "another approver must approve" in page
    assert person.post(f"/approvals/{run.id}.11", data={"answer": "approve"}).status_code == 403


def test_of_two_answers_at_once_one_counts_and_the_other_is_told(console):
    run = stories.waiting(console.shop)

    def answer(role, choice):
        fields = {"answer": choice, "note": "Checked."}
        return console.people[role].post(f"/approvals/{run.id}.11", data=fields)

    with ThreadPoolExecutor(2) as pool:
        responses = list(pool.map(answer, ("approver", "admin"), ("approve", "refuse")))

    won, lost = sorted(responses, key=lambda response: response.status_code)
    outcome = "Approved by the-approver" if won is responses[0] else "Refused by the-admin"
    assert (won.status_code, lost.status_code) == (303, 409)
    assert outcome in words(lost.text) and "Your answer was not recorded" in lost.text
    assert len(run.steps("approval_decided")) == 1


@pytest.mark.parametrize("typed", ["1,50", "€2", "-1", "NaN", "1e99"])
def test_a_ceiling_that_cannot_be_read_is_named_and_the_form_keeps_what_was_typed(console, typed):
    run = stories.at_ceiling(console.shop)

    fields = {"cost": typed, "note": "Agreed with Kim."}
    response = console.people["approver"].post(f"/runs/{run.id}/resume", data=fields)

    assert (response.status_code, run.get()["status"]) == (422, "parked")
    assert "The cost ceiling must be an amount" in response.text
    assert f'value="{typed}"' in response.text and 'value="Agreed with Kim."' in response.text


@pytest.mark.parametrize(
    ("action", "fields", "status"),
    [
        ("ceilings", {}, 422),
        ("ceilings", {"turns": "-5"}, 422),
        ("ceilings", {"tokens": "9" * 30}, 422),
        ("resume", {}, 409),
        ("root", {"path": "relative"}, 422),
        ("correction", {"step": "7", "note": "No."}, 404),
        ("correction", {"step": "1", "note": " "}, 422),
        ("successor", {"id": "two words"}, 422),
        ("outcome", {"call": "none\0", "happened": "true"}, 404),
        ("explode", {}, 404),
    ],
)
def test_a_refused_form_seals_nothing(console, action, fields, status):
    run = Run.start(console.shop)

    response = console.people["admin"].post(f"/runs/{run.id}/{action}", data=fields)

    assert (response.status_code, len(run.steps())) == (status, 1)


def test_content_does_not_open_without_a_reason(console):
    run = stories.finished(console.shop)

    response = console.people["auditor"].post(f"/content/{run.id}.1.input", data={"reason": " "})

    assert response.status_code == 422 and "A-17" not in response.text
    assert run.steps("content_opened") == []


def test_erased_content_says_erased(console):
    run = stories.finished(console.shop)
    assert console.admin.post("/v1/erasures", json={"run": run.id, "reason": "Asked"}).is_success

    response = console.people["auditor"].post(
        f"/content/{run.id}.1.input", data={"reason": "Case 7"}
    )

    assert response.status_code == 410
    assert re.search(r"was erased at 20.* UTC, on request", words(response.text))
    page = console.read(f"/runs/{run.id}")
    assert "input erased" in page and "result erased" in page
    assert re.search(r"Its content was erased at 20.* UTC, on request", page)


def test_a_large_value_is_cut_on_the_page_and_whole_in_a_download(console):
    run, auditor = Run.start(console.shop), console.people["auditor"]
    run.call("lookup_order", result={"file": "\0\x01<>" * 300_000, "after": "still seen"})
    ref = f"{run.id}.5.result"

    page = auditor.post(f"/content/{ref}", data={"reason": "Case 7"}).text
    file = auditor.post(f"/content/{ref}", data={"reason": "Case 7", "download": "true"})

    assert len(page) < 300_000 and "cut short" in page and "still seen" in page
    assert (
        file.json()
        == ok(console.admin.post(f"/v1/content/{ref}/open", json={"reason": "x"}))["value"]
    )
    assert file.headers["content-disposition"].startswith("attachment")
