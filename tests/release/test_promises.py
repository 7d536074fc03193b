"""What a release had, every later one keeps: its names, and all that users stored with it."""

import gzip
import json
import shutil

import pytest
from click.testing import CliRunner

from fuseone.cli.commands import policy, verify
from fuseone.policy.loading import pack_digest
from fuseone.store import backups
from fuseone.store.schema import migrate
from tests.release.freezing import FIXTURES, migration_digests
from tests.release.surface import released, today
from tests.support.driving import Run, answer, ok
from tests.support.embedded import command, embedded


def each(name, pattern):
    paths = sorted(FIXTURES.glob(pattern))
    return pytest.mark.parametrize(name, paths, ids=lambda path: str(path.relative_to(FIXTURES)))


def succeeds(ran):
    assert ran.exit_code == 0, ran.output


def test_no_released_name_is_gone_and_each_new_one_is_listed():
    now, listed = today(), released()

    assert sorted(listed - now) == []
    assert sorted(now - listed) == [], "run `python -m tests.release.surface`"


@each("kept", "*/migrations.json")
def test_its_migrations_are_as_it_released_them(kept):
    then = json.loads(kept.read_text())
    numbers = {name[:4] for name in then}

    assert {name: sum for name, sum in migration_digests().items() if name[:4] in numbers} == then


@each("export", "*/*.jsonl.gz")
def test_its_exports_verify_offline(export, tmp_path):
    bundle, key = tmp_path / "export.jsonl", export.with_name("log-key.txt").read_text().strip()
    bundle.write_bytes(gzip.decompress(export.read_bytes()))

    succeeds(CliRunner().invoke(verify.command, [str(bundle), "--key", key]))


@each("kept", "*/packs.json.gz")
def test_its_packs_keep_their_digests_and_pass_their_own_tests(kept, tmp_path):
    for digest, files in json.loads(gzip.decompress(kept.read_bytes())).items():
        (folder := tmp_path / digest).mkdir()
        for name, text in files.items():
            (folder / name).write_text(text)

        assert pack_digest(files) == digest
        succeeds(CliRunner().invoke(policy.command, ["test", str(folder)]))


def goes_on_with_cases(site, http, release):
    """What release 1.1 added: records, context, limits, a quorum and the feed."""
    case, large, place = Run(http, "case"), Run(http, "large-case"), release / "feed.json"
    assert case.ask("repay", {"order": "A", "amount": 21})["code"] == "limit_reached"
    assert case.ask("repay", {"order": "B", "amount": 20})["code"] == "trusted"
    [approval] = large.get()["approvals"]
    ok(answer(site.client("gus", "approver", groups=("finance",)), {"approval": approval}))
    assert "Go on." in large.ask("repay", {"order": "C", "amount": 900})["tell"]
    cursor, next_seal = json.loads(place.read_text()).values()
    assert ok(http.get("/v1/feed", params={"after": cursor}))["steps"][0]["seal"] == next_seal


@each("release", "*")
def test_its_database_opens_verifies_and_goes_on(release, install, tmp_path):
    installation = install(shutil.copytree(release, tmp_path / "pack"), empty=True)
    installation.settings.keys.mkdir(parents=True)
    shutil.copy(release / "keys.json", installation.settings.keys)
    backups.load(installation.url, release / "database.dump")
    migrate(installation.url)

    with embedded(installation) as site:
        http = site.client("placeholder", "integrator")
        http.headers["authorization"] = f"Bearer {(release / 'token.txt').read_text()}"
        run = Run(http, "still-open")

        def opened(ref):
            return http.post(f"/v1/content/{ref}/open", json={"reason": "Upgrade"})

        assert ok(opened("order-1042.1.input")) == {"value": "Where is order A-17?"}
        assert ok(opened("forgotten.1.input"), 410)["code"] == "erased"
        assert run.ask("send_email", {"to": "kim@example.com"})["result"] == "sent"
        assert run.ask("send_email", {"to": "else"})["rule"] == "taint"
        assert Run.start(http).ask("send_email", key="invoice-7")["result"] == "keyed"
        assert Run.start(http).ask("delete_account")["code"] == "halted"
        if release.name != "1.0.0":
            goes_on_with_cases(site, http, release)
    succeeds(command(installation, "verify"))
    succeeds(command(installation, "policy", "audit"))
