"""A developer's token sees and steers only that developer's sessions."""

import pytest

from fuseone import shipped
from tests.support.embedded import command, embedded
from tests.support.servers import Installation
from tests.support.signing_in import embedded_session

AGENT = "claude-code"


@pytest.fixture(scope="module")
def site(tmp_path_factory, new_database):
    pack = shipped.POLICIES / "coding-agent"
    installation = Installation(tmp_path_factory.mktemp("own"), new_database(), pack)
    with embedded(installation) as site:
        site.ana, site.bo = (developer(site, name) for name in ("ana", "bo"))
        for id, client in (("anas", site.ana), ("bos", site.bo)):
            client.post("/v1/runs", json={"agent": AGENT, "id": id}).raise_for_status()
            asked = client.post(f"/v1/runs/{id}/calls", json={"tool": "Monitor", "id": "c"})
            client.approval = asked.json()["approval"]
        yield site
    installation.close()


def developer(site, name):
    return site.client(name, "integrator", agents=(AGENT,), own_runs=True)


def test_lists_hold_only_the_developers_own(site):
    for path in ("/v1/runs", "/v1/approvals", "/v1/health", "/v1/feed"):
        assert "bos" not in site.ana.get(path).text, path
    assert [run["id"] for run in site.ana.get("/v1/runs").json()["runs"]] == ["anas"]
    assert site.ana.approval in site.ana.get("/v1/approvals").text
    assert len(site.admin.get("/v1/runs").json()["runs"]) == 2


def test_the_console_keeps_the_limit(site):
    console = embedded_session(site, "ana", "integrator", agents=(AGENT,), own_runs=True)
    assert ("anas" in console.get("/runs").text, "bos" in console.get("/runs").text) == (
        True,
        False,
    )
    codes = [console.get(path).status_code for path in ("/runs/anas", "/runs/bos", "/cost")]
    assert codes == [200, 404, 403]


def test_anothers_run_can_be_neither_read_nor_steered(site):
    approval = f"/v1/approvals/{site.bo.approval}"
    reads = ["/v1/runs/bos", "/v1/runs/bos/steps", approval, f"/v1/agents/{AGENT}?run=bos"]
    posts = {
        "/v1/runs/bos/cancel": {},
        "/v1/runs/bos/successor": {},
        "/v1/runs/bos/calls": {"tool": "Read"},
        "/v1/runs/bos/messages": {"content": "hi"},
        "/v1/runs": {"agent": AGENT, "parent": "bos"},
        approval: {"decision": "approve"},
        f"{approval}/withdraw": {},
    }
    assert {site.bo.get(path).status_code for path in reads} == {200}
    answers = {path: site.ana.get(path) for path in reads}
    answers |= {path: site.ana.post(path, json=body) for path, body in posts.items()}
    assert {
        path: each.status_code for path, each in answers.items() if each.status_code != 404
    } == {}
    assert site.ana.post("/v1/runs", json={"agent": AGENT, "id": "bos"}).status_code == 409


def test_a_new_token_keeps_the_developers_runs_and_may_cancel_them(site):
    developer(site, "cy").post("/v1/runs", json={"agent": AGENT, "id": "cys"})
    assert (
        developer(site, "cy").post("/v1/runs/cys/cancel", json={}).json()["status"] == "cancelled"
    )


def test_the_limit_is_for_integrators_of_named_agents_and_verifies(site):
    def create(*flags):
        return command(site.installation, "token", "create", "di", "--own-runs", *flags)

    assert "integrator alone" in create("--role", "auditor", "--agent", AGENT).output
    assert "name its agents" in create("--role", "integrator").output
    assert create("--role", "integrator", "--agent", AGENT).exit_code == 0
    assert "own runs" in command(site.installation, "token", "list").output
    assert command(site.installation, "verify").exit_code == 0
