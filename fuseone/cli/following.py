"""What the commands that follow the feed share."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click
import httpx

from fuseone.cli.output import plain
from fuseone.client.local import gate_url
from fuseone.follower.feed import WAIT_S, Feed
from fuseone.follower.place import Bookmark, bookmark_at
from fuseone.follower.retrying import FollowerError, Retrying

F = TypeVar("F", bound=Callable[..., Any])

_FLAGS = {
    "--accept-restore": "Go on after a restore that is on record.",
    "--from-now": "If no place is saved, skip the steps so far.",
    "--once": "Stop at the end of the feed, or at an outage.",
}


def follower_flags(command: F) -> F:
    for flag, help in _FLAGS.items():
        command = click.option(flag, is_flag=True, help=help)(command)
    return command


@contextmanager
def following(
    cursor: Path | None, *, once: bool, from_now: bool, accept_restore: bool
) -> Iterator[tuple[Feed, Bookmark]]:
    os.nice(5)  # on a machine that it shares with the Gate, decisions come first
    retrying = Retrying(lambda warning: click.echo(plain(warning), err=True), enabled=not once)
    try:
        with _client() as http, bookmark_at(cursor, "now" if from_now else "") as bookmark:
            yield Feed(http, retrying, accept_restore), bookmark
    except BrokenPipeError:
        raise  # as after `| head`, which click ends quietly
    except (FollowerError, OSError) as error:
        raise click.ClickException(plain(error)) from None


def _client() -> httpx.Client:
    token, url = os.environ.get("FUSEONE_TOKEN", "").strip(), gate_url(None)
    if not re.fullmatch("[!-~]+", token):
        raise FollowerError("Set FUSEONE_TOKEN to an auditor's token.")
    try:
        if httpx.URL(url).scheme not in ("http", "https"):
            raise httpx.InvalidURL("it must start with http:// or https://")
        headers = {"authorization": f"Bearer {token}"}
        return httpx.Client(base_url=url, headers=headers, timeout=WAIT_S + 20)
    except httpx.InvalidURL as error:
        raise FollowerError(f"FUSEONE_URL is malformed: {error}.") from None
