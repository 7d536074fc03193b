"""A caller who is limited to some agents, on every route and screen, and in exports."""

import io
import json
import re
from itertools import product

import httpx
import pytest

from fuseone.api.routes import all_routes
from fuseone.console import access
from fuseone.console.screens import all_handlers
from fuseone.service.access.identity_provider import Provider
from fuseone.service.access.sessions import sign_in_person
from fuseone.service.evidence.log import cover_all
from fuseone.service.jobs.daily_sums import merge_tallies
from fuseone.service.settings import SettingsError
from fuseone.verifier.bundle import verify_bundle
from tests.support.driving import Run, ok
from tests.support.embedded import embedded
from tests.support.erasing import assert_verifies

THEIRS = "xyzzy"  # is in every name and every text of the other department
PACK = """
tools:
  lookup: {effect: read, cost: 0.01}
  refund: {effect: financial}
  xyzzy_tool: {effect: read, cost: 0.01}
  xyzzy_halted: {effect: read}
agents:
  support: {tools: [lookup, refund]}
  xyzzy_agent: {tools: ["*"], instruction: Say xyzzy., budgets: {day: 50}}
rules:
  xyzzy-rule: {tools: [refund], agents: [xyzzy_agent], then: ask}
limits:
  xyzzy-limit: {tools: [xyzzy_tool], max: 9, window: day}
"""
ROLES = {
    "leads": "admin:support",
    "desk": "Approver: support",
    "risk": "auditor",
    "theirs": "auditor:xyzzy_agent",
}


def busy_run(http, agent, id, tool):
    """Open, with a cost, a provider's failure and a pending approval."""
    run = Run.start(http, agent, id=id, input=f"From {id}.", subjects=[id])
    run.call(tool, result=f"Found {id}.")
    run.report_turn(run.ask_turn(provider=id), error={"code": id, "retrying": True})
    run.ask(tool, {"again": True}, id="open")
    run.ask("refund", {"for": id})
    run.view = run.get()
    return run


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(PACK)) as site:
        bot = site.client("xyzzy-bot", "integrator")
        site.theirs = busy_run(bot, "xyzzy_agent", "xyzzy-run", "xyzzy_tool")
        site.mine = busy_run(site.client("bot", "integrator"), "support", "ours", "lookup")
        for halt in (
            {"scope": "tool", "name": "xyzzy_halted"},
            {"scope": "agent", "name": "xyzzy_agent"},
        ):
            ok(site.admin.post("/v1/halts", json=halt | {"reason": THEIRS}), 201)
        site.service.policy_error = "xyzzy_agent is misspelt"
        site.do(merge_tallies)
        site.do(cover_all)
        yield site
        assert_verifies(site.installation)


def provider(monkeypatch, roles):
    for name, value in {"ISSUER": "https://id.invalid", "CLIENT_ID": "c"}.items():
        monkeypatch.setenv(f"FUSEONE_OIDC_{name}", value)
    monkeypatch.setenv("FUSEONE_OIDC_ROLES", json.dumps(roles))
    return Provider.from_environment()


@pytest.fixture
def member_of(site, monkeypatch):
    def session(*groups):
        claims = {"iss": "https://id.invalid", "sub": "-".join(groups), "groups": list(groups)}
        opened = site.do(sign_in_person, provider(monkeypatch, ROLES).person(claims))
        cookies = {access.SESSION: opened.secret}
        http = httpx.Client(base_url="http://embedded.test", cookies=cookies, transport=site)
        page = http.get("/runs").text
        http.headers["x-csrf-token"] = re.search(r'name="csrf_token" value="(\w+)"', page)[1]
        return http

    return session


def addresses(template, run):
    """The path with each of its parameters naming something of that run."""
    approval = run.view["approvals"][0]
    ids = (
        [approval] if "approvals" in template else [run.id] if "/runs/" in template else ["1", "5"]
    )
    values = {
        "run": ids,
        "id": ids,
        "approval": ids,
        "ref": [f"{run.id}.1.input"],
        "agent": [run.view["agent"]],
        "digest": [run.view["policy"]],
        "call": ["open"],
        "form_name": ["cancel", "resume", "successor", "correction", "outcome", "root", "ceilings"],
    }
    parts = [
        values.get(name[1], ["1"]) if (name := re.match(r"{(\w+)", part)) else [part]
        for part in template.split("/")
    ]
    return ["/".join(each) for each in product(*parts)]


def requests_about(run, with_api):
    """Every route and screen, with no query and with each filter that could name the run."""
    named = {"run": run.id, "agent": run.view["agent"], "search": run.id, "before": run.id}
    form = named | {"answer": "approve", "reason": "r", "step": 1, "note": "n", "subject": run.id}
    form |= {"path": "/srv", "call": "open", "happened": "true", "cost": "9"}
    for route in all_routes() if with_api else ():
        fields = route.query.__struct_fields__ if route.query else ()
        for path in addresses(route.path, run):
            if route.method == "GET":
                for query in [{}, *({name: named[name]} for name in named if name in fields)]:
                    yield "GET", path, {"params": query}
            else:
                fields = route.body.__struct_fields__ if route.body else ()
                about = {name: run.id for name in ("run", "parent") if name in fields}
                yield "POST", path, {"json": route.example | about}
    for handler in all_handlers():
        [template], method = handler.paths, "POST" if "POST" in handler.http_methods else "GET"
        for path in () if template.startswith("/sign-") else addresses(template, run):
            if method == "POST":
                yield "POST", path, {"data": form}
            else:
                filters = [{name: value} for name, value in named.items() if "{" not in template]
                yield from (("GET", path, {"params": query}) for query in [{}, *filters])


