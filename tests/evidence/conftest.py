import shutil
import uuid
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from fuseone.service.policies.publishing import publish_folder
from tests.evidence.trails import PACK, logged_run
from tests.support.servers import Installation


@contextmanager
def copying(postgres, tmp_path_factory):
    made = []

    def copy(site):
        name, old = f"test_{uuid.uuid4().hex}", conninfo_to_dict(site.url)["dbname"]
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {old} STRATEGY FILE_COPY")
        twin = Installation(tmp_path_factory.mktemp("copy"), site.url.replace(old, name), PACK)
        shutil.copytree(site.settings.data, twin.settings.data)
        made.append((name, twin))
        return twin

    with psycopg.connect(postgres, autocommit=True) as connection:
        yield copy
        for name, twin in made:
            twin.close()
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def copy_of(postgres, tmp_path_factory):
    """Copies an installation that nothing is using, with its keys, as a backup would."""
    with copying(postgres, tmp_path_factory) as copy:
        yield copy


@pytest.fixture(scope="session")
def original(tmp_path_factory, new_database):
    """The logged runs `a`, `b` and `c`. Tests work on copies."""

    async def fill(service):
        await publish_folder(service)
        for id in "abc":
            await logged_run(service, id)

    site = Installation(tmp_path_factory.mktemp("original"), new_database(), PACK)
    site.operate(fill)
    return site


@pytest.fixture
def site(original, copy_of):
    return copy_of(original)


@pytest.fixture(scope="module")
def module_site(original, postgres, tmp_path_factory):
    with copying(postgres, tmp_path_factory) as copy:
        yield copy(original)
