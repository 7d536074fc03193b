import io
import re
from html import unescape

import pytest
from playwright.sync_api import expect

from fuseone.console.screens import audit, credentials, editor, erasures, exports, holds, policies
from fuseone.service.callers import ROLES
from fuseone.service.reports.audit_events import PAGE
from fuseone.store.keys import Keys
from fuseone.verifier.bundle import verify_bundle
from tests.support.browsing import PHONE, tab, violations
from tests.support.driving import Run, ok
from tests.support.servers import eventually
from tests.support.signing_in import session_of, signed_in, stranger

EVERYONE = set(ROLES) | {"limited"}
AUTHORS, AUDITORS, ADMINS = {"author", "admin"}, {"auditor", "admin"}, {"admin"}

# Where a role may act, its request lacks something, so that the table changes nothing.
ACTIONS = {
    "GET /policies": AUTHORS | AUDITORS,
    "GET /policies/versions": AUTHORS | AUDITORS,
    "GET /policies/changes?from=x": AUTHORS | AUDITORS,
    "GET /policies/1": EVERYONE,
    "GET /policies/1/download": AUTHORS | AUDITORS,
    "GET /policies/questions": AUTHORS | AUDITORS,
    "GET /policies/edit": AUTHORS,
    "POST /policies/edit": AUTHORS,
    "POST /policies/edit/check": AUTHORS,
    "GET /audit": AUDITORS,
    "GET /audit/verify": AUDITORS,
    "POST /audit/verify": AUDITORS,
    "POST /audit/replay": AUDITORS,
    "GET /audit/checkpoints": AUDITORS,
    "GET /audit/checkpoints/1": AUDITORS,
    "GET /audit/openings": AUDITORS,
    "POST /audit/openings": AUDITORS,
    "POST /audit/holds/open": AUDITORS,
    "GET /audit/chain": AUDITORS,
    "GET /audit/exports": AUDITORS | {"limited"},
    "POST /audit/exports": AUDITORS | {"limited"},
    "POST /audit/exports/report": AUDITORS | {"limited"},
    "POST /audit/exports/subject": AUDITORS,
    "GET /audit/holds": AUDITORS,
    "POST /audit/holds": ADMINS,
    "POST /audit/holds/1/release": ADMINS,
    "GET /audit/erasures": AUDITORS,
    "GET /audit/erasures/1": AUDITORS,
    "GET /audit/erasures/1/receipt": AUDITORS,
    "POST /audit/erasures/preview": ADMINS,
    "POST /audit/erasures": ADMINS,
    "GET /audit/tokens": AUDITORS,
    "POST /audit/tokens": ADMINS,
    "POST /audit/tokens/1/revoke": ADMINS,
    "GET /audit/sessions": AUDITORS,
    "POST /audit/sessions/1/revoke": ADMINS,
}


@pytest.fixture(scope="module")
def server(install_for_module):
    return install_for_module().serve()


@pytest.fixture(scope="module")
def people(server):
    limited = session_of(server, server.installation.token("lim", "admin", agents=("support",)))
    return {role: signed_in(server, f"<i>{role}", role) for role in ROLES} | {"limited": limited}


@pytest.fixture(scope="module")
def admin(people):
    return people["admin"]


@pytest.fixture(scope="module")
def auditor(people):
    return people["auditor"]


@pytest.fixture(scope="module")
def api(server):
    return server.client(server.installation.token("script", "admin"))


def a_run(api, subject=None, text="hello"):
    run = Run.start(api, input=text, subjects=[subject] if subject else [])
    run.call("lookup_order", {"id": 1})
    return run


def opening(run):
    ref = run.steps("run_started")[0]["data"]["input"]["ref"]
    return run.http.post(f"/v1/content/{ref}/open", json={"reason": "a check"})


def verified(server, bundle):
    keys = Keys(server.installation.settings.keys).verifier_keys
    return verify_bundle(io.BytesIO(bundle), keys)


def verification(http):
    http.post("/audit/verify")
    eventually(lambda: "Verifying." not in http.get("/audit").text, 120)
    return http.get("/audit").text


def previewed(admin, **selection):
    page = admin.post("/audit/erasures/preview", data=selection)
    return selection | {"seen": re.search(r'name="seen" value="(\w+)"', page.text)[1]}


