"""One Gate for all the client's tests, under the shipped packs, the guide's and pack.yaml."""

import os
import shutil
from pathlib import Path

import pytest

from fuseone import shipped
from fuseone.client import Gate
from fuseone.client.mcp.pins import definition_digest
from tests.client import toy_server
from tests.client.proxying import run, start  # noqa: F401  (fixtures)
from tests.client.site import Site, snippets
from tests.support.servers import Installation

# Read when the frameworks are imported. Nothing may try to leave the machine.
os.environ |= {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@pytest.fixture(scope="session")
def site(tmp_path_factory, new_database):
    pack = tmp_path_factory.mktemp("pack")
    for name in ("mcp", "coding-agent"):
        for file in (shipped.POLICIES / name).glob("*.yaml"):
            if not file.name.endswith(("_test.yaml", "fetch.yaml")):
                shutil.copy(file, pack / f"{name}-{file.name}")
    own = Path(__file__).with_name("pack.yaml").read_text()
    own = own.replace("OLD_PIN", toy_server.OLD_PIN)
    (pack / "own.yaml").write_text(own.replace("PIN", definition_digest(toy_server.PINNED)))
    (pack / "guide.yaml").write_text(snippets("integrating/clients.md", "yaml")[0])
    installation = Installation(tmp_path_factory.mktemp("site"), new_database(), pack)
    yield Site(installation)
    installation.close()


@pytest.fixture
def env(site, tmp_path_factory, monkeypatch):
    """The environment of a client of the Gate, in this process too."""
    monkeypatch.setenv("FUSEONE_URL", site.url)
    monkeypatch.setenv("FUSEONE_TOKEN", site.token)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    for name in ("FUSEONE_RUN", "FUSEONE_MCP_TOKEN", "CLAUDE_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    return dict(os.environ)


@pytest.fixture
def gate(env):
    with Gate() as gate:
        yield gate


@pytest.fixture
def line(site):
    with site.line() as line:
        yield line
