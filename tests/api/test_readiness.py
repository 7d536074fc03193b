"""`/readyz` is false while a decision could not be committed, and a decision then says why."""

import shutil
from contextlib import contextmanager

import psycopg
import pytest

from fuseone.service import readiness
from fuseone.service.callers import OPERATOR
from fuseone.service.evidence.rotation import rotate
from fuseone.store.service_role import grant_service
from tests.support.driving import Run
from tests.support.embedded import embedded
from tests.support.servers import Installation

FULL = """
    CREATE FUNCTION is_full() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN RAISE 'No space left on device' USING ERRCODE = 'disk_full'; END $$;
    CREATE TRIGGER is_full BEFORE INSERT ON contents
    FOR EACH ROW WHEN ({}) EXECUTE FUNCTION is_full()
"""


@pytest.fixture(scope="module")
def owner(install_for_module):
    return install_for_module()


@pytest.fixture(scope="module")
def site(owner):
    """It serves under a role of its own, as in production."""
    owner.sql("CREATE ROLE ready_service LOGIN")
    grant_service(owner.url, "ready_service")
    url = psycopg.conninfo.make_conninfo(owner.url, user="ready_service")
    with embedded(Installation(owner.folder, url, owner.policies)) as site:
        yield site


@pytest.fixture(autouse=True)
def promptly(monkeypatch):
    monkeypatch.setattr(readiness, "PROBES_APART_S", 0)
    monkeypatch.setattr(readiness, "REFUSAL_COUNTS_FOR_S", 0)


def outcome(response):
    return "fine" if response.is_success else (response.status_code, response.json()["code"])


def outcomes(site):
    """Of the probe, and then of starting a run."""
    ready = site.admin.get("/readyz")
    return outcome(ready), outcome(
        site.admin.post("/v1/runs", json={"agent": "support", "input": 1})
    )


@contextmanager
def after(owner, harm, repair):
    owner.sql(harm)
    try:
        yield
    finally:
        owner.sql(repair)


@pytest.mark.parametrize(
    ("harm", "repair", "code"),
    [
        (FULL.format("true"), "DROP FUNCTION is_full CASCADE", "database_full"),
        (
            "REVOKE INSERT ON steps FROM ready_service",
            "GRANT INSERT ON steps TO ready_service",
            "database_denied",
        ),
        (
            "REVOKE UPDATE ON facts FROM ready_service",
            "GRANT UPDATE ON facts TO ready_service",
            "database_denied",
        ),
        (
            "UPDATE alembic_version SET version_num = version_num || 'x'",
            "UPDATE alembic_version SET version_num = rtrim(version_num, 'x')",
            "schema_too_new",
        ),
    ],
)
def test_a_database_that_would_refuse_a_commit_is_named_until_it_is_mended(
    site, owner, harm, repair, code
):
    with after(owner, harm, repair):
        assert outcomes(site) == ((503, code), (503, code))

    assert outcomes(site) == ("fine", "fine")


def test_sessions_that_were_read_only_are_replaced(site, owner):
    harm = "ALTER ROLE ready_service SET default_transaction_read_only = on"
    with after(owner, harm, "ALTER ROLE ready_service RESET ALL"):
        owner.sql(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE usename = 'ready_service'"
        )
        outcomes(site)  # which find their connections broken
        assert outcomes(site) == ((503, "database_read_only"),) * 2

    outcomes(site)
    assert outcomes(site) == ("fine", "fine")


def test_a_disk_with_room_for_the_probe_but_not_for_real_commits_is_full(site, owner, monkeypatch):
    with after(owner, FULL.format("NEW.field = 'input'"), "DROP FUNCTION is_full CASCADE"):
        assert outcomes(site) == ("fine", (503, "database_full"))
        monkeypatch.setattr(readiness, "REFUSAL_COUNTS_FOR_S", 60)
        assert outcome(site.admin.get("/readyz")) == (503, "database_full")


def test_stale_keys_are_named_and_the_new_file_is_read_when_it_comes(site, owner, tmp_path):
    elsewhere = Installation(tmp_path, owner.url, owner.policies)
    shutil.copytree(owner.settings.keys, elsewhere.settings.keys)
    elsewhere.operate(lambda service: rotate(service, OPERATOR, "wrapping"))

    assert outcomes(site) == ((503, "keys_unavailable"),) * 2
    assert str(owner.folder) not in site.admin.get("/readyz").text
    shutil.copy(elsewhere.settings.keys / "keys.json", owner.settings.keys)
    assert outcomes(site) == ("fine", "fine")


def test_a_locked_run_leaves_it_ready_and_a_probe_leaves_nothing_behind(site, owner):
    run = Run.start(site.admin)
    tables = ("runs", "steps", "contents", "facts", "notable", "unlogged")
    counting = f"SELECT {', '.join(f'(SELECT count(*) FROM {table})' for table in tables)}"
    before = owner.sql(counting)

    with psycopg.connect(owner.url) as session:
        session.execute("SELECT FROM runs WHERE id IN (%s, '$installation') FOR UPDATE", [run.id])
        assert outcome(site.admin.get("/readyz")) == "fine"

    assert owner.sql(counting) == before


def test_a_replica_that_is_stopping_is_not_ready(site, monkeypatch):
    monkeypatch.setattr(site.service.watcher, "draining", True)

    assert outcomes(site) == ((503, "draining"), "fine")