@pytest.mark.parametrize("action", ACTIONS)
def test_each_action_is_open_to_just_its_roles(server, people, action):
    method, path = action.split()

    statuses = {role: http.request(method, path).status_code for role, http in people.items()}

    assert {role for role, status in statuses.items() if status != 403} == ACTIONS[action]
    assert max(statuses.values()) < 500
    assert stranger(server).request(method, path).headers["location"].startswith("/sign-in")


def test_that_table_has_every_action():
    served = {
        f"{method} {re.sub('{.*}', '1', path)}"
        for screen in (audit, credentials, editor, erasures, exports, holds, policies)
        for handler in screen.HANDLERS
        for method in handler.http_methods
        for path in handler.paths
    }

    assert served == {action.partition("?")[0] for action in ACTIONS}


def test_an_admin_erases_a_subject_without_javascript(browser, server, admin, api):
    tagged = a_run(api, "customer-7")
    untagged, other = a_run(api, text="write to kim@example.com"), a_run(api, "customer-8")

    with tab(browser, admin, java_script_enabled=False) as page:
        page.goto("/audit/erasures")
        page.get_by_label("Subject").fill("customer-7")
        page.keyboard.press("Enter")
        page.get_by_label("Search all stored content").fill("kim@example.com")
        page.keyboard.press("Enter")
        page.get_by_label(untagged.id).check(timeout=90_000)
        page.get_by_role("button", name="Add the ticked runs").click()
        expect(page.get_by_role("heading", name="the keys of 2 runs")).to_be_visible()
        assert opening(tagged).status_code == 200

        page.get_by_label("Reason").fill("ticket 41")
        page.get_by_role("button", name="Erase for good").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the receipt").click()
        receipt = download.value.path().read_bytes()

    assert [opening(run).status_code for run in (tagged, untagged, other)] == [410, 410, 200]
    assert verified(server, receipt).intact
    assert untagged.id.encode() in receipt


def test_nothing_is_erased_that_the_preview_did_not_show(admin, api):
    first = a_run(api, "customer-9")
    form = previewed(admin, subject="customer-9") | {"reason": "ticket 42"}
    second = a_run(api, "customer-9")

    response = admin.post("/audit/erasures", data=form)

    assert response.status_code == 409
    assert second.id in response.text
    assert opening(first).status_code == 200


def test_a_hold_stops_an_erasure_until_it_is_released(admin, api):
    run = a_run(api)
    form = previewed(admin, run=run.id) | {"reason": "ticket 43"}
    admin.post("/audit/holds", data={"run": run.id, "reason": "case 3"})
    hold = re.search(r'id="hold-(\d+)"', admin.get("/audit/holds").text)[1]

    refused = admin.post("/audit/erasures", data=form)
    admin.post(f"/audit/holds/{hold}/release")

    assert (refused.status_code, "Erase for good" in refused.text) == (409, False)
    assert run.id not in admin.get("/audit/holds").text
    assert run.id in admin.get("/audit/holds?released=yes").text
    assert admin.post("/audit/erasures", data=form).status_code == 303
    assert opening(run).status_code == 410


def test_exports_verify_offline_and_are_listed(server, auditor, api):
    run = a_run(api, "customer-10", "my words")
    request = {"run": run.id, "from": "", "content": "true", "reason": "review"}

    bundle = auditor.post("/audit/exports", data=request)
    table = auditor.post("/audit/exports", data={"run": run.id, "form": "csv"})
    own = auditor.post("/audit/exports/subject", data={"subject": "customer-10", "reason": "asked"})

    report = verified(server, bundle.content)
    assert (report.intact, report.items > 0) == (True, True)
    assert "lookup_order" in table.text.splitlines()[1]
    assert own.json()["runs"][0]["items"][0]["value"] == "my words"
    assert auditor.get("/audit/exports").text.count(f'href="/runs/{run.id}"') == 2


