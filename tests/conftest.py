"""One Postgres for each test process, and a database of its own for each installation."""

import os
import signal
import uuid
from contextlib import contextmanager

import psycopg
import pytest

from fuseone.store.private_postgres import private_postgres
from fuseone.store.schema import migrate
from tests.support.servers import SHARED, TEST_PACK, Installation

# A shell has its background jobs ignore Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """The URL of a superuser's connection to the database `fuseone`, which stays empty."""
    with private_postgres(tmp_path_factory.mktemp("postgres")) as url:
        yield url


@pytest.fixture(scope="session")
def new_database(postgres):
    """Makes a database and returns its URL. It is migrated unless `empty`."""

    def create(name, template):
        with psycopg.connect(postgres, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return postgres.replace("/fuseone?", f"/{name}?")

    migrate(create("migrated", "template1"))
    return lambda empty=False: create(
        f"test_{uuid.uuid4().hex}", "template1" if empty else "migrated"
    )


@contextmanager
def _installing(tmp_path_factory, new_database):
    made = []

    def install(pack=TEST_PACK, empty=False):
        made.append(Installation(tmp_path_factory.mktemp("site"), new_database(empty), pack))
        return made[-1]

    yield install
    for installation in made:
        installation.close()


@pytest.fixture
def install(tmp_path_factory, new_database):
    """`install(pack)` makes an Installation whose servers stop when the test ends."""
    with _installing(tmp_path_factory, new_database) as install:
        yield install


@pytest.fixture(scope="module")
def install_for_module(tmp_path_factory, new_database):
    """As `install`, for a module's own fixtures. A server takes seconds to start, so share one."""
    with _installing(tmp_path_factory, new_database) as install:
        yield install


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the outside test data is not beside this checkout")
    return SHARED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, unless it is for outside data that a fresh clone lacks."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and SHARED.is_dir():
        report.outcome = "failed"
    return report
