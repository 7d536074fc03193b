"""`fuseone runs`, `approvals`, `halt`, `token` and `doctor`."""

import json
from importlib import import_module

import pytest
from click.testing import CliRunner

from tests.support.driving import Run, ok


@pytest.fixture(scope="module")
def site(install_durable):
    installation = install_durable()
    server = installation.serve()
    env = installation.env | {
        "FUSEONE_URL": server.url,
        "FUSEONE_TOKEN": installation.token("ann", "admin"),
    }

    def fuseone(name, *arguments, exit_code=0, **more):
        command = import_module(f"fuseone.cli.commands.{name}").command
        ran = CliRunner().invoke(command, arguments, env=env | more, catch_exceptions=False)
        assert ran.exit_code == exit_code, ran.output
        return json.loads(ran.stdout) if "--json" in arguments else ran.output

    return fuseone, server.client(installation.token("bot", "integrator")), server


def test_a_parked_run_is_explained_and_resumed_with_a_higher_ceiling(site):
    fuseone, http, _ = site
    run = Run.start(http, ceilings={"cost": 1})
    run.ask("lookup_order", estimate={"cost": 2})

    assert run.id in fuseone("runs")
    assert "ceiling of 1.00 has no room for 2.00" in fuseone("runs", "show", run.id)
    assert fuseone("runs", "--json", "show", run.id)["status"] == "parked"
    assert run.id in fuseone("runs", "list", "--status", "Parked")
    assert "run_parked" in fuseone("runs", "steps", run.id)
    resumed = fuseone("runs", "resume", run.id, "--raise-ceiling", "80", "--json")
    assert (resumed["status"], resumed["ceilings"]["cost"]) == ("running", "80.000000")
    assert "not parked" in fuseone("runs", "retry", run.id, exit_code=1)
    assert fuseone("runs", "successor", run.id, "--json")["predecessor"] == run.id
    assert [
        each["id"] for each in fuseone("runs", "list", "--stop", "succeeded", "--json")["runs"]
    ] == [run.id]


def test_an_approval_is_read_as_harmless_text_and_answered(site):
    fuseone, http, _ = site
    run = Run.start(http)
    approval = run.ask("refund", {"amount": 5, "to": "\x1b[2J\u202ekim"})["approval"]

    assert approval in fuseone("approvals")
    assert r"\u001b[2J\u202ekim" in fuseone("approvals", "show", approval, "--open", "Checking.")
    assert fuseone("approvals", "approve", approval, "--json")["status"] == "approved"
    assert "already approved" in fuseone("approvals", "refuse", approval, exit_code=1)
    call = run.ask("refund", {"amount": 5, "to": "\x1b[2J\u202ekim"})
    run.report(call, error={"code": "timeout"})
    assert fuseone("runs", "outcome", run.id, call["id"], "happened", "--json")["warnings"] == []
    assert "cancelled" in fuseone("runs", "cancel", run.id)
    assert "waiting for person" in fuseone("runs", "health")


def test_a_halt_is_set_and_lifted_and_a_misspelt_one_refused(site):
    fuseone, http, _ = site

    assert "send_email" in fuseone("halt", "set", "tool", "send_mail", exit_code=1)
    [halt] = fuseone("halt", "set", "agent", "support", "--json")["halts"]

    assert Run.start(http).ask_turn()["code"] == "halted"
    assert fuseone("halt", "lift", halt["id"]) == "Nothing is halted.\n"


def test_tokens_are_made_listed_and_revoked(site):
    fuseone, _, server = site

    token = fuseone(
        "token", "create", "cy", "--role", "auditor", "Author", "--expires", "90d"
    ).strip()

    ok(server.client(token).get("/v1/runs"))
    [listed] = [
        each for each in fuseone("token", "list", "--json")["tokens"] if each["name"] == "cy"
    ]
    assert (listed["roles"], bool(listed["expires_at"])) == (["auditor", "author"], True)
    assert token not in fuseone("token", "list")
    assert listed["id"] in fuseone("token", "revoke", "cy")
    assert server.client(token).get("/v1/runs").status_code == 401
    assert "no token" in fuseone("token", "revoke", "nobody", exit_code=1)


def test_doctor_compares_rates_in_both_directions_and_only_with_an_exchange_rate(site):
    fuseone, _, _ = site

    assert "give --exchange-rate" in fuseone("doctor")
    assert "within 1%" in fuseone("doctor", "--exchange-rate", "1")
    assert "input 3 is above the market's 1.5" in fuseone("doctor", "--exchange-rate", "0.5")
    assert "output 15 is below the market's 30" in fuseone("doctor", "--exchange-rate", "2")


def test_doctor_finds_wrong_keys_a_dropped_guard_and_a_broken_pack(site, install_durable):
    fuseone, _, server = site
    other = install_durable("tools: [")
    other.token("makes-keys", "admin")
    other.sql("ALTER TABLE steps DISABLE TRIGGER append_only")
    env = other.env | {"FUSEONE_KEYS": str(server.installation.settings.keys)}

    checks = fuseone("doctor", "--json", exit_code=1, **env)["checks"]

    assert [check["area"] for check in checks if check["level"] == "error"] == [
        "database",
        "keys",
        "policy",
    ]
