"""Serve, with five example runs to read and a link to sign in."""

import getpass
import logging
import os
import shlex
import shutil
import signal
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import httpx

from fuseone.cli.commands import serve
from fuseone.cli.demo.agent import ScriptedAgent
from fuseone.cli.demo.gateway import show as show_gateway
from fuseone.cli.demo.scripts import AGENT, SCRIPTS
from fuseone.cli.demo.shop import Shop
from fuseone.cli.local import data_option, explained, operate
from fuseone.client import FuseOneError, Gate
from fuseone.service.access.sessions import make_link
from fuseone.service.access.tokens import NewToken, create_token
from fuseone.service.callers import OPERATOR
from fuseone.service.core import Service
from fuseone.service.settings import Settings

_DAY_S = 86_400


@click.command(
    help=f"""{__doc__}

    This is `fuseone serve`, with the same settings, and a scripted agent for the starter pack.
    Its runs are sealed like any others and stay, so keep it away from a production database.
    """
)
@data_option
@click.option("--port", default=8400, show_default=True, type=click.IntRange(1, 65535))
@click.option(
    "--gateway",
    is_flag=True,
    help="Instead, take an unchanged agent from watching to enforcing, in a temporary folder.",
)
@click.pass_context
def command(context: click.Context, port: int, gateway: bool) -> None:
    if gateway:
        show_gateway(port)
        return
    logging.getLogger("fuseone").setLevel(logging.ERROR)  # the summary says who waits
    _use_own_pack()
    failed = threading.Event()
    with TemporaryDirectory(prefix="fuseone-demo-") as folder:
        arguments = (f"http://127.0.0.1:{port}", Shop(Path(folder)), failed)
        threading.Thread(target=_play_when_ready, args=arguments, daemon=True).start()
        try:
            context.invoke(serve.command, port=port)
        finally:
            if failed.is_set():
                context.exit(1)


def _use_own_pack() -> None:
    """The editor saves to a copy of the starter pack, which is kept for the next demo."""
    if not os.environ.get("FUSEONE_POLICIES"):
        with explained():
            settings = Settings.from_environment()
            settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (own := settings.data / "demo-pack").exists():
                shutil.copytree(settings.policies, own)
        os.environ["FUSEONE_POLICIES"] = str(own)


def _play_when_ready(url: str, shop: Shop, failed: threading.Event) -> None:
    try:
        _await_ready(url)
        _show(url, shop)
    except BaseException as error:
        failed.set()
        os.kill(os.getpid(), signal.SIGTERM)
        if not isinstance(error, FuseOneError):
            raise
        click.echo(
            f"Error: the demo's agent, which needs the starter pack, says: {error}", err=True
        )


def _await_ready(url: str) -> None:
    with httpx.Client(trust_env=False) as http:
        while True:
            time.sleep(0.2)
            try:
                if http.get(f"{url}/readyz").is_success:
                    return
            except httpx.TransportError:
                continue


def _show(url: str, shop: Shop) -> None:
    token, link, data = operate(_make_credentials)
    gate = Gate(url, token, timeout_s=60)
    click.echo("\nA scripted support agent ran real tools through the Gate. No model was called.\n")
    for script in SCRIPTS:
        agent = ScriptedAgent(gate, shop, script)
        agent.start()
        run = agent.run.refresh()
        status = f"{run.status}: {run.stop['code']}" if run.stop else run.status
        click.echo(f"  {click.style(run.id, bold=True)} ({status})\n    {script.shows}")
    click.echo(
        f"\nApprove or resume a run in the browser, and the agent goes on with it.\n"
        f"Its emails land in {shop.outbox}\n"
        f"The editor saves its policy in {os.environ['FUSEONE_POLICIES']}\n"
        f"The keys and the trail are kept in {data}\n\n"
        f"To call the API yourself, for a day:\n\n"
        f"  export FUSEONE_URL={shlex.quote(url)} FUSEONE_TOKEN={token}\n\n"
        f"Sign in with this link, which works once (`fuseone link` prints another):\n\n"
        f"  {link}\n\n"
        f"Press Ctrl-C to stop."
    )


async def _make_credentials(service: Service) -> tuple[str, str, Path]:
    """The agent and the person are two principals, since nobody may approve their own run."""
    agent = NewToken(name="demo-agent", roles=("integrator",), agents=(AGENT,), expires_in_s=_DAY_S)
    made = await create_token(service, OPERATOR, agent)
    link = await make_link(service, OPERATOR, getpass.getuser(), ["admin"], _DAY_S)
    return made.token, link, service.settings.data
