"""Tables for people, JSON for scripts."""

from collections.abc import Iterable, Mapping, Sequence

import click
import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fuseone.policy.diagnostics import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON for scripts.")


def listing_group(help: str | None) -> click.Group:
    """Alone it runs its `list`, and `--json` may come before the subcommand."""

    @click.group("command", help=help, invoke_without_command=True)
    @json_option
    @click.pass_context
    def group(context: click.Context, as_json: bool) -> None:
        if context.invoked_subcommand is None:
            context.invoke(group.commands["list"], as_json=as_json)
        else:
            context.default_map = {context.invoked_subcommand: {"as_json": as_json}}

    return group


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def plain(value: object) -> str:
    """Escapes control characters, so that a terminal shows them and does not act on them."""
    return "" if value is None else printable(str(value))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column is an id to copy, so it is never cut or wrapped."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for position, heading in enumerate(headings):
        table.add_column(heading, no_wrap=position == 0, overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    Console(width=None if Console().is_terminal else 10_000).print(table)


def print_facts(facts: Mapping[str, object]) -> None:
    """One a line, leaving out those that are empty."""
    shown = {name: value for name, value in facts.items() if value}
    width = max(map(len, shown))
    for name, value in shown.items():
        click.echo(f"{name:<{width}}  {plain(value)}")
