"""`python -m tests.release.freezing` stores what this version makes, as fixtures, and its names.

Run it once for a release. `--again` replaces the fixtures of a version that is not released yet.
"""

import argparse
import gzip
import json
import shutil
import tomllib
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from fuseone.policy.loading import pack_digest, read_folder
from fuseone.shipped import POLICIES
from fuseone.store import backups
from fuseone.store.private_postgres import private_postgres
from fuseone.trail.seal import KINDS
from tests.release import open_runs, surface
from tests.support import stories
from tests.support.driving import Run, answer, ok
from tests.support.servers import REPOSITORY, Installation, eventually
from tests.support.signing_in import session_of

FIXTURES = Path(__file__).with_name("fixtures")
MIGRATIONS = REPOSITORY / "fuseone/store/migrations/versions"
UPGRADED = open_runs.FIXTURES / "1.0.0"  # so that the database holds an upgrade too
CASES = """
tools:
  get_order: {effect: read, stall: exact, records: {order: {key: it.id}}}
  "tracker__*": {effect: read, external: true}
  repay: {effect: financial}
agents:
  cases:
    {tools: [get_order, "tracker__*", repay], unattended: financial, approval_expiry: 3650d}
rules:
  own-orders:
    tools: [repay]
    when: >
      record('order', args.order).customer == context.customer
      && money(args.amount) <= money(50)
    then: trust
  large-repayment:
    {tools: [repay], when: args.amount > 500, then: ask, approvers: [finance], quorum: 2}
limits:
  one-an-order: {tools: [repay], per: args.order, max: 1, window: 3650d}
"""


def migration_digests():
    files = sorted(path for path in MIGRATIONS.rglob("*") if path.suffix in (".sql", ".py"))
    return {
        str(path.relative_to(MIGRATIONS)): sha256(path.read_text().encode()).hexdigest()
        for path in files
    }


def done(response):
    return response.raise_for_status()


def tell_of_runs(http, admin, finance):
    stories.tell_all(http, admin)
    still_open = Run.start(http, id="still-open")
    still_open.call("send_email", {"to": "kim@example.com"}, "sent")
    still_open.report(still_open.ask("send_email", {"to": "jo"}, key="invoice-7"), result="keyed")
    still_open.call("fetch_page")
    case = Run.start(http, "cases", id="case", context={"customer": "c-1"})
    case.call("get_order", result=[{"id": id, "customer": "c-1"} for id in "AB"])
    case.call("tracker__read")
    case.call("repay", {"order": "A", "amount": 20})
    large = Run.start(http, "cases", id="large-case", context={"customer": "c-2"})
    large.call("get_order", result={"id": "C", "customer": "c-2"})
    ok(answer(finance, large.ask("repay", {"order": "C", "amount": 900}), tell="Go on."))


def tell_of_the_installation(server, http, admin, token):
    def post(path, **body):
        return done(admin.post(f"/v1/{path}", json=body)).json()

    stories.finished(http, id="forgotten", subjects=["jo@example.com"])
    post("content/forgotten.1.input/open", reason="Outlives its run")
    post("content/search", value="jo@example.com")
    post("subjects/export", subject="jo@example.com", reason="Asked")
    post("erasures", subject="jo@example.com", reason="Asked")
    post("legal-holds", run="order-1042", reason="Dispute")
    post(f"legal-holds/{post('legal-holds', run='case', reason='Brief')['id']}/release")
    post("halts", scope="tool", name="delete_account")
    post(f"halts/{post('halts', scope='tool', name='refund')['id']}/lift")
    post(f"tokens/{post('tokens', name='spare', roles=['auditor'])['id']}/revoke")
    person = session_of(server, token)
    done(person.post("/audit/holds/open"))
    person.post("/sign-out")


def tell_of_a_second_author(installation, admin):
    def proposal():
        return ok(admin.get("/v1/policies/proposal")).get("proposal")

    pack = (installation.policies / "pack.yaml").read_text()
    done(admin.post("/v1/policies/approval", json={"required": True}))
    installation.write_pack(f"{pack}# Proposed, and then rejected.\n")
    version = {"policy": eventually(proposal)["policy"]}
    done(admin.post("/v1/policies/proposal/replay", json=version))
    for decision in ("approve", "reject"):
        done(admin.post("/v1/policies/proposal", json=version | {"decision": decision}))
    installation.write_pack(pack)


def freeze(installation, folder):
    """The tokens, like the keys, open nothing but this throwaway database."""

    def run(*arguments):
        ran = installation.run(*arguments)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def keep_gzipped(name, text):
        (folder / f"{name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))

    installation.settings.keys.mkdir(parents=True)
    shutil.copy(UPGRADED / "keys.json", installation.settings.keys)
    backups.load(installation.url, UPGRADED / "database.dump")
    (installation.policies / "cases.yaml").write_text(CASES)
    run("restored", "--reason", "Fixture")
    for change in (["rotate", "signing"], ["rotate", "wrapping"], ["retire", "wrapping"]):
        run("key", *change)
    server, token = installation.serve(), installation.token("shop", "integrator", "auditor")
    admin_token = installation.token("ann", "admin")
    http, admin = server.client(token), server.client(admin_token)
    finance = server.client(installation.token("fay", "approver", groups=("finance",)))
    department = server.client(installation.token("dee", "auditor", agents=("cases",)))
    tell_of_runs(http, admin, finance)
    tell_of_the_installation(server, http, admin, admin_token)
    tell_of_a_second_author(installation, admin)
    keep_gzipped("department.jsonl", done(department.post("/v1/exports", json={})).text)
    feed = ok(http.get("/v1/feed", params={"limit": 10_000}))
    assert not (unused := KINDS.keys() - {step["kind"] for step in feed["steps"]}), unused
    first, second = (ok(http.get("/v1/feed", params={"limit": n})) for n in (100, 101))
    place = {"cursor": first["next"], "next_seal": second["steps"][-1]["seal"]}
    server.stop()

    (folder / "feed.json").write_text(json.dumps(place))
    (folder / "token.txt").write_text(token)
    (folder / "log-key.txt").write_text(run("key", "public"))
    (folder / "migrations.json").write_text(json.dumps(migration_digests(), indent=1))
    keep_gzipped("export.jsonl", run("export", "--content", "--reason", "Fixture", "-o", "-"))
    packs = map(read_folder, [*sorted(POLICIES.iterdir()), installation.policies])
    keep_gzipped("packs.json", json.dumps({pack_digest(files): files for files in packs}))
    run("db", "dump", folder / "database.dump")
    for file in (installation.settings.keys / "keys.json", *installation.policies.glob("*.yaml")):
        shutil.copy(file, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true")
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    if not parser.parse_args().again and (FIXTURES / version).exists():
        parser.error(f"{version} is frozen already")
    with TemporaryDirectory() as scratch, private_postgres(Path(scratch, "data")) as url:
        installation = Installation(Path(scratch), url, stories.PACK.replace("EUR", "USD"))
        (made := Path(scratch, "made")).mkdir()
        try:
            freeze(installation, made)
        finally:
            installation.close()
        shutil.rmtree(FIXTURES / version, ignore_errors=True)
        shutil.move(made, FIXTURES / version)
    surface.add_new_names()


if __name__ == "__main__":
    main()