@pytest.mark.parametrize("caller", ["token", "person"])
def test_no_route_or_screen_shows_or_changes_anything_of_another_department(
    site, member_of, caller
):
    token = site.client("lead", "admin", agents=("support",))
    http = token if caller == "token" else member_of("leads")
    before, leaks, shown = site.theirs.steps(), [], set()
    reads = [each for each in requests_about(site.mine, caller == "token") if each[0] == "GET"]

    for method, path, options in [*reads, *requests_about(site.theirs, caller == "token")]:
        response = http.request(method, path, **options)
        assert response.status_code < 500, path
        # What the request itself named may be echoed.
        text, asked = response.text, f"{path} {options}"
        for word in re.findall(r"xyzzy[\w.-]*\w", asked):
            text = text.replace(word.partition(".")[0], "")
        if THEIRS in text or (THEIRS in path and response.status_code < 400):
            leaks.append((method, asked))
        if response.is_success and site.mine.id in response.text:
            shown.add(path)

    assert leaks == []
    assert site.theirs.steps() == before
    assert shown >= {"/runs", "/runs/ours", "/approvals", "/cost", "/runtime"}
    for path in ("/runs", "/approvals", "/cost", "/cost.csv", "/runtime", "/v1/health"):
        assert THEIRS in site.admin.get(path).text  # so there was something to give away


def test_each_of_a_persons_roles_keeps_its_own_agents(site, member_of):
    bot = site.client("bot", "integrator")
    ours = Run.start(bot).ask("refund")["approval"]
    [theirs] = site.theirs.get()["approvals"]
    both, crossed = member_of("desk", "risk"), member_of("desk", "theirs")
    opening, approve = {"reason": "r"}, {"answer": "approve"}

    for http in (both, crossed):
        assert http.get("/runs/xyzzy-run").is_success
        assert http.post(f"/approvals/{theirs}", data=approve).status_code == 403
        for form in ("cancel", "resume", "retry", "successor"):
            assert http.post(f"/runs/xyzzy-run/{form}").status_code == 403
        assert "From xyzzy-run." in http.post("/content/xyzzy-run.1.input", data=opening).text
    assert crossed.post("/content/ours.1.input", data=opening).status_code == 403
    assert '"ours"' not in crossed.post("/audit/exports").text
    assert [http.get("/audit/chain").status_code for http in (both, crossed)] == [200, 403]
    crossed.post(f"/approvals/{ours}", data=approve)
    assert ok(bot.get(f"/v1/approvals/{ours}"))["status"] == "approved"
    assert site.theirs.get()["approvals"] == [theirs]


@pytest.mark.parametrize("role", ["approver:", "approver:a,,b", "approver:two words", "boss:a"])
def test_a_role_whose_agents_are_mistyped_is_refused_at_the_start(monkeypatch, role):
    with pytest.raises(SettingsError, match="FUSEONE_OIDC_ROLES"):
        provider(monkeypatch, {"g": role})


def check(site, lines):
    bundle = io.BytesIO("\n".join(lines).encode())
    return verify_bundle(bundle, site.service.keys.verifier_keys)


@pytest.fixture(scope="module")
def auditor(site):
    return site.client("eve", "auditor", agents=("support",))


@pytest.mark.parametrize("extent", [{}, {"from": "2020-01-01"}, {"run": "ours"}])
def test_a_departments_export_verifies_and_says_what_it_leaves_out(site, auditor, extent):
    bundle = auditor.post("/v1/exports", json=extent | {"content": True, "reason": "Audit."}).text
    decisions = auditor.post("/v1/exports/decisions", json=extent).text

    report = check(site, bundle.splitlines())

    assert report.faults == []
    assert "From ours." in bundle and ",ours," in decisions
    assert THEIRS not in bundle + decisions
    assert "runs of support. It leaves out other agents' runs" in " ".join(report.unproved)
    assert not any("It is complete" in line for line in report.proved)


def test_a_period_with_none_of_the_departments_runs_has_none(site, auditor):
    bundle = auditor.post("/v1/exports", json={"from": "2020-01-01", "to": "2020-01-02"}).text

    assert (check(site, bundle.splitlines()).faults, "ours" in bundle) == ([], False)


def test_a_run_cannot_be_dropped_from_it_nor_its_limit_be_hidden(site, auditor):
    Run.start(site.admin, id="unwelcome")
    first, *lines, end = auditor.post("/v1/exports", json={}).text.splitlines()
    shorter = json.dumps({"type": "end", "steps": json.loads(end)["steps"] - 1})
    renamed = json.dumps(json.loads(first) | {"agents": ["support", "xyzzy_agent"]})

    dropped = check(site, [first, *(line for line in lines if "unwelcome" not in line), shorter])

    assert "not those that the export on record names" in str(dropped.faults[0])
    assert "does not describe the export" in str(check(site, [renamed, *lines, end]).faults[0])
