from concurrent.futures import ThreadPoolExecutor, wait

import psycopg
import pytest
from psycopg.types.json import Jsonb

from fuseone.store import backups
from fuseone.store.schema import SchemaError, migrate
from tests.release.open_runs import FIXTURES


def test_a_database_is_migrated_once_and_never_by_an_earlier_release(new_database):
    url = new_database(empty=True)

    assert [migrate(url), migrate(url)] == [True, False]

    with psycopg.connect(url) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SchemaError, match="later release"):
        migrate(url)


def test_a_database_is_not_migrated_under_a_serving_replica_of_the_first_release(new_database):
    url = new_database(empty=True)
    backups.load(url, FIXTURES / "1.0.0" / "database.dump")

    with (
        psycopg.connect(url, autocommit=True, application_name="fuseone") as replica,
        ThreadPoolExecutor() as pool,
    ):
        replica.execute("INSERT INTO workers VALUES ('w', 'gate-1:8400', now(), '{}')")
        migrating = pool.submit(migrate, url)
        while wait([migrating], timeout=0.05).not_done:
            replica.execute("UPDATE workers SET seen_at = now() WHERE id = 'w'")

        with pytest.raises(SchemaError, match="serving from this database, at gate-1:8400"):
            migrating.result()

    assert migrate(url)


def test_a_replica_of_the_first_release_can_commit_nothing_once_it_is_migrated(new_database):
    url = new_database(empty=True)
    backups.load(url, FIXTURES / "1.0.0" / "database.dump")

    with psycopg.connect(url, autocommit=True) as replica:

        def commit(seq):
            """As release 1.0.0 sends it, here with a batch that only moves a run's head."""
            head = ["wrote", seq, "", "", "running", None, None, False, 0, 0, ""]
            sent, batch = b"SELECT append_batch(%t, %b)", Jsonb({"heads": [head]})
            return replica.execute(sent, (batch, bytearray()), prepare=True, binary=True).fetchall()

        assert commit(100) == [(None,)]
        migrate(url)

        with pytest.raises(psycopg.OperationalError, match="Upgrade this replica"):
            commit(101)
        assert replica.execute("SELECT seq FROM runs WHERE id = 'wrote'").fetchone() == (100,)
