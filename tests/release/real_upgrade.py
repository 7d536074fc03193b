"""Release 1.0.0 is used in every way, upgraded as the manual says, and used again.

`./dev bench upgrade` installs that release and runs this. Each check is made on the private
Postgres, and on another with the two roles, where one replica of 1.0.0 is left running.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import httpx
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from fuseone.store import schema
from fuseone.store.postgres_cluster import postgres_binaries
from tests.client import toy_server
from tests.release import test_open_runs as open_runs
from tests.release.open_runs import PACK, Stories
from tests.release.programs import Programs
from tests.support.driving import Run, ok
from tests.support.receiver import receiving
from tests.support.servers import REPOSITORY, Installation, eventually, free_port
from tests.support.signing_in import session_of

MORE = """
tools:
  quote: {effect: read, cost: 0.6, deadline: 30d}
  pinned: {effect: write, pin: "%s"}
  ordered: {effect: write, pin: "%s"}
agents:
  thrifty: {tools: [quote], budgets: {month: 1}}
  toys: {tools: [pinned, ordered], unattended: write}
"""
WEBHOOK_SECRET = "whsec_" + "A" * 32
KEPT = ("steps", "runs", "facts", "contents", "tokens", "legal_holds", "erasures", "sessions")


def two_roles(postgres):
    """The URLs of the owner and the service, after `deploy/roles.sql`."""
    with psycopg.connect(postgres, dbname="postgres", autocommit=True) as connection:
        connection.execute("DROP DATABASE fuseone")
    passwords = {"FUSEONE_OWNER_PASSWORD": "a", "FUSEONE_SERVICE_PASSWORD": "b"}
    given = conninfo_to_dict(postgres)
    psql = [postgres_binaries() / "psql", "-q", "-h", given["host"], "-U", given["user"]]
    script = ["-d", "postgres", "-f", REPOSITORY / "deploy/roles.sql"]
    subprocess.run([*psql, *script], env=os.environ | passwords, check=True)
    return [
        f"postgresql://fuseone_{role}@/fuseone?host={given['host']}"
        for role in ("owner", "service")
    ]


def write_pack(site):
    old, pack = site.old, site.installation.policies
    old("policy", "init", pack, "--pack", "coding-agent")
    drafted = old.over_mcp("policy", "init", "--from-mcp", "--pin", "--agent", "toys")
    (pack / "more.yaml").write_text(MORE % tuple(re.findall(r"sha256:\w+", drafted)))


def use_the_earlier_release(site, server):
    old, bot, ann = site.old, server.client(site.tokens["bot"]), server.client(site.tokens["ann"])
    Stories(bot, ann).tell_all()
    Run.start(bot, "thrifty", id="holding").ask("quote", id="held")
    for name in ("jo", "kim"):
        Run.start(bot, "bot", id=f"about-{name}", input=name, subjects=[name]).post("finish")
    old("hold", "place", "--subject", "kim", "--reason", "Dispute")
    old("erase", "--subject", "jo", "--reason", "Asked", "--yes", "-o", "receipt.jsonl")
    ok(ann.post("/v1/halts", json={"scope": "tool", "name": "Glob"}), 201)
    gone = ok(ann.post("/v1/tokens", json={"name": "gone", "roles": ["integrator"]}), 201)
    ok(ann.post(f"/v1/tokens/{gone['id']}/revoke"))
    site.tokens["gone"] = gone["token"]
    site.cookies = dict(session_of(server, site.tokens["ann"]).cookies)

    site.first_key = old("key", "public")
    site.witness = ["witness", "witness", "--key", site.first_key, "--name", "w.example", "--once"]
    old(*site.witness, FUSEONE_TOKEN=site.tokens["ann"])
    for change in (["rotate", "signing"], ["rotate", "wrapping"], ["retire", "wrapping"]):
        old("key", *change)
    old("export", "--content", "-o", "before.jsonl")
    old("verify", "before.jsonl", "--key", site.first_key, "--keep", "before.checkpoint")

    assert old.agent("client", 1) == ["ran 1", "posted 1"]
    assert old.mcp_call("pinned", n=1) == toy_server.text("pinned ran")
    for session in ("old-hook", "new-hook"):
        assert old.hook(session, "PreToolUse", "WebSearch", "search", query="news") is None


def try_too_early(site, server, owner):
    """What an operator meets who follows the steps that 1.0.0's manual gives."""
    site.refusal = site.new.attempt("migrate", **owner)
    site.still_served = Run.start(server.client(site.tokens["bot"]), "bot").ask("count")


