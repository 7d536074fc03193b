"""Production as deploy/ sets it up: roles.sql, then `migrate --grant`, then the service."""

import os
import re
import subprocess

import psycopg
import pytest

from fuseone.store.postgres_cluster import postgres_binaries
from fuseone.store.schema import SchemaError
from fuseone.store.service_role import grant_service
from tests.support.driving import Run, answer, ok
from tests.support.embedded import command
from tests.support.servers import REPOSITORY

GUARDED = ("steps", "policies", "leaves", "checkpoints", "subtrees")


def as_role(url, role):
    return url.replace("//fuseone@", f"//{role}@")


@pytest.fixture(scope="module")
def database(postgres):
    """The superuser's URL. The database has another name here, where `fuseone` is taken."""
    script = (REPOSITORY / "deploy/roles.sql").read_text()
    passwords = {"FUSEONE_OWNER_PASSWORD": "it's", "FUSEONE_SERVICE_PASSWORD": "other"}
    subprocess.run(
        [postgres_binaries() / "psql", "--quiet", postgres],
        input=re.sub(r"(DATABASE |datname = ')fuseone\b", r"\1production", script).encode(),
        env=os.environ | passwords,
        check=True,
    )
    return postgres.replace("/fuseone?", "/production?")


@pytest.fixture(scope="module")
def production(database, install_for_module):
    installation = install_for_module()
    installation.url = as_role(database, "fuseone_service")
    installation.env["FUSEONE_DATABASE_URL"] = installation.url
    owner = as_role(database, "fuseone_owner")
    migrated = installation.run("migrate", "--grant", "fuseone_service", FUSEONE_DATABASE_URL=owner)
    assert migrated.returncode == 0, migrated.stderr
    assert not installation.settings.data.exists()  # the migration job is given no keys
    return installation


def test_the_service_does_its_whole_job_under_the_restricted_role(production):
    server = production.serve()
    admin = server.client(production.token("ada", "admin"))
    run = Run.start(server.client(production.token("agent", "integrator")), subjects=["ann"])
    run.turn()
    run.call("lookup_order")
    ok(answer(admin, run.ask("refund", {"amount": 5}, key="once")))
    assert run.ask("refund", {"amount": 5}, key="once")["verdict"] == "allow"
    assert admin.post("/v1/erasures", json={"subject": "ann", "reason": "asked"}).is_success
    for page in ("/v1/checkpoint", "/v1/health", "/runs", "/cost", "/runtime", "/audit"):
        assert admin.get(page).status_code == 200, page

    assert command(production, "verify").exit_code == 0
    assert command(production, "db", "dump", production.folder / "dump").exit_code == 0
    assert '"level": "error"' not in server.log


@pytest.mark.parametrize(
    "statement",
    [
        *(f"DELETE FROM {table}" for table in GUARDED),
        *(f"DROP TRIGGER append_only ON {table}" for table in GUARDED),
        "UPDATE steps SET seal = seal",
        "TRUNCATE steps",
        "DROP TABLE steps",
        "ALTER TABLE steps DISABLE TRIGGER ALL",
        "ALTER TABLE steps RENAME TO old_steps",
        "DROP FUNCTION refuse_change CASCADE",
        "ALTER FUNCTION refuse_change RENAME TO anything",
        "SET session_replication_role = replica",
        "SET ROLE fuseone_owner",
        "DROP SCHEMA public CASCADE",
        "DELETE FROM alembic_version",
    ],
)
def test_the_role_is_refused_before_the_guard_is_even_reached(production, statement):
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match=r"permission denied|be owner"):
        production.sql(statement)


@pytest.mark.parametrize(
    ("role", "made", "problem"),
    [
        ("absent", None, "no role 'absent'"),
        ("fuseone", None, "is a superuser|can act as"),
        ("fuseone_owner", None, "owns"),
        ("deputy", "NOINHERIT IN ROLE fuseone_owner", "can act as .* owns"),
        ("recruiter", "CREATEROLE", "may create roles"),
        ("editor", "IN ROLE pg_write_all_data", "may change steps"),
    ],
)
def test_a_role_that_could_get_round_the_grants_is_refused(
    production, database, role, made, problem
):
    with psycopg.connect(database, autocommit=True) as superuser:
        if made:
            superuser.execute(f"CREATE ROLE {role} {made}")
        rights = "SELECT relacl::text FROM pg_class WHERE relname = 'steps'"
        before = superuser.execute(rights).fetchone()
        with pytest.raises(SchemaError, match=problem):
            grant_service(as_role(database, "fuseone_owner"), role)
        assert superuser.execute(rights).fetchone() == before


def test_granting_again_takes_back_rights_that_were_added_by_hand(production, database):
    with psycopg.connect(database, autocommit=True) as superuser:
        superuser.execute("GRANT ALL ON steps TO fuseone_service")
    grant_service(as_role(database, "fuseone_owner"), "fuseone_service")
    assert production.sql("SELECT has_table_privilege('steps', 'DELETE')") == [(False,)]


def test_the_service_cannot_grant_to_itself(production):
    with pytest.raises(SchemaError, match="owner"):
        grant_service(production.url, "fuseone_service")


def test_before_the_migration_the_service_says_what_to_run(database, install):
    installation = install(empty=True)
    refused = installation.run(
        "token", "list", FUSEONE_DATABASE_URL=as_role(installation.url, "fuseone_service")
    )
    assert refused.returncode == 1 and "fuseone migrate --grant" in refused.stderr
