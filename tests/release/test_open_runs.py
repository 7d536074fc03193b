"""Runs that release 1.0.0 left open go on, with their taint, approvals and released writes."""

import json

import pytest

from fuseone.store import backups
from fuseone.store.schema import migrate
from tests.release.open_runs import DATA, EVE, FIXTURES, KIM, NO_EFFECT, PRODUCTION, SCRATCH
from tests.support.driving import Run, answer, ok
from tests.support.embedded import command, embedded

RELEASE = FIXTURES / "1.0.0"
MENDED = {
    "wrong-folder": ("allow", "ask"),
    "wrong-estimate": ("allow", "ask"),
    "relayed": ("allow", "ask"),
    "expired": ("block", "ask"),
    "remainder": ("block", "allow"),
    "overspent": ("park", "allow"),
}


@pytest.fixture(scope="module")
def site(install_for_module):
    installation = install_for_module((RELEASE / "pack.yaml").read_text(), empty=True)
    installation.settings.keys.mkdir(parents=True)
    (installation.settings.keys / "keys.json").write_bytes((RELEASE / "keys.json").read_bytes())
    backups.load(installation.url, RELEASE / "database.dump")
    migrate(installation.url)
    before_serving = checked(installation)
    with embedded(installation) as site:
        site.before_serving = before_serving
        for name, token in json.loads((RELEASE / "tokens.json").read_text()).items():
            setattr(site, name, site.client(f"new-{name}", "integrator"))
            getattr(site, name).headers["authorization"] = f"Bearer {token}"
        yield site


def checked(installation):
    """Verifies, audits, and replays under the same pack. Gives the audit's report."""
    verified = command(installation, "verify")
    assert verified.exit_code == 0, verified.output
    pack = installation.policies
    replayed = command(installation, "policy", "replay", pack, "--strict", "--since", "2020-01-01")
    assert replayed.exit_code == 0, replayed.output
    audited = command(installation, "policy", "audit", "--json")
    assert audited.exit_code == 0, audited.output
    return json.loads(audited.stdout)


def mended(report):
    return {
        each["run"]: (each["recorded"]["verdict"], each["replayed"]["verdict"])
        for each in report["earlier_release"]
    }


def says(decision):
    return decision["verdict"], decision["code"]


def test_the_audit_tells_the_earlier_releases_decisions_apart(site):
    assert mended(site.before_serving) == MENDED
    printed = command(site.installation, "policy", "audit").output
    assert f"{len(MENDED)} decided by an earlier release, 0 not reproduced" in printed


def test_released_writes_are_still_skipped(site):
    for run in (Run(site.bot, "wrote"), Run(site.bot, "wrote-child")):
        assert run.ask("post", {"n": 1})["result"] == "posted"
        assert says(run.ask("post", {"n": 2})) == ("skip", "outcome_unknown")
        assert run.ask("post", {"n": 5}, local=PRODUCTION)["result"] == "placed"
        assert run.ask("post", {"n": 6})["result"] == "by the child"
        assert says(run.ask("slow")) == ("skip", "outcome_unknown")
    assert run.ask("post", {"n": 3})["verdict"] == "allow"
    assert Run(site.bot, "successor").ask("post", {"n": 7})["result"] == "before"
    assert Run.start(site.bot, "bot").ask("post", key="invoice-7")["result"] == "keyed"
    assert Run(site.bot, "wrong-folder").ask("delete", DATA, local=PRODUCTION)["verdict"] == "skip"


def test_late_reports_count(site):
    open, late, seen = (Run(site.bot, id) for id in ("wrote", "late", "seen-to-happen"))
    open.report({"id": "open"}, result="at last")
    late.report({"id": "c1"}, result="paid")
    seen.report({"id": "c1"}, **NO_EFFECT)

    assert open.ask("slow")["result"] == "at last"
    assert late.ask("quick")["result"] == "paid"
    assert Run(site.bot, "late-keyed").ask("quick", key="late")["result"] == "paid"
    assert says(seen.ask("quick")) == ("skip", "already_done")


def test_approvals_are_kept_and_bound_to_what_was_asked(site):
    run = Run(site.bot, "approvals")
    [pending] = run.get()["approvals"]

    assert run.ask("pay", {"n": 2})["approval"] == pending
    ok(answer(site.ann, {"approval": pending}))
    assert run.ask("delete", DATA, local=PRODUCTION)["verdict"] == "ask"
    assert run.ask("pay", {"n": 1}, estimate={"cost": 4})["verdict"] == "ask"
    assert says(run.ask("delete", DATA, local=SCRATCH)) == ("allow", "approved")
    assert [run.ask("pay", {"n": n})["code"] for n in (1, 2, 3)] == [
        "approved",
        "approved",
        "approval_refused",
    ]
    assert says(Run(site.bot, "whole-tool").ask("post", {"n": 2})) == ("allow", "tool_approved")
    assert Run(site.bot, "expired").ask("pay")["verdict"] == "ask"


def test_taint_labels_grants_and_vouched_values_are_kept(site):
    run = Run(site.bot, "tainted")

    assert (run.get()["labels"], run.ask("mail", EVE)["verdict"]) == (["pii"], "ask")
    assert run.ask("mail", {"to": [KIM["to"], "lee@example.com"]})["code"] == "vouched"
    assert says(run.ask("pay")) == ("ask", "needs_approval")  # without its grant, taint would block
    assert Run.start(site.bot, "bot", input="zebra").get()["tainted"]
    assert Run(site.bot, "relayed").ask("mail", EVE | {"body": "more"})["verdict"] == "ask"
    assert Run(site.bot, "watched").ask("post")["would"][0]["rule"] == "taint"


def test_stages_and_stops_are_kept(site):
    stalled = Run(site.bot, "stalled")

    assert Run(site.bot, "staged").get()["stage"] == "write"
    assert says(stalled.ask("count")) == ("park", "investigation_stalled")
    ok(stalled.through(site.ann).post("resume"))
    assert stalled.ask("count")["verdict"] == "allow"


def test_after_all_that_it_still_verifies_and_the_upgrade_is_on_record(site):
    steps = ok(site.ann.get("/v1/installation/steps"))["steps"]

    assert [step["data"] for step in steps if step["kind"] == "gate_upgraded"] == [{"revision": 2}]
    assert mended(checked(site.installation)) == MENDED
