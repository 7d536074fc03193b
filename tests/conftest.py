"""One Postgres for each test process, and a database of its own for each installation."""

import gc
import os
import signal
import uuid
from contextlib import ExitStack, contextmanager

import certifi
import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from fuseone.store.postgres_cluster import Cluster
from fuseone.store.private_postgres import private_postgres
from fuseone.store.schema import migrate
from tests.support.forking import fork_helpers
from tests.support.servers import SHARED, TEST_PACK, Installation

# A shell has its background jobs ignore Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests of a database that dies have a cluster of their own, with the product's settings.
_THROWAWAY = {"fsync": "off", "full_page_writes": "off", "autovacuum": "off"}
_THROWAWAY["shared_buffers"] = "32MB"  # which every dropped database is looked for in


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import lives to the end, so the garbage collector is spared looking at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000, 10, 10)
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _quick_starts(tmp_path_factory):
    """Each new HTTP client would load every public authority's certificate, and no test leaves
    the machine. So they get one, since an empty file is an error."""
    end = "-----END CERTIFICATE-----\n"
    authority = tmp_path_factory.mktemp("tls") / "authority.pem"
    authority.write_text(certifi.contents().partition(end)[0] + end)
    os.environ["SSL_CERT_FILE"] = str(authority)
    fork_helpers()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """The URL of a superuser's connection to the database `fuseone`, which stays empty."""
    data = tmp_path_factory.mktemp("postgres")
    cluster = Cluster(data / "postgres")
    cluster.create("fuseone")
    cluster.start(_THROWAWAY)
    with private_postgres(data) as url:
        yield url


class _Databases:
    def __init__(self, postgres, strategy):
        self._postgres, self._strategy = postgres, strategy
        migrate(self._create("migrated", "template1"))

    def __call__(self, empty=False):
        return self._create(f"test_{uuid.uuid4().hex}", "template1" if empty else "migrated")

    def drop(self, url):
        self._execute(f"DROP DATABASE IF EXISTS {conninfo_to_dict(url)['dbname']} WITH (FORCE)")

    def _create(self, name, template):
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY {self._strategy}")
        return self._postgres.replace("/fuseone?", f"/{name}?")

    def _execute(self, statement):
        with psycopg.connect(self._postgres, autocommit=True) as connection:
            connection.execute(statement)


@pytest.fixture(scope="session")
def new_database(postgres):
    """Makes a database and returns its URL. It is migrated unless `empty`."""
    return _Databases(postgres, strategy="FILE_COPY")  # the quicker one without fsync


@contextmanager
def _installing(tmp_path_factory, new_database):
    """Databases are dropped at the end, so that most never reach the disk."""
    with ExitStack() as stack:

        def install(pack=TEST_PACK, empty=False):
            url = new_database(empty)
            stack.callback(new_database.drop, url)
            installation = Installation(tmp_path_factory.mktemp("site"), url, pack)
            stack.callback(installation.close)
            return installation

        yield install


@pytest.fixture
def install(tmp_path_factory, new_database):
    """`install(pack)` makes an Installation whose servers stop when the test ends."""
    with _installing(tmp_path_factory, new_database) as install:
        yield install


@pytest.fixture(scope="module")
def install_for_module(tmp_path_factory, new_database):
    """As `install`, for a module's own fixtures. A server is costly, so share one."""
    with _installing(tmp_path_factory, new_database) as install:
        yield install


@pytest.fixture(scope="module")
def install_durable(tmp_path_factory):
    """As `install_for_module`, on a Postgres with the product's settings, which waits for fsync."""
    with (
        private_postgres(tmp_path_factory.mktemp("durable")) as postgres,
        _installing(tmp_path_factory, _Databases(postgres, strategy="WAL_LOG")) as install,
    ):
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
