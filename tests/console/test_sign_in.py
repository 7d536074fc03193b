import json
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from fuseone.console import access
from tests.support.driving import Run, ok
from tests.support.embedded import command
from tests.support.pages import words
from tests.support.signing_in import (
    link_for,
    serving_with_provider,
    session_of,
    signed_in,
    stranger,
    through_provider,
    trip,
)


@pytest.fixture(scope="module")
def server(install_for_module):
    roles = json.dumps({"finance": "approver", "risk": ["auditor", "author"]})
    with serving_with_provider(install_for_module(), FUSEONE_OIDC_ROLES=roles) as server:
        yield server


@pytest.fixture(scope="module")
def admin(server):
    return signed_in(server, "root", "admin")


def is_signed_in(http):
    return not http.get("/").headers["location"].startswith("/sign-in")


def last_act(server):
    query = "SELECT body FROM steps WHERE run_id = '$installation' ORDER BY seq DESC LIMIT 1"
    return json.loads(server.installation.sql(query)[0][0])


def test_the_command_prints_a_link_whose_secret_no_server_or_table_sees(server):
    printed = command(server.installation, "link", "ada", "--role", "auditor", "Author").stdout
    page, secret = printed.strip().split("#")

    assert page == "http://127.0.0.1:8400/sign-in"
    assert secret not in str(server.installation.sql("SELECT * FROM links"))
    assert "auditor, author" in session_of(server, printed).get("/audit").text
    assert secret not in server.log


def test_a_link_signs_in_exactly_one_of_those_who_race_for_it(server):
    link = link_for(server.installation, "ada", "auditor")
    assert "set-cookie" not in stranger(server).get("/sign-in#" + link.split("#")[1]).headers

    with ThreadPoolExecutor(6) as pool:
        tries = pool.map(
            lambda _: stranger(server).post("/sign-in", data={"secret": link}), range(6)
        )

    assert sorted(each.status_code for each in tries) == [303, 401, 401, 401, 401, 401]


def test_an_expired_link_is_refused(server):
    link = link_for(server.installation, "late", "auditor")
    server.installation.sql("UPDATE links SET expires_at = now() WHERE name = 'late'")

    response = stranger(server).post("/sign-in", data={"secret": link})

    assert response.status_code == 401
    assert "used or has expired" in response.text


@pytest.mark.parametrize("secret", ["", "fl_guess", "fo_guess", "\0", "é" * 5000])
def test_a_guess_is_refused_and_seals_nothing(server, secret):
    before = last_act(server)

    assert stranger(server).post("/sign-in", data={"secret": secret}).status_code == 401
    assert last_act(server) == before


def test_a_sign_in_is_sealed_in_the_name_of_the_principal_that_owns_the_tokens(server):
    server.installation.token("bea", "integrator")
    principal = last_act(server)["data"]["principal"]

    signed_in(server, "bea", "approver")

    act = last_act(server)
    assert (act["kind"], act["actor"]) == ("session_started", principal)
    assert (act["data"]["method"], act["data"]["roles"]) == ("link", ["approver"])


def test_the_cookie_is_closed_to_scripts_and_is_no_token(server):
    link = link_for(server.installation, "ada", "admin")
    response = stranger(server).post("/sign-in", data={"secret": link})

    assert {"httponly", "samesite=lax"} <= set(response.headers["set-cookie"].lower().split("; "))
    assert server.client(response.cookies["fuseone_session"]).get("/v1/runs").status_code == 401


def test_behind_https_the_cookie_is_secure_and_bound_to_its_host():
    service = SimpleNamespace(settings=SimpleNamespace(public_url="https://fuseone.invalid"))

    header = access.cookie(service, access.SESSION, "secret", 60).to_header(header="").strip()

    assert header.startswith("__Host-")
    assert {"Secure", "Path=/"} <= set(header.split("; "))


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/audit/chain?kind=halt_set", "/audit/chain?kind=halt_set"),
        ("//elsewhere.invalid", "/"),
        ("/\\elsewhere.invalid", "/"),
        ("/\t/elsewhere.invalid", "/"),
        ("https://elsewhere.invalid", "/"),
    ],
)
def test_signing_in_leads_only_to_the_consoles_own_pages(server, wanted, reached):
    form = {"secret": link_for(server.installation, "ada", "auditor"), "next": wanted}

    assert stranger(server).post("/sign-in", data=form).headers["location"] == reached


def test_signing_out_ends_the_session_for_a_copy_of_its_cookie_too(server):
    http, copy = signed_in(server, "ada", "auditor"), stranger(server)
    copy.cookies = dict(http.cookies)
    assert is_signed_in(copy)

    http.post("/sign-out")

    assert not is_signed_in(copy)
    assert last_act(server)["kind"] == "session_ended"


def test_a_session_expires(server):
    http = signed_in(server, "ada", "auditor")
    id = last_act(server)["data"]["session"]

    server.installation.sql("UPDATE sessions SET expires_at = now() WHERE id = %s", id)

    assert not is_signed_in(http)


