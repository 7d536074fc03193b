from contextlib import nullcontext

import pytest

from fuseone.cli import following
from fuseone.follower import retrying
from fuseone.service.feed import pages
from tests.support.embedded import command


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    """An embedded service has no job whose checkpoint a reader could wait for."""
    monkeypatch.setattr(pages, "CHECKPOINT_DUE_S", 0)
    monkeypatch.setattr(retrying, "FIRST_PAUSE_S", 0)
    monkeypatch.setattr(following.os, "nice", lambda _: 0)


@pytest.fixture
def follow(monkeypatch):
    """Runs a follower's command with `--once`, through a client of an embedded service."""

    def run(site, name, *arguments, http=None, exit_code=0):
        monkeypatch.setattr(following, "_client", lambda: nullcontext(http or site.admin))
        ran = command(site.installation, name, "--once", *arguments)
        assert ran.exit_code == exit_code, ran.output
        return ran

    return run
