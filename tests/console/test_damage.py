"""Whatever is done to a step, no screen shows it as sound, and none fails."""

import re
from contextlib import ExitStack, contextmanager

import pytest

from fuseone.console.screens import all_handlers
from fuseone.gate.revisions import REVISION
from fuseone.service.access.tokens import NewToken, create_token, revoke_token
from fuseone.service.callers import OPERATOR
from fuseone.service.evidence.auditing import verify_everything
from fuseone.service.evidence.rotation import retire, rotate
from fuseone.service.jobs.deadlines import expire_due
from fuseone.trail import acts
from fuseone.trail.seal import KINDS, seal_of
from tests.support import stories
from tests.support.driving import Run, ok
from tests.support.embedded import embedded
from tests.support.pages import trail, words
from tests.support.signing_in import embedded_session

CHAIN = "$installation"
HARMS = {
    "deleted": lambda body, seal: None,
    "altered": lambda body, seal: (body.replace(b'"actor":"', b'"actor":"forger'), seal),
    "junk": lambda body, seal: (b"\xff", seal),
    "sealed again": lambda body, seal: (
        (forged := body.replace(b'"actor":"', b'"actor":"forger')),
        seal_of(forged),
    ),
}
# Besides the chain's own page, where a step of each kind shows.
LISTS = {
    "policy_loaded": ["/policies/versions"],
    "export_made": ["/audit/exports"],
    "legal_hold_placed": ["/audit/holds?released=yes"],
    "legal_hold_released": ["/audit/holds?released=yes"],
    "erasure_ordered": ["/audit/erasures", "/audit/erasures/{erasure}"],
    "erasure_completed": ["/audit/erasures", "/audit/erasures/{erasure}"],
    "halt_set": ["/runtime"],
    "content_opened": ["/audit/openings"],
}


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(stories.PACK)) as site:
        site.shop, site.person = (
            site.client("shop", "integrator"),
            embedded_session(site, "ada", "admin"),
        )
        api, gone = site.admin, stories.finished(site.shop)
        stories.tell_all(site.shop, api, lambda: site.do(expire_due, {}))
        for story in (stories.waiting, stories.stalled, stories.provider_down):
            story(site.shop, id=story.__name__)
        api.post("/v1/content/waiting.10.arguments/open", json={"reason": "Case 7"})
        hold = ok(api.post("/v1/legal-holds", json={"run": "stalled", "reason": "x"}), 201)
        api.post(f"/v1/legal-holds/{hold['id']}/release", json={})
        api.post(f"/v1/content/{gone.id}.1.input/open", json={"reason": "Outlives its run"})
        site.erasure = ok(api.post("/v1/erasures", json={"run": gone.id, "reason": "x"}))["id"]
        api.post("/v1/exports/decisions", json={})
        halt = ok(api.post("/v1/halts", json={"scope": "tool", "name": "refund"}), 201)
        api.post(f"/v1/halts/{halt['id']}/lift")
        api.post("/v1/halts", json={"scope": "tool", "name": "write_file"})
        site.do(rotate, OPERATOR, "wrapping")
        site.do(retire, OPERATOR, "wrapping")
        leaver = embedded_session(site, "leaver", "auditor")
        leaver.post("/sign-out")
        spare = site.do(create_token, OPERATOR, NewToken(name="spare", roles=("auditor",)))
        site.do(revoke_token, OPERATOR, spare.id)
        seal_remaining_acts(site)
        yield site


def seal_remaining_acts(site):
    """Those that only the installation's chain shows, without what would lead to each."""
    policy = "0" * 64
    remaining = [
        acts.GateUpgraded(REVISION),
        acts.PolicyApprovalSet(False),
        acts.PolicyProposed(policy),
        acts.PolicyReplayed(policy),
        acts.PolicyApproved(policy, 1),
        acts.PolicyRejected(policy),
        acts.DatabaseRestored(0, policy),
        acts.ContentSearched(),
        acts.ListOpened(),
        acts.SubjectExported(),
    ]

    async def seal(work, chain):
        for act in remaining:
            chain.seal(act)

    site.wait_for(site.service.act(OPERATOR, seal))


@contextmanager
def harmed(site, harm, run, *seqs):
    def replace(seq, row):
        sql(
            "SET session_replication_role = replica;"
            f"DELETE FROM steps WHERE run_id = '{run}' AND seq = {seq}"
        )
        if row:
            sql("INSERT INTO steps VALUES (%s, %s, %s, %s)", run, seq, *row)

    sql = site.installation.sql
    rows = sql(
        "SELECT seq, body, seal FROM steps WHERE run_id = %s AND seq = ANY(%s)", run, list(seqs)
    )
    try:
        for seq, *row in rows:
            replace(seq, HARMS[harm](*row))
        yield
    finally:
        for seq, *row in rows:
            replace(seq, row)
        sql("DELETE FROM broken_runs")


def one_of_each_kind(site):
    rows = site.installation.sql("SELECT run_id, seq, body FROM steps ORDER BY 1, 2")
    return {
        re.search(rb'"kind":"(\w+)","prev"', body)[1].decode(): (run, seq)
        for run, seq, body in rows
    }