def try_the_stray(site, server, superuser, receiver):
    """Asks a replica of 1.0.0 for each kind of change, after the migration."""
    bot, ann = server.client(site.tokens["bot"]), server.client(site.tokens["ann"])
    [approval] = Run(site.bot, "approvals").get()["approvals"]

    def stored():
        with psycopg.connect(superuser) as connection:
            return [sorted(connection.execute(f"SELECT t::text FROM {t} AS t")) for t in KEPT]

    before, receiver.status = stored(), 204
    receiver.received.clear()
    answers = [
        bot.post("/v1/runs", json={"agent": "bot"}),
        Run(bot, "wrote").post("calls", tool="post", arguments={"n": 99}),
        Run(bot, "wrote").post("calls/open/result", result="late"),
        Run(bot, "wrote").post("turns", provider="acme", model="large"),
        Run(bot, "wrote").post("cancel"),
        ann.post(f"/v1/approvals/{approval}", json={"decision": "approve"}),
        ann.post("/v1/content/about-kim.1.input/open", json={"reason": "Look"}),
        ann.post("/v1/tokens", json={"name": "late", "roles": ["admin"]}),
        ann.post("/v1/legal-holds", json={"run": "wrote", "reason": "Late"}),
        ann.post("/v1/erasures", json={"run": "replaced", "reason": "Late"}),
    ]
    site.stray = SimpleNamespace(
        answers={(each.status_code, each.json()["code"]) for each in answers},
        agent=site.old.agent("client", 99, FUSEONE_URL=server.url),
        probes=[bot.get(path).status_code for path in ("/healthz", "/readyz", "/v1/runs/wrote")],
        changed=stored() != before,
        events=receiver.events,
    )


@pytest.fixture(scope="module", params=["private", "two roles"])
def site(request, tmp_path_factory):
    folder, external = tmp_path_factory.mktemp("site"), request.param == "two roles"
    superuser = request.getfixturevalue("postgres") if external else None
    owner_url, url = two_roles(superuser) if external else (None, None)
    owner = {"FUSEONE_DATABASE_URL": owner_url} if external else {}
    installation = Installation(folder, url, PACK)
    installation.env["XDG_STATE_HOME"] = str(folder / "state")
    old, new = (
        Programs(home, installation)
        for home in (os.environ["EARLIER_RELEASE"], Path(sys.executable).parents[1])
    )
    site = SimpleNamespace(installation=installation, old=old, new=new, stray=None)
    with ExitStack() as stack:
        stack.callback(installation.close)
        failing, site.receiver = (stack.enter_context(receiving()) for _ in range(2))
        failing.status, installation.env["FUSEONE_WEBHOOK_SECRET"] = 500, WEBHOOK_SECRET
        assert old("--version").endswith("1.0.0")
        write_pack(site)
        if external:
            old("migrate", "--grant", "fuseone_service", **owner)
        earlier = old.serve(free_port(), FUSEONE_WEBHOOK_URL=failing.url)
        roles = {"bot": "integrator", "ann": "admin"}
        site.tokens = {name: old("token", "create", name, "--role", roles[name]) for name in roles}
        installation.env |= {"FUSEONE_URL": earlier.url, "FUSEONE_TOKEN": site.tokens["bot"]}
        use_the_earlier_release(site, earlier)
        try_too_early(site, earlier, owner)

        old("db", "dump", "backup.dump")
        earlier.stop()
        if external:
            stray = old.serve(free_port(), FUSEONE_WEBHOOK_URL=failing.url)
            with patch.object(schema, "_require_stopped"):  # as if the replica had been cut off
                schema.migrate(owner_url)
            new("migrate", "--grant", "fuseone_service", **owner)
        for session in ("old-hook", "new-hook"):  # its result is left in the hook's journal
            old.hook(session, "PostToolUse", "WebSearch", "search", query="news")
        site.server = new.serve(earlier.port, FUSEONE_WEBHOOK_URL=site.receiver.url)
        site.bot, site.ann = (site.server.client(site.tokens[name]) for name in roles)
        if external:
            try_the_stray(site, stray, superuser, failing)
            stray.stop()
        site.before_serving = open_runs.checked(installation)
        yield site


each_release = pytest.mark.parametrize("release", ["old", "new"])


def test_nothing_is_migrated_while_the_earlier_release_serves(site):
    assert site.refusal.returncode == 1
    assert "Release 1.0.0 is serving from this database" in site.refusal.stderr
    assert site.still_served["verdict"] == "allow"


