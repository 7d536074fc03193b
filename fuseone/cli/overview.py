"""`fuseone --help`, `--version`, and the message for a command that does not exist."""

import ast
from importlib.resources import files
from importlib.util import find_spec

import click

from fuseone.cli import COMMANDS

_IS_LIGHT = find_spec("fuseone.server") is None
_THE_REST = (
    "This is fuseone-client. For the server and its commands, in a clone:\n"
    "pip uninstall fuseone-client && pip install ."
)


def _summaries() -> list[click.Command]:
    """Read from the modules' docstrings, since importing them all takes seconds."""
    return [
        click.Command(file.name[:-3], help=ast.get_docstring(ast.parse(file.read_text("utf-8"))))
        for file in files(COMMANDS).iterdir()
        if file.name.endswith(".py") and not file.name.startswith("_")
    ]


class _Overview(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if _IS_LIGHT and args[0] not in self.commands:
            ctx.fail(f"No such command {args[0]!a}. {_THE_REST}")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Overview,
    commands=_summaries(),
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=f"\b\n{_THE_REST}" if _IS_LIGHT else None,
)
@click.version_option(package_name="fuseone-client" if _IS_LIGHT else "fuseone")
def command() -> None:
    """A policy Gate and sealed audit trail for AI agents."""
