"""Put an MCP server behind the Gate."""

import asyncio
import logging
import os
from importlib.util import find_spec
from pathlib import Path

import click

from fuseone.cli.options import host_and_port, listening
from fuseone.client.asynchronous import AsyncGate
from fuseone.client.errors import FuseOneError
from fuseone.client.joining import read_context
from fuseone.client.mcp.gating import ProxySettings
from fuseone.client.mcp.sharing import SharedRun
from fuseone.client.mcp.stdio import serve_stdio
from fuseone.client.mcp.upstream import Target

_FOLDER = click.Path(exists=True, file_okay=False)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--agent", required=True, help="The agent in the policy that the client is.")
@click.option(
    "--run",
    metavar="ID",
    envvar="FUSEONE_RUN",
    show_envvar=True,
    help="Use this run, starting it if new.",
)
@click.option("--alone", is_flag=True, help="Share no run with the agent's other proxies.")
@click.option("--workspace", type=_FOLDER, help="What $workspace means. Default: this folder.")
@click.option(
    "--context",
    metavar="JSON",
    envvar="FUSEONE_CONTEXT",
    show_envvar=True,
    help="An object that conditions see as `context`, such as who the user is.",
)
@click.option("--base", type=_FOLDER, help="Where the server starts relative paths from.")
@click.option("--prefix", default="", help="Goes before each tool's name in the policy.")
@click.option(
    "--wait",
    "wait_s",
    type=click.IntRange(min=0),
    default=45,
    show_default=True,
    metavar="SECONDS",
    help="How long a call waits for approval before the model is given the link.",
)
@click.option("--listen", metavar="[HOST:]PORT", help="Serve streamable HTTP instead of stdio.")
@click.option(
    "--run-per-session", is_flag=True, help="With --listen: each client's session is its own run."
)
@click.option(
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="For a server at a URL. $VARIABLES in the value come from the environment.",
)
@click.argument("server", nargs=-1, required=True, metavar="-- COMMAND... | URL")
def command(
    agent: str,
    run: str | None,
    alone: bool,
    workspace: str | None,
    context: str | None,
    base: str | None,
    prefix: str,
    wait_s: int,
    listen: str | None,
    run_per_session: bool,
    headers: tuple[str, ...],
    server: tuple[str, ...],
) -> None:
    """Put an MCP server behind the Gate.

    Proxies of one agent that run at the same time share one run, so a page that is fetched
    through one taints a write through another. FUSEONE_URL and FUSEONE_TOKEN say where the Gate
    is and who asks. With --listen, clients must send FUSEONE_MCP_TOKEN if it is set.
    """
    target = Target(server, dict(map(_header, headers)))
    if run and alone:
        raise click.UsageError("Give either --run (or FUSEONE_RUN) or --alone.")
    if run_per_session and (run or not listen):
        raise click.UsageError("--run-per-session needs --listen, and no --run (or FUSEONE_RUN).")
    if target.is_remote and len(server) > 1:
        raise click.UsageError("Nothing may follow a URL: put options before it.")
    if headers and not target.is_remote:
        raise click.UsageError("--header is for a server at a URL.")
    if (listen and not find_spec("uvicorn")) or (target.is_remote and not find_spec("httpx")):
        raise click.ClickException("For MCP over HTTP, install fuseone-client[mcp].")
    logging.basicConfig(format="%(message)s")
    try:
        shared = SharedRun(
            AsyncGate(), agent, run, _workspace(workspace), alone=alone, context=_context(context)
        )
        start = str(Path(base).absolute()) if base else None
        settings = ProxySettings(shared, prefix, wait_s, start, local=not target.is_remote)
        asyncio.run(_serve(target, settings, listen, run_per_session))
    except (FuseOneError, OSError) as error:
        raise click.ClickException(str(error)) from None


async def _serve(
    target: Target, settings: ProxySettings, listen: str | None, run_per_session: bool
) -> None:
    try:
        if listen is None:
            await serve_stdio(target, settings)
        else:
            await _listen(target, settings, listen, run_per_session)
    finally:
        await settings.run.leave()


async def _listen(
    target: Target, settings: ProxySettings, address: str, run_per_session: bool
) -> None:
    from fuseone.client.mcp.endpoint import LOOPBACK, PATH, serve_http  # uvicorn is slow to import

    (host, _), secret = host_and_port(address), os.environ.get("FUSEONE_MCP_TOKEN")
    if host not in LOOPBACK and not secret:
        raise click.UsageError(f"To listen on {host}, set FUSEONE_MCP_TOKEN for clients to send.")
    with listening(address) as (listener, url):
        click.echo(f"Listening on {url}{PATH}", err=True)
        await serve_http(target, settings, listener, secret, run_per_session)


def _context(text: str | None) -> dict[str, object] | None:
    try:
        return read_context(text)
    except FuseOneError as error:
        raise click.UsageError(str(error)) from None


def _workspace(given: str | None) -> str | None:
    folder = Path(os.path.normpath(Path(given or ".").absolute()))
    # Some hosts start their servers in the root folder, which would fence nothing in.
    return str(folder) if given or folder != folder.parent else None


def _header(written: str) -> tuple[str, str]:
    name, colon, value = written.partition(":")
    if not (colon and name.strip() and written.isascii() and written.isprintable()):
        raise click.UsageError("--header takes 'NAME: VALUE' in plain ASCII.")
    return name.strip(), os.path.expandvars(value.strip())