def test_the_earlier_release_changes_nothing_afterwards(site):
    refused = site.old.attempt("token", "create", "late", "--role", "admin")

    assert "A later release of FuseOne has migrated" in refused.stderr
    if site.stray:
        assert vars(site.stray) == {
            "answers": {(503, "database_unavailable")},
            "agent": ["GateUnavailableError"],
            "probes": [200, 200, 200],
            "changed": False,
            "events": [],
        }


def test_tokens_sessions_and_halts_are_as_they_were(site):
    signed_in = httpx.get(f"{site.server.url}/runs/wrote", cookies=site.cookies)

    assert signed_in.status_code == 200
    assert site.server.client(site.tokens["gone"]).get("/v1/runs").status_code == 401
    assert Run.start(site.bot, "bot").ask("Glob")["code"] == "halted"


def test_held_money_is_still_held_and_then_settled(site):
    other = Run.start(site.bot, "thrifty")

    assert other.ask("quote")["code"] == "ceiling_held"
    Run(site.bot, "holding").report({"id": "held"}, result="cheap", cost="0.4")
    assert other.ask("quote")["verdict"] == "allow"


def test_what_was_erased_stays_so_and_what_is_held_cannot_be_erased(site):
    def opened(name):
        return site.ann.post(f"/v1/content/about-{name}.1.input/open", json={"reason": "Look"})

    erasing = site.ann.post("/v1/erasures", json={"subject": "kim", "reason": "Asked"})

    assert (erasing.status_code, opened("jo").status_code) == (409, 410)
    assert ok(opened("kim")) == {"value": "kim"}


def test_events_that_were_waiting_are_delivered(site):
    def heard():
        return {(event["type"], event["data"]["run"]) for event in site.receiver.events}

    waiting = {("run_parked", "stalled"), ("approval_requested", "approvals")}
    eventually(lambda: heard() >= waiting, 200)


@each_release
def test_the_python_client_goes_on(site, release):
    printed = getattr(site, release).agent("client", 1, release)

    assert printed == ["posted 1", f"ran {release}", f"posted {release}"]


@each_release
def test_the_hook_goes_on_from_its_journal(site, release):
    session, file = f"{release}-hook", str(site.installation.folder / "a.txt")
    assert Run(site.bot, session).steps("tool_answered") == []

    assert getattr(site, release).hook(session, "PreToolUse", "Write", "w", file_path=file) == "ask"
    assert len(Run(site.bot, session).steps("tool_answered")) == 1


@each_release
def test_the_proxy_goes_on_under_the_earlier_pins(site, release):
    call, log = getattr(site, release).mcp_call, site.installation.folder / "mcp.log"
    changed = [toy_server.PINNED | {"description": "Subtracts."}]

    assert "pinned ran" in json.dumps(call("pinned", n=1))
    assert call("pinned", changed, n=2)["isError"]
    assert log.read_text().count('"pinned"') == 1
    fresh = 1 + (release == "new")
    assert call("ordered", a=1, b=1, c=fresh) == toy_server.text("ordered ran")


def test_the_earlier_command_line_steers_runs(site):
    def old(*arguments):
        return site.old(*arguments, FUSEONE_TOKEN=site.tokens["ann"])

    run = Run.start(site.bot, "bot", id="steered", context={"customer": "kim"})
    approval = run.ask("pay")["approval"]

    assert approval in old("approvals", "list")
    old("approvals", "approve", approval)
    assert run.ask("pay")["code"] == "approved"
    assert "approval_decided" in old("runs", "steps", run.id, "--json")
    for command in (["list"], ["show", run.id], ["cancel", run.id]):
        assert "steered" in old("runs", *command)
    assert "Glob" in old("halt", "list")
    assert old("runs", "health")


@each_release
def test_an_auditor_goes_on_with_what_they_kept(site, release):
    fuseone, key = getattr(site, release), ["--key", site.first_key]
    site.new("export", "--content", "-o", "after.jsonl")

    fuseone(*site.witness, FUSEONE_TOKEN=site.tokens["ann"])
    fuseone("verify", "before.jsonl", *key)
    fuseone("verify", "receipt.jsonl", *key)
    fuseone("verify", "after.jsonl", *key, "--since", "before.checkpoint")


# The same checks that the suite makes on a database that 1.0.0 left.
globals().update({name: test for name, test in vars(open_runs).items() if name.startswith("test_")})


def test_the_backup_leads_back_to_the_earlier_release(site):
    folder = site.installation.folder
    elsewhere = {"FUSEONE_KEYS": str(folder / "data/keys"), "FUSEONE_DATA": str(folder / "back")}

    for command in (["db", "load", "backup.dump"], ["restored", "--reason", "Back"], ["verify"]):
        site.old(*command, **elsewhere, FUSEONE_DATABASE_URL="")