def test_an_admin_sees_a_session_and_ends_it(server, admin):
    http = signed_in(server, "leaver", "approver")
    id = last_act(server)["data"]["session"]
    assert "leaver" in admin.get("/audit/sessions").text

    admin.post(f"/audit/sessions/{id}/revoke")

    assert not is_signed_in(http)
    assert "leaver" not in admin.get("/audit/sessions").text


def test_a_pasted_token_keeps_its_limits_and_its_session_ends_with_it(server, admin):
    token = server.installation.token("cal", "admin", agents=("support",), expires_in_s=600)
    made = last_act(server)["data"]
    http = session_of(server, f" {token}\n")

    assert last_act(server)["data"]["expires"] == made["expires"]
    assert http.get("/audit/tokens").status_code == 403
    admin.post(f"/audit/tokens/{made['token']}/revoke")
    assert not is_signed_in(http)


def test_a_token_cannot_flood_the_installations_chain(server):
    http, form = stranger(server), {"secret": server.installation.token("busy", "integrator")}

    statuses = [http.post("/sign-in", data=form).status_code for _ in range(21)]

    assert statuses == [303] * 20 + [429]


def test_a_bearer_token_may_look_but_not_act(server):
    http = server.client(server.installation.token("script", "admin"))

    assert http.get("/audit").status_code == 200
    assert http.post("/audit/verify").status_code == 401


def test_a_form_needs_the_token_of_its_own_session(server, admin):
    http = signed_in(server, "ada", "auditor")
    own = http.headers.pop("x-csrf-token")

    for token in ("", "é", admin.headers["x-csrf-token"]):
        assert http.post("/sign-out", data={"csrf_token": token}).status_code == 403
    assert http.post("/sign-out", data={"csrf_token": own}).status_code == 303


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://elsewhere.invalid"},
        {"origin": "null"},
    ],
)
def test_another_site_can_neither_sign_a_browser_in_nor_act_for_it(server, admin, headers):
    form = {"secret": link_for(server.installation, "ada", "auditor")}

    assert stranger(server).post("/sign-in", data=form, headers=headers).status_code == 403
    assert admin.post("/sign-out", headers=headers).status_code == 403


def test_groups_give_roles_and_an_approval_carries_the_persons_name(server):
    claims = {"name": "Dana Wu", "email": "dana@example.com", "groups": ["finance", "risk", "x"]}
    http = through_provider(server, "u-1", **claims)
    assert last_act(server)["data"]["roles"] == ["approver", "auditor", "author"]
    run = Run.start(server.client(server.installation.token("bot", "integrator")))
    approval = run.ask("refund", {"amount": 5})["approval"]
    token = re.search(r'name="csrf_token" value="(\w+)"', http.get("/audit").text)[1]

    http.post(f"/approvals/{approval}", data={"answer": "approve", "csrf_token": token})

    assert ok(run.http.get(f"/v1/approvals/{approval}"))["status"] == "approved"
    assert (
        "Dana Wu (dana@example.com)"
        in signed_in(server, "eve", "auditor").get(f"/runs/{run.id}").text
    )
    assert "Approved by Dana Wu (dana@example.com)" in words(
        http.get(f"/approvals/{approval}").text
    )


def test_a_person_is_their_subject_whatever_they_call_themselves(server, admin):
    def principal(subject, name):
        through_provider(server, subject, name=name, groups=["finance"])
        return last_act(server)["actor"]

    first, renamed, namesake = (
        principal("u-2", "Fay"),
        principal("u-2", "root"),
        principal("u-3", "root"),
    )

    assert first == renamed != namesake
    assert server.installation.sql("SELECT id FROM principals WHERE name = 'root'") != [(first,)]
    assert "root (u-2)" in admin.get("/audit/sessions").text


def test_a_person_with_no_mapped_group_is_told_and_gets_no_session(server):
    http, back = trip(server, "u-4", groups=["admin"])

    response = http.get(back)

    assert response.status_code == 403
    assert "FUSEONE_OIDC_ROLES" in response.text
    assert not is_signed_in(http)


def test_the_providers_answer_works_once_and_only_in_the_browser_that_asked(server):
    http, back = trip(server, "u-5", groups=["risk"])
    other, _ = trip(server, "u-5", groups=["risk"])
    copy = stranger(server)
    copy.cookies = dict(http.cookies)

    assert stranger(server).get(back).status_code == 401
    assert other.get(back).status_code == 401
    assert http.get(back).status_code == 303
    assert copy.get(back).status_code == 401


@pytest.mark.parametrize("part", ["nonce", "code_challenge"])
def test_a_code_from_another_attempt_is_refused(server, part):
    http, back = trip(server, "u-6", {part: "A" * 43}, groups=["risk"])

    assert http.get(back).status_code == 401
    assert not is_signed_in(http)


def test_a_refusal_at_the_provider_comes_back_as_a_message(server):
    http, back = trip(server, None)

    response = http.get(back)

    assert response.status_code == 401
    assert "Continue with single sign-on" in response.text
