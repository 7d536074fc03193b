"""Kinds of option that several commands take."""

import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_LISTS = ("--role", "--group", "--agent", "--model")
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

from_option = click.option(
    "--from", "from", metavar="DATE", help="The first day (UTC), or a time with its zone."
)
to_option = click.option(
    "--to", metavar="DATE", help="The last day, included; or a time, left out."
)
note_option = click.option("--note", help="Why, for the record. The model never sees it.")
tell_option = click.option(
    "--tell", metavar="WORDS", help="Words for the model, such as what to do instead."
)


def variable_option(flag: str, variable: str, **attributes: Any) -> Callable[[F], F]:
    """An option that sets an environment variable, and is not passed to its command."""

    def store(context: click.Context, parameter: click.Parameter, value: object) -> None:
        if value:
            os.environ[variable] = str(value)

    return click.option(flag, expose_value=False, callback=store, **attributes)


class ManyValues(click.Command):
    """Reads `--role a b` as `--role a --role b`, where the command's argument came first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            follows_a_value = len(spread) > 2 and spread[-2] in _LISTS
            if follows_a_value and not (word.startswith("-") or args[0].startswith("-")):
                spread.append(spread[-2])
            spread.append(word)
        return super().parse_args(ctx, spread)


def seconds(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    found = re.fullmatch(r"([0-9]+)([smhd])", (text or "").lower())
    if text and not found:
        raise click.BadParameter("give a number and a unit, such as 90d, 12h, 30m or 45s")
    return int(found[1]) * _UNITS[found[2]] if found else None


def host_and_port(address: str) -> tuple[str, int]:
    """Reads the `[HOST:]PORT` of `--listen`."""
    host, _, port = address.strip().rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16):
        raise click.UsageError("--listen takes a port, or a host and a port: 127.0.0.1:8401.")
    return host.strip("[]") or "127.0.0.1", int(port)


def host_in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while attempting")[0]  # which repeats the address
        raise click.ClickException(
            f"Cannot listen on {host_in_url(host)}:{port}: {cause}."
        ) from None


@contextmanager
def listening(address: str) -> Iterator[tuple[socket.socket, str]]:
    """The socket for `--listen`, and its URL."""
    host, port = host_and_port(address)
    with bind(host, port) as listener:
        yield listener, f"http://{host_in_url(host)}:{listener.getsockname()[1]}"
