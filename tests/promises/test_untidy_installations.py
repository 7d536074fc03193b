"""Managed Postgres, large directories and new Pythons get a result or a message that says why."""

import os
import subprocess
import tomllib

import psycopg
import pytest

from fuseone.gate.errors import ForbiddenError
from fuseone.service.access.identity_provider import Provider
from fuseone.store.postgres_cluster import postgres_binaries
from fuseone.store.schema import migrate
from fuseone.store.service_role import grant_service
from tests.support.servers import REPOSITORY


def test_roles_are_made_twice_by_a_user_who_is_no_superuser(postgres):
    """The roles and the database have other names here, where another test takes the real ones."""

    def as_role(role, database="managed"):
        return postgres.replace("//fuseone@", f"//{role}@").replace("/fuseone?", f"/{database}?")

    with psycopg.connect(postgres, autocommit=True) as superuser:
        superuser.execute("CREATE ROLE tenant LOGIN CREATEROLE CREATEDB")
    script = (REPOSITORY / "deploy/roles.sql").read_text().replace("fuseone", "managed")
    passwords = {"FUSEONE_OWNER_PASSWORD": "it's", "FUSEONE_SERVICE_PASSWORD": "other"}
    for _ in range(2):
        done = subprocess.run(
            [postgres_binaries() / "psql", "--quiet", as_role("tenant", "postgres")],
            input=script,
            env=os.environ | passwords,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")

    migrate(as_role("managed_owner"))
    grant_service(as_role("managed_owner"), "managed_service")
    with psycopg.connect(as_role("managed_service")) as service:
        rights = "has_table_privilege('steps', 'INSERT'), has_table_privilege('steps', 'DELETE')"
        public = "has_database_privilege('public', 'managed', 'CONNECT')"
        assert service.execute(f"SELECT {rights}, {public}").fetchone() == (True, False, False)


@pytest.mark.parametrize("overage", [{"_claim_names": {"groups": "src1"}}, {"hasgroups": True}])
def test_entras_overage_claim_is_named_as_the_cause(monkeypatch, overage):
    settings = {"ISSUER": "https://id.invalid", "CLIENT_ID": "c", "ROLES": '{"g": "approver"}'}
    for name, value in settings.items():
        monkeypatch.setenv(f"FUSEONE_OIDC_{name}", value)

    with pytest.raises(ForbiddenError, match="more than 200"):
        Provider.from_environment().person({"iss": "https://id.invalid", "sub": "7", **overage})


def test_the_package_states_the_newest_python_that_its_dependencies_have_wheels_for():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    first_without = project["requires-python"].partition(",<3.")[2]

    assert first_without.isdecimal()
    assert f"Python 3.11 to 3.{int(first_without) - 1}" in (REPOSITORY / "README.md").read_text()
