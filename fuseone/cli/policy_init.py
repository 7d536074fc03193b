"""`fuseone policy init`: a first pack, from a shipped one or from an agent's tools."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

import click

from fuseone.cli.options import variable_option
from fuseone.gate.policy_tests.cases import FILE
from fuseone.policy.diagnostics import nearest, printable
from fuseone.policy.keys import PACK, file_schema
from fuseone.policy.loading import is_test, read_folder
from fuseone.shipped import POLICIES, pack_names


def editor_schema(of_tests: bool) -> str:
    title, keys = ("FuseOne policy tests", FILE) if of_tests else ("FuseOne policy file", PACK)
    return json.dumps(file_schema(title, keys), indent=2) + "\n"


class _WithCommand(click.Command):
    """Whatever follows `--` is the server's command, so that DIR can be left out."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["server"] = args[at + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.command(cls=_WithCommand)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--pack", default="starter", show_default=True, help="The shipped pack to copy.")
@click.option("--from-mcp", is_flag=True, help="Draft it from the MCP server that COMMAND starts.")
@click.option(
    "--from-gateway",
    is_flag=True,
    help="Draft it from the tools that `fuseone gateway` saw while the agent was in monitor mode.",
)
@click.option("--agent", default="assistant", show_default=True, help="The agent of a draft.")
@variable_option(
    "--data", "FUSEONE_DATA", metavar="DIR", help="With --from-gateway: the service's data folder."
)
@click.option("--pin", is_flag=True, help="With --from-mcp: block a tool whose definition changes.")
def init(
    folder: Path | None,
    pack: str,
    from_mcp: bool,
    from_gateway: bool,
    agent: str,
    pin: bool,
    server: list[str],
) -> None:
    """Start a pack in DIR (./policy by default). No file of yours is overwritten.

    With no DIR, a draft is printed. COMMAND may also be a URL.
    """
    if from_mcp != bool(server) or (pin and not from_mcp):
        raise click.UsageError("Write it as: fuseone policy init --from-mcp [DIR] -- COMMAND...")
    if from_mcp and from_gateway:
        raise click.UsageError("Give either --from-mcp or --from-gateway.")
    draft = None
    if from_mcp:
        draft = _draft_from_mcp(server, agent, pin)
    elif from_gateway:
        draft = _draft_from_gateway(agent)
    if draft and folder is None:
        click.echo(draft, nl=False)
        return
    name = re.sub(r"\W", "-", agent) + ".yaml"
    files = {name: draft} if draft else _shipped(pack)
    folder = folder or Path("policy")
    try:
        _write(folder, files)
    except OSError as error:
        raise click.ClickException(f"Cannot write {error.filename}: {error.strerror}.") from None
    click.echo(printable(f"Wrote {', '.join(str(folder / name) for name in files)}."))
    click.echo(printable(f"Edit it, then run: fuseone policy check {shlex.quote(str(folder))}"))


def _shipped(pack: str) -> dict[str, str]:
    packs = pack_names()
    if pack not in packs:
        raise click.BadParameter(nearest(pack, packs, "shipped pack"), param_hint="--pack")
    return read_folder(POLICIES / pack)


def _draft_from_mcp(server: list[str], agent: str, pin: bool) -> str:
    # Imported here because the HTTP client would slow the start of `check` and `test`.
    from fuseone.client.errors import FuseOneError
    from fuseone.client.mcp.drafting import draft_pack

    try:
        return draft_pack(server, agent, pin)
    except FuseOneError as error:
        raise click.ClickException(printable(str(error))) from None


def _draft_from_gateway(agent: str) -> str:
    # Imported here because the service would slow the start of `check` and `test`.
    from fuseone.cli.local import operate
    from fuseone.cli.policy_draft import draft_pack
    from fuseone.service.callers import OPERATOR
    from fuseone.service.conversations.tools import watched
    from fuseone.service.reports.market import market_rate

    tools, models = operate(lambda service: watched(service, OPERATOR, agent))
    if not tools:
        raise click.ClickException(
            printable(f"No gateway has seen the agent {agent} offer a tool in monitor mode.")
            + "\nGive it `mode: monitor` and let it work, or name another with --agent."
        )
    return draft_pack(agent, tools, {name: market_rate(*name.split("/", 1)) for name in models})


def _write(folder: Path, files: Mapping[str, str]) -> None:
    if taken := [name for name in files if (folder / name).exists()]:
        raise click.ClickException(f"{folder / taken[0]} already exists. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        schema_file = ".policy-test.schema.json" if is_test(name) else ".policy.schema.json"
        (folder / schema_file).write_text(editor_schema(is_test(name)), encoding="utf-8")
        header = f"# yaml-language-server: $schema=./{schema_file}\n"
        (folder / name).write_text(header + text, encoding="utf-8")