@pytest.mark.parametrize(
    ("path", "form", "message"),
    [
        ("/audit/exports", {"from": "2020-01-02", "to": "2020-01-01"}, "must come before"),
        ("/audit/exports", {"run": "not an id"}, "is not valid: Expected an identifier"),
        ("/audit/erasures/preview", {"content": "order-7"}, "Expected RUN.STEP.FIELD"),
        ("/audit/holds", {"subject": "someone"}, "Fill in <code>reason</code>"),
        ("/audit/erasures/preview", {"run": "never-was"}, "There is no run"),
        ("/audit/tokens", {"name": "someone"}, "Fill in <code>roles</code>"),
    ],
)
def test_a_refused_form_says_why_and_keeps_what_was_typed(admin, path, form, message):
    response = admin.post(path, data=form)

    assert response.is_client_error
    assert message in response.text
    assert all(f'name="{name}" value="{value}"' in response.text for name, value in form.items())


def test_a_token_is_shown_once_and_works_until_it_is_revoked(server, admin):
    form = {"name": "ci", "role:integrator": "on", "agents": "support, b", "days": "7"}
    made = admin.post("/audit/tokens", data=form).text
    token, id = re.search(r"fo_[\w-]+", made)[0], re.search(r"Copy token (\w+)", made)[1]

    listed = admin.get("/audit/tokens").text

    assert token not in listed
    assert "b, support" in listed
    assert "in 7 d" in listed
    assert server.client(token).get("/v1/runs").status_code == 200
    admin.post(f"/audit/tokens/{id}/revoke")
    assert server.client(token).get("/v1/runs").status_code == 401


def test_openings_are_paged_with_none_lost(auditor, api):
    run = a_run(api)
    for _ in range(PAGE + 2):
        ok(opening(run))

    first = auditor.get("/audit/openings", params={"run": run.id}).text
    second = auditor.get(unescape(re.search(r'href="([^"]+)">Older', first)[1])).text

    assert [page.count("<bdi>script</bdi>") for page in (first, second)] == [PAGE, 2]
    assert "Older" not in second
    assert auditor.get("/audit/openings?before=x").status_code == 422


def test_the_chain_tells_each_act_and_names_stay_text(auditor):
    page = auditor.get("/audit/chain?kind=session_started").text

    assert "Signed in by link as approver" in page
    assert "&lt;i&gt;approver" in page
    assert "<i>" not in page
    assert "Made token" not in page


def test_the_key_and_a_checkpoint_can_be_taken_away(server, auditor):
    keys = Keys(server.installation.settings.keys)
    address = re.search(
        r'href="(/audit/checkpoints/(\d+))"', auditor.get("/audit/checkpoints").text
    )

    assert keys.names("signing")[-1] in auditor.get("/audit").text
    assert auditor.get(address[1]).text.startswith(f"{keys.secrets.origin}\n{address[2]}\n")


def test_recorded_decisions_are_reproduced(auditor, api):
    a_run(api)

    assert "Reproduced." in auditor.post("/audit/replay").text


def test_verification_names_a_run_whose_content_went_missing(server, auditor, api):
    run, sql = a_run(api), server.installation.sql
    eventually(lambda: "Verifying." not in auditor.get("/audit").text, 120)
    assert "Intact." in verification(auditor)
    assert "Intact." in auditor.get("/audit/verify", params={"run": run.id}).text

    [row] = sql("DELETE FROM contents WHERE run_id = %s AND seq = 1 RETURNING *", run.id)
    whole, one = verification(auditor), auditor.get("/audit/verify", params={"run": run.id}).text
    sql("INSERT INTO contents VALUES (%s, %s, %s, %s)", *row)

    assert re.search(rf"Broken\..*{run.id}.*at step 1", whole, re.DOTALL)
    assert "Broken." in one


def test_every_screen_is_accessible_and_fits_a_phone(browser, admin, api):
    a_run(api, "customer-11")
    tabs = re.findall(r'href="(/audit/\w+)"[^>]*>[A-Z]', admin.get("/audit").text)
    assert len(tabs) == 8

    with tab(browser, admin, color_scheme="dark", **PHONE) as page:

        def faults():
            return violations(page), page.evaluate("document.documentElement.scrollWidth")

        for path in ("/audit", *tabs):
            page.goto(path)
            assert faults() == ([], 390), path
        page.goto("/audit/erasures")
        page.get_by_label("Subject").fill("customer-11")
        page.get_by_role("button", name="Preview").click()
        page.get_by_role("heading", name="Confirm").wait_for()
        assert faults() == ([], 390)
