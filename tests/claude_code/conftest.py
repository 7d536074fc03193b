"""The real Claude Code, with the hook installed as a developer would, under the shipped pack."""

import shutil
import subprocess

import pytest

from fuseone import shipped
from tests.client.site import Site
from tests.support.claude_code import ClaudeCode
from tests.support.provider import Provider
from tests.support.servers import FUSEONE, Installation

OURS = """
agents:
  on-trial: {tools: ["*"], mode: monitor}
  thrifty: {tools: ["*"], unattended: write, budgets: {day: 0.001}}
rates:
  models:
    anthropic/claude-sonnet-4-5: {input: 3, output: 15}
"""


@pytest.fixture(scope="session")
def coding_site(tmp_path_factory, new_database):
    pack = shutil.copytree(shipped.POLICIES / "coding-agent", tmp_path_factory.mktemp("p") / "pack")
    (pack / "ours.yaml").write_text(OURS)
    installation = Installation(tmp_path_factory.mktemp("site"), new_database(), pack)
    yield Site(installation)
    installation.close()


@pytest.fixture
def site(coding_site):
    return coding_site


@pytest.fixture
def model():
    with Provider() as provider:
        yield provider


@pytest.fixture
def machine(tmp_path, model, site):
    """A developer's machine, on which `hook(...)` runs `fuseone hook`."""
    with ClaudeCode(tmp_path, model.anthropic_url) as claude:

        def hook(*words, token=None):
            env = claude.env | ({"FUSEONE_TOKEN": token} if token else {})
            options = {"cwd": claude.project, "env": env, "capture_output": True, "text": True}
            return subprocess.run([FUSEONE, "hook", *map(str, words)], **options)

        def install(*flags, url=site.url):
            done = hook("install", "--url", url, "--timeout", "60", *flags, token=site.token)
            assert done.returncode == 0, done.stdout + done.stderr

        claude.hook, claude.install = hook, install
        (claude.project / "README.md").write_text("An app.\n")
        yield claude


@pytest.fixture
def claude(machine):
    machine.install()
    return machine
