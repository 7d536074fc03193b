import os
import socket
from functools import partial
from pathlib import Path

import pytest

from fuseone.gateway import gate
from tests.gateway.site import Site
from tests.gateway.talking import APIS, Talk
from tests.support.provider import Provider, Reply, environment_without_providers
from tests.support.servers import Installation


@pytest.fixture(scope="session")
def running_site(tmp_path_factory, new_database):
    pack = Path(__file__).with_name("pack.yaml").read_text()
    installation = Installation(tmp_path_factory.mktemp("site"), new_database(), pack)
    with Provider() as provider:
        site = Site(installation, provider)
        yield site
        site.close()
    installation.close()


@pytest.fixture
def no_providers(monkeypatch):
    """SDKs read keys, base URLs and proxies from the environment."""
    for name in os.environ.keys() - environment_without_providers().keys():
        monkeypatch.delenv(name)


@pytest.fixture
def site(running_site, no_providers, caplog):
    running_site.gateway.restart()
    running_site.provider.script()
    running_site.provider.answer = lambda request: Reply("Done.")
    before = len(running_site.server.log)
    yield running_site
    assert "request_failed" not in (logged := running_site.server.log[before:]), logged
    assert [each.message for each in caplog.get_records("call") if each.levelname == "ERROR"] == []


@pytest.fixture
def script(site):
    return site.provider.script


@pytest.fixture
def dead_url(monkeypatch):
    """A port of our own on which nothing listens."""
    monkeypatch.setattr(gate, "PAUSES_S", (0.0,))
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def talk(site):
    """`talk(api, opening, headers, **fields)` begins a conversation."""
    return partial(Talk, site.gateway.url)


@pytest.fixture(params=APIS)
def api(request):
    return request.param
