"""What backups and Postgres's files hold after an erasure, and how the manual closes the gap."""

import re

import pytest

from fuseone.store.keys import Keys, KeysError, decrypt
from tests.bench.filling import bench_installation
from tests.support.driving import ok
from tests.support.embedded import command, embedded
from tests.support.erasing import PACK, assert_verifies, erase, finished, input_of
from tests.support.servers import REPOSITORY


def test_a_backup_opens_an_erased_run_until_the_wrapping_key_is_retired(install, tmp_path):
    installation, backup = install(PACK), install(empty=True)
    with embedded(installation) as site:
        finished(site.admin, id="ann", input="Ann's question")
        kept = finished(site.admin, input="Bo's question")
        assert command(installation, "db", "dump", tmp_path / "dump").exit_code == 0
        ok(erase(site.admin, run="ann"))
        assert command(backup, "db", "load", tmp_path / "dump").exit_code == 0
        [(wrapped, ciphertext)] = backup.sql(
            "SELECT key, ciphertext FROM runs JOIN contents ON run_id = id WHERE id = 'ann'"
        )

        def read_backup():
            key = Keys(installation.settings.keys).run_key("ann", wrapped)
            return decrypt(key, "ann.1.input", ciphertext)

        assert read_backup() == b'"Ann\'s question"'

        assert command(installation, "key", "rotate", "wrapping").exit_code == 0
        assert command(installation, "key", "retire", "wrapping", input="y\n").exit_code == 0

        with pytest.raises(KeysError):
            read_backup()
        assert input_of(kept) == "Bo's question"
    assert_verifies(installation)


def test_the_manuals_sql_clears_postgress_files_of_what_was_erased():
    manual = (REPOSITORY / "docs/auditing/erasure.md").read_text()
    statements = re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1].splitlines()
    with bench_installation(PACK) as installation, embedded(installation) as site:
        finished(site.admin, id="ann", subjects=["ann"])
        finished(site.admin, id="bo")
        [(key, subject, item)] = installation.sql(
            "SELECT key, subject::bytea, (SELECT ciphertext FROM contents WHERE run_id = 'bo')"
            " FROM runs JOIN subjects ON run_id = id"
        )
        ok(erase(site.admin, subject="ann"))
        ok(erase(site.admin, content="bo.1.input"))
        installation.sql("CHECKPOINT")

        def remains():
            paths = (installation.settings.data / "postgres").rglob("*")
            files = [path.read_bytes() for path in paths if path.is_file()]
            return [any(each in file for file in files) for each in (key, subject, item)]

        assert remains() == [True, True, True]

        for statement in statements:
            installation.sql(statement)

        assert remains() == [False, False, False]
        assert_verifies(installation)
