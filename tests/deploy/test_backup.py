"""The procedure of docs/operating/backup.md, from the backup to the auditor's check."""

import shutil
from types import SimpleNamespace

import pytest

from tests.support.driving import Run, ok
from tests.support.embedded import command
from tests.support.servers import Installation, eventually


def succeeds(installation, *arguments):
    done = command(installation, *arguments)
    assert done.exit_code == 0, done.output
    return done.stdout.strip()


def open_input(http, run):
    [started] = Run(http, run).steps("run_started")
    return http.post(f"/v1/content/{started['data']['input']['ref']}/open", json={"reason": "test"})


@pytest.fixture(scope="module")
def lost(install_for_module, tmp_path_factory):
    """What is left of an installation that went on working after its last backup."""
    safe, installation = tmp_path_factory.mktemp("safe"), install_for_module()
    server, token = installation.serve(), installation.token("ada", "admin")
    http = server.client(token)
    Run.start(http, id="kept", input="Bo's question").call("send_email", {"to": "Bo"})
    Run.start(http, id="erased", input="Ann's question", subjects=["ann"])
    succeeds(installation, "db", "dump", safe / "fuseone.dump")
    shutil.copytree(installation.settings.keys, safe / "keys")

    Run.start(http, id="too-late")
    assert http.post("/v1/erasures", json={"subject": "ann", "reason": "She asked."}).is_success
    succeeds(installation, "erase", "receipts", safe / "receipts")
    eventually(lambda: not installation.sql("SELECT 1 FROM unlogged"))
    key = succeeds(installation, "key", "public")
    witness = ("witness", safe / "witness", "--key", key, "--once")
    installation.env["FUSEONE_TOKEN"] = token
    succeeds(installation, *witness, "--url", server.url)
    server.stop()
    return SimpleNamespace(installation=installation, safe=safe, token=token, witness=witness)


def test_a_restore_keeps_the_record_honours_later_erasures_and_is_told_from_a_rollback(
    lost, tmp_path
):
    new = Installation(tmp_path, None, lost.installation.policies)  # on the private Postgres
    succeeds(new, "db", "load", lost.safe / "fuseone.dump")
    keyless = command(new, "restored", "--reason", "The disk failed.")
    assert keyless.exit_code == 1 and "Cannot read the keys" in keyless.stderr
    shutil.copytree(lost.safe / "keys", new.settings.keys)
    succeeds(new, "restored", "--reason", "The disk failed.")
    succeeds(new, "erase", "reapply", lost.safe / "receipts")
    succeeds(new, "verify")

    try:
        server = new.serve()
        http = server.client(lost.token)
        assert ok(open_input(http, "kept")) == {"value": "Bo's question"}
        assert open_input(http, "erased").status_code == 410
        assert http.get("/v1/runs/too-late").status_code == 404
        assert Run(http, "kept").ask("send_email", {"to": "Bo"})["code"] == "already_done"
        guarded = new.run("db", "sql", "-c", "DELETE FROM steps")
        assert guarded.returncode == 1 and "append-only" in guarded.stderr
        seen = new.run(*lost.witness, FUSEONE_URL=server.url, FUSEONE_TOKEN=lost.token)
        assert seen.returncode == 3 and "RESTORE" in seen.stdout
    finally:
        new.close()


def test_a_dump_is_for_its_owner_alone(lost):
    assert (lost.safe / "fuseone.dump").stat().st_mode & 0o077 == 0


def test_a_dump_is_never_loaded_over_records(lost):
    refused = command(lost.installation, "db", "load", lost.safe / "fuseone.dump")
    assert refused.exit_code == 1 and "already has FuseOne's tables" in refused.stderr


def test_a_dump_that_is_cut_short_loads_nothing(lost, install, tmp_path):
    (tmp_path / "cut").write_bytes((lost.safe / "fuseone.dump").read_bytes()[:-200])
    empty = install(empty=True)
    assert command(empty, "db", "load", tmp_path / "cut").exit_code == 1
    assert empty.sql("SELECT to_regclass('steps')") == [(None,)]


def test_a_mistyped_data_folder_is_not_dumped_as_an_empty_database(tmp_path):
    refused = command(Installation(tmp_path, None, tmp_path), "db", "dump", tmp_path / "out")
    assert refused.exit_code == 1 and "holds no database" in refused.stderr
    assert list(tmp_path.iterdir()) == []
