"""For commands that speak to a running service, at FUSEONE_URL with FUSEONE_TOKEN."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlencode

import click

from fuseone.cli.output import plain
from fuseone.client.connection import Connection, route
from fuseone.client.errors import FuseOneError

Document = dict[str, Any]


@contextmanager
def _connected(timeout_s: float = 15) -> Iterator[Connection]:
    try:
        with closing(Connection(None, None, timeout_s=timeout_s)) as connection:
            yield connection
    except FuseOneError as error:
        raise click.ClickException(plain(error)) from None


def _given(fields: Document) -> Document:
    return {name: value for name, value in fields.items() if value is not None}


def get(*path: str, **query: object) -> Document:
    with _connected() as connection:
        return connection.get(f"{route(*path)}?{urlencode(_given(query))}")


def post(*path: str, **body: object) -> Document:
    with _connected() as connection:
        return connection.post(route(*path), _given(body), repeatable=False)


def post_slowly(path: tuple[str, ...], body: Document, timeout_s: float) -> Document:
    """For work that takes as long as there is history to read."""
    with _connected(timeout_s) as connection:
        return connection.post(route(*path), body, repeatable=False)
