"""Installed as users install it, and run far from the checkout.

Dependencies are borrowed from this environment, so that no package index is needed.
"""

import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

from tests.support import servers
from tests.support.driving import Run, ok
from tests.support.servers import REPOSITORY

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """Only what the Dockerfile copies, which shows that the image has all that a build needs."""
    folder = tmp_path / "source"
    folder.mkdir()
    dockerfile = (REPOSITORY / "deploy/Dockerfile").read_text()
    allowed = (REPOSITORY / "deploy/Dockerfile.dockerignore").read_text().split()
    for name in " ".join(re.findall(r"^COPY (\w.*) \S+$", dockerfile, re.MULTILINE)).split():
        assert f"!{name}" in allowed
        copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy
        copy(REPOSITORY / name, folder / name)
    return folder


def wheel(source):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", source.parent, source)
    return next(source.parent.glob("fuseone-*.whl"))


def git_url(source):
    shutil.copy(REPOSITORY / ".gitignore", source)
    author = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.test",
        "-c",
        "commit.gpgsign=0",
    ]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Everything"]):
        run("git", *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_serves_its_screens_and_the_starter_pack(
    package, source, tmp_path, install, monkeypatch
):
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    [site] = home.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
    python = home / "bin/python"
    run(python, *PIP[1:], "install", *OFFLINE, "--ignore-installed", package(source))
    shutil.rmtree(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(servers, "FUSEONE", str(home / "bin/fuseone"))
    shipped = run(python, "-c", "from fuseone import shipped; print(shipped.TEMPLATES)")
    assert shipped.startswith(str(site))

    installation = install(empty=True)
    del installation.env["FUSEONE_POLICIES"]
    server = installation.serve()
    http = server.client(installation.token("ada", "admin"))
    started = Run.start(http)
    started.call("fetch_page")
    assert started.ask("send_email")["rule"] == "taint"
    page = http.get(f"/runs/{started.id}")
    assert page.status_code == 200
    assets = re.findall(r'"(/static/[^"]+)"', page.text)
    assert assets and all(http.get(asset).status_code == 200 for asset in assets)
    assert ok(http.get("/v1/health"))["pending_approvals"] == 1
    assert installation.run("verify").returncode == 0


def normal(name):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", name)[0]).lower()


def test_every_declared_dependency_is_locked():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    groups = [
        project["project"]["dependencies"],
        *project["project"]["optional-dependencies"].values(),
        *project["dependency-groups"].values(),
    ]
    locked = (REPOSITORY / "requirements.lock").read_text().splitlines()
    assert {normal(name) for group in groups for name in group} <= set(map(normal, locked))
