"""`fuseone-client`, built and installed away from the checkout, with only what it declares.

Those dependencies are linked from this environment, so that no package index is needed.
"""

import json
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.client import toy_server
from tests.deploy.test_packaging import OFFLINE, PIP, git_url, normal, run
from tests.support.provider import environment_without_providers
from tests.support.servers import REPOSITORY

FULL, LIGHT = (
    tomllib.loads((REPOSITORY / folder / "pyproject.toml").read_text())["project"]
    for folder in (".", "packages/python")
)
PACK = """
tools: {lookup: {effect: read}, Read: {effect: read}}
agents: {bot: {tools: [lookup, Read]}}
"""
PROGRAM = """
import fuseone.client
from fuseone.client import *

with Gate().run("bot") as run:
    print(guard(name="lookup")(lambda: "found")(), fuseone.client.__file__)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("light") / "source"
    for name in ("fuseone", "packages/python"):
        shutil.copytree(REPOSITORY / name, folder / name, ignore=lambda *_: ["__pycache__"])
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    """By way of an sdist, which has to stand without the repository."""
    out = source.parent
    build = [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", out]
    run(*build, cwd=source / "packages/python")
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", out, next(out.glob("*.tar.gz")))
    return next(out.glob("fuseone_client-*.whl"))


@pytest.fixture(scope="module")
def light(wheel, install_for_module):
    """Runs one of the environment's programs, beside a Gate."""
    home = wheel.parent / "environment"
    venv.create(home, symlinks=True)
    [site] = home.glob("lib/*/site-packages")
    run(*PIP, "--python", home / "bin/python", "install", "--no-deps", "--no-index", wheel)
    for name in map(normal, LIGHT["dependencies"]):
        (site / name).symlink_to(Path(find_spec(name).origin).parent)
    installation = install_for_module(PACK)
    settings = {
        "FUSEONE_TOKEN": installation.token("bot", "integrator"),
        "FUSEONE_URL": installation.serve().url,
        "XDG_STATE_HOME": str(home),
        "PYTHONPATH": "",
    }

    def light(program, *arguments, input=""):
        command, env = [home / "bin" / program, *arguments], environment_without_providers()
        return subprocess.run(
            command, cwd=home, env=env | settings, input=input, capture_output=True, text=True
        )

    light.site = site
    return light


def test_it_holds_the_whole_client_and_nothing_of_the_server(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("fuseone/")}
    client = {
        str(each.relative_to(REPOSITORY)) for each in REPOSITORY.glob("fuseone/client/**/*.py")
    }

    assert client <= names
    assert {name.split("/")[1] for name in names if name.count("/") > 1} == {"cli", "client"}


def test_it_installs_from_a_git_url(source, wheel, tmp_path):
    url = f"{git_url(source)}#subdirectory=packages/python"
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, url)

    assert zipfile.ZipFile(tmp_path / wheel.name).namelist() == zipfile.ZipFile(wheel).namelist()


def test_both_distributions_agree_on_versions_and_extras():
    extras = dict(LIGHT["optional-dependencies"])

    assert {*LIGHT["dependencies"], *extras.pop("mcp")} <= set(FULL["dependencies"])
    assert extras.items() <= FULL["optional-dependencies"].items()
    for field in ("version", "scripts"):
        assert LIGHT[field] == FULL[field]
    package = json.loads((REPOSITORY / "packages/typescript/package.json").read_text())
    assert package["version"] == FULL["version"]


def test_the_client_guards_a_call(light):
    assert light("python", "-c", PROGRAM).stdout.startswith(f"found {light.site}")


def test_the_hook_blocks_what_the_policy_does_not_declare(light, tmp_path):
    def hook(tool):
        call = {"tool_name": tool, "tool_input": {}, "tool_use_id": tool}
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(tmp_path), **call}
        done = light("fuseone", "hook", "--agent", "bot", input=json.dumps(event))
        return done.returncode, '"deny"' in done.stdout

    assert (hook("Read"), hook("Write")) == ((0, False), (0, True))


def test_the_proxy_relays_a_call(light, tmp_path):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "lookup"}}
    server = [sys.executable, toy_server.__file__, tmp_path / "log"]

    done = light("fuseone", "mcp", "--agent", "bot", "--", *server, input=json.dumps(call) + "\n")

    assert json.loads(done.stdout)["result"] == toy_server.text("lookup ran")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--version"], LIGHT["version"]),
        (["--help"], "pip install ."),
        (["serve"], "pip install ."),
        (["mcp", "--agent", "bot", "--listen", "0", "--", "true"], "fuseone-client[mcp]"),
    ],
)
def test_what_it_lacks_says_what_to_install(light, words, said):
    done = light("fuseone", *words)

    assert (said in done.stdout + done.stderr, "Traceback" in done.stderr) == (True, False)