def test_no_screen_shows_a_harmed_step_of_any_kind_as_sound(site):
    places = one_of_each_kind(site)
    assert places.keys() == KINDS.keys()

    for number, (kind, (run, seq)) in enumerate(places.items()):
        paths = [each.format(erasure=site.erasure) for each in LISTS.get(kind, [])]
        if run == CHAIN:
            paths.append(f"/audit/chain?before={CHAIN}.{seq + 1}")
            paths += [f"/audit/chain?kind={kind}"] * (kind != "content_opened")
        harms = ("deleted", "sealed again") if kind in LISTS else [list(HARMS)[number % 4]]
        for harm in harms:
            with harmed(site, harm, run, seq):
                if run != CHAIN:
                    page = site.person.get(f"/runs/{run}").text
                    assert [n for n, step in trail(page).items() if "broken" in step] == [seq]
                    assert "does not verify" in page and "forger" not in page, (kind, harm)
                for path in paths:
                    page = site.person.get(path)
                    assert page.status_code in (200, 409), (kind, harm, path)
                    assert "altered or deleted" in page.text, (kind, harm, path)
                    assert "forger" not in page.text, (kind, harm, path)


@pytest.mark.parametrize("harm", HARMS)
def test_a_harmed_decision_shows_in_the_csv_the_queue_and_a_reproduction(site, harm):
    with harmed(site, harm, "waiting", 10):
        csv = site.person.post("/audit/exports", data={"run": "waiting", "form": "csv"}).text
        assert re.search(r"^,waiting,10,support,+broken,,step_(deleted|altered)", csv, re.M)
        assert "does not verify" in site.person.get("/approvals").text
        assert site.person.get("/content/waiting.10.arguments").status_code == 409


def test_a_reproduction_does_not_pass_over_a_deleted_decision(site):
    run = Run.start(site.shop)
    blocked = run.ask("refund", {"amount": 500})["step"]

    with harmed(site, "deleted", run.id, blocked):
        page = words(site.person.post("/audit/replay", data={"days": "1"}).text)

    assert f"run {run.id} is broken" in page and "Reproduced" not in page


def test_verification_names_every_fault_and_audit_says_broken_until_the_run_verifies(site):
    site.installation.sql(
        "INSERT INTO verification SELECT true, id, now(), now(), '{}' FROM principals LIMIT 1"
    )
    assert "Intact." in site.person.get("/audit").text

    with harmed(site, "altered", "stalled", 3, 4), harmed(site, "deleted", "stalled", 8):
        seals = words(site.person.get("/runs/stalled/seals").text)
        audit = words(site.person.get("/audit").text)
        assert re.findall(r"run stalled, step (\d+)", seals) == ["3", "4", "8"]
        assert "Broken." in audit and "stalled" in audit and "Intact" not in audit

    site.installation.sql("INSERT INTO broken_runs VALUES ('stalled', 'mended since', now())")
    assert site.do(verify_everything, OPERATOR).intact
    assert "Intact." in site.person.get("/audit").text


@pytest.mark.parametrize("harm", ["junk", "deleted"])
def test_an_erasures_preview_survives_a_harmed_step(site, harm):
    def preview(**selection):
        return site.person.post("/audit/erasures/preview", data=selection)

    with harmed(site, harm, "reads", 1):
        family = preview(run="notes")
    with harmed(site, harm, "waiting", 10):
        item = preview(content="waiting.10.arguments")
        neighbour = preview(content="waiting.2.arguments")

    assert family.status_code == 200
    assert item.status_code == 409 and "altered or deleted" in item.text
    assert neighbour.status_code == {"junk": 409, "deleted": 200}[harm]


def test_a_parent_stays_within_a_subjects_erasure_when_its_childs_start_is_unreadable(site):
    parent = Run.start(site.shop)
    child = Run.start(site.shop, parent=parent.id, subjects=["max"], input="hi")
    parent.call("lookup_order", result="what the child found")

    with harmed(site, "junk", child.id, 1):
        page = site.person.post("/audit/erasures/preview", data={"subject": "max"})

    assert page.status_code == 200 and parent.id in page.text


def test_the_most_expensive_runs_say_which_is_broken(site):
    with harmed(site, "altered", "order-1042", 2):
        site.person.get("/runs/order-1042")

        assert "order-1042 support finished broken" in words(site.person.get("/cost").text)


def test_no_page_fails_when_every_step_is_junk(site):
    approver = embedded_session(site, "bea", "approver")
    Run(site.shop, "waiting").ask("lookup_order", subjects=["lee"])
    paths = [path for each in all_handlers() if "GET" in each.http_methods for path in each.paths]
    paths = [path for path in paths if "{" not in path and not path.startswith("/policies/edit")]
    paths += ["/runs/waiting", "/runs/stalled", "/runs/waiting/steps/10", "/approvals/waiting.11"]
    paths += ["/content/waiting.5.result", "/approvals?status=decided"]

    with ExitStack() as stack:
        for run in ("waiting", "stalled", "eventful", CHAIN):
            stack.enter_context(harmed(site, "junk", run, *range(1, 100)))
        pages = [person.get(path) for person in (site.person, approver) for path in paths]
        pages.append(
            site.person.post("/audit/exports/subject", data={"subject": "lee", "reason": "x"})
        )

    assert [page.url.path for page in pages if page.status_code >= 500] == []


@pytest.mark.parametrize("harm", HARMS)
def test_the_api_gives_a_marker_in_place_of_a_harmed_step(site, harm):
    sound = ok(site.admin.get("/v1/runs/waiting/steps"))["steps"]
    with harmed(site, harm, "waiting", 3):
        steps = ok(site.admin.get("/v1/runs/waiting/steps"))["steps"]

    marker = steps.pop(2)
    assert (marker["seq"], marker["kind"]) == (3, "step_damaged")
    assert steps == sound[:2] + sound[3:]
