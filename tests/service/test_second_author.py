"""Where a second author is required, no one person puts a policy in force."""

import pytest

from fuseone.service.policies.publishing import publish_folder
from tests.support.driving import Run, ok
from tests.support.embedded import command, embedded
from tests.support.pages import form_of, send, words
from tests.support.servers import eventually
from tests.support.signing_in import embedded_session

PACK = "tools: {mail: {effect: write}}\nagents: {support: {tools: [mail], unattended: write}}\n"
STRICTER = PACK + "rules: {no-mail: {tools: [mail], then: block}}\n"
ADDRESS = "/v1/policies/proposal"


@pytest.fixture
def site(install):
    with embedded(install(PACK)) as site:
        site.ada, site.bo = site.client("ada", "author"), site.client("bo", "author")
        assert verdict(site) == "allow"
        ok(site.admin.post("/v1/policies/approval", json={"required": True}))
        yield site


def verdict(site):
    return Run.start(site.admin).ask("mail")["verdict"]


def edit_folder(site, text=STRICTER):
    site.installation.write_pack(text)
    site.do(publish_folder)
    return ok(site.ada.get(ADDRESS))["proposal"]["policy"]


def replay(http, policy):
    return ok(http.post(f"{ADDRESS}/replay", json={"policy": policy}))


def answer(http, policy, decision="approve"):
    return http.post(ADDRESS, json={"policy": policy, "decision": decision})


def test_an_edit_in_the_folder_takes_two_authors_who_have_each_replayed_it(site):
    policy = edit_folder(site)
    assert answer(site.ada, policy).json()["code"] == "replay_needed"
    assert replay(site.ada, policy)["changed"] == {"no-mail": 1}
    assert ok(answer(site.ada, policy))["proposal"]["missing"] == 1

    assert answer(site.client("ada", "admin"), policy).json()["code"] == "self_approval"
    assert answer(site.bo, policy).json()["code"] == "replay_needed"
    site.do(publish_folder)  # as at a restart
    assert verdict(site) == "allow"
    replay(site.bo, policy)

    assert ok(answer(site.bo, policy[:12]))["in_force"] == policy
    assert verdict(site) == "block"
    assert command(site.installation, "verify").exit_code == 0


def test_an_answer_is_for_the_version_that_was_read_and_from_an_unlimited_author(site):
    first = edit_folder(site)
    replay(site.ada, first)
    ok(answer(site.ada, first))
    second = edit_folder(site, STRICTER.replace("block", "ask"))

    assert answer(site.bo, first).json()["code"] == "proposal_changed"
    assert ok(site.bo.get(ADDRESS))["proposal"]["missing"] == 2
    for http in (site.client("eve", "approver"), site.client("di", "author", agents=("support",))):
        assert answer(http, second, "reject").status_code == 403
    assert site.ada.post("/v1/policies/approval", json={"required": False}).status_code == 403


def test_a_rejected_version_stays_rejected_across_a_restart(site):
    policy = edit_folder(site)
    ok(answer(site.bo, policy, "reject"))

    site.do(publish_folder)

    assert ok(site.ada.get(ADDRESS))["proposal"]["status"] == "rejected"
    assert (answer(site.ada, policy).status_code, verdict(site)) == (404, "allow")


def test_a_save_in_the_editor_waits_for_one_other_author_who_sees_the_replay(site):
    ada, bo = (embedded_session(site, name, "author") for name in ("ada", "bo"))
    for text in (STRICTER + "# a first try\n", STRICTER):
        form = form_of(ada.get("/policies/edit"), "Save")
        saved = send(ada, form, **{"file:pack.yaml": text})
        assert "waits for a second author" in words(saved.text)
    assert "another author must approve" in words(saved.text)
    assert "waits for approval" in words(bo.get("/policies").text)

    page = bo.get("/policies/proposal")
    assert "+rules: {no-mail" in words(page.text) and 'value="approve"' not in page.text
    replayed = send(bo, form_of(page, "Replay"))
    assert "1 verdict would change" in words(replayed.text)
    assert verdict(site) == "allow"

    assert "is in force" in words(send(bo, form_of(replayed, "Approve")).text)
    assert verdict(site) == "block"
    chain = words(embedded_session(site, "root", "admin").get("/audit/chain").text)
    assert "Approved policy" in chain and "Required a second author" in chain


def test_the_commands_require_review_and_approve(install):
    installation = install(PACK)
    server = installation.serve()
    tokens = {name: installation.token(name, "admin") for name in ("ada", "bo")}

    def policy(name, *arguments):
        done = installation.run(
            "policy", *arguments, FUSEONE_URL=server.url, FUSEONE_TOKEN=tokens[name]
        )
        return done.stdout + done.stderr

    Run.start(server.client(tokens["ada"])).ask("mail")
    assert "needs a second author" in policy("ada", "require-approval", "on")
    installation.write_pack(STRICTER)
    eventually(lambda: "policy_awaits_approval" in server.log)

    for name, outcome in (("ada", "Behind it: ada"), ("bo", "None waits for approval")):
        reviewed = policy(name, "review")
        assert "+rules: {no-mail" in reviewed and "mail: allow -> block" in reviewed
        assert outcome in policy(name, "review", "--approve", reviewed.split()[-1])
