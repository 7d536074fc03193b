"""`fuseone demo --gateway`: point, watch, draft, replay, enforce, with the real commands."""

import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import httpx

from fuseone.cli.demo.gullible import TASK, run_agent, scripted_model

_PATIENCE_S = 120


class _Shell:
    """Runs `fuseone` in a folder of its own, and shows each command as a person would type it."""

    def __init__(self, folder: Path, gate_url: str) -> None:
        self._folder = folder
        self.env = {name: v for name, v in os.environ.items() if not name.startswith("FUSEONE_")}
        self.env |= {"FUSEONE_DATA": str(folder / "data"), "FUSEONE_URL": gate_url}
        self.env["FUSEONE_PUBLIC_URL"] = gate_url

    def _command(self, line: str) -> list[str]:
        click.secho(f"$ fuseone {line}", bold=True)
        return [sys.executable, "-m", "fuseone", *shlex.split(line)]

    def run(self, line: str) -> str:
        command = self._command(line)
        done = subprocess.run(
            command, cwd=self._folder, env=self.env, capture_output=True, text=True
        )
        if done.returncode:
            raise click.ClickException(f"That command failed:\n{done.stderr}")
        return done.stdout.rstrip()

    @contextmanager
    def serving(self, line: str, ready_url: str) -> Iterator[None]:
        log = self._folder / f"{line.split()[0]}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                self._command(line), cwd=self._folder, env=self.env, stdout=output, stderr=output
            )
        try:
            give_up_at = time.monotonic() + _PATIENCE_S
            # Whatever else may hold the port must not be taken for it, so its own log must speak.
            while not (_has_started(log.read_text()) and _answers(ready_url)):
                if process.poll() is not None or time.monotonic() > give_up_at:
                    raise click.ClickException(f"That command failed:\n{log.read_text()}")
                time.sleep(0.1)
            yield
        finally:
            process.terminate()
            process.wait()


def _has_started(log: str) -> bool:
    return "Listening on" in log or "serving" in log


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False, verify=False).is_success
    return False


def _step(title: str, words: str) -> None:
    click.echo(f"\n{click.style(title, fg='cyan', bold=True)} {words}\n")


def _work(base_url: str) -> None:
    click.echo(f"  The person: {TASK}")
    for line in run_agent(base_url):
        click.echo(f"  {line}".replace("\n", "\n    "))


def show(port: int) -> None:
    """The Gate takes `port`, and the gateway the second after it. Nothing is kept afterwards."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    gate, gateway = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port + 2}"
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="fuseone-demo-")))
        model, shell = stack.enter_context(scripted_model()), _Shell(folder, gate)

        _step("1. Point.", "A scripted model stands in for the provider, so no key is needed.")
        shell.run("policy init watch --pack watch")
        shell.env["FUSEONE_TOKEN"] = shell.run("token create my-bot --role integrator")
        with shell.serving(f"serve --policies watch --port {port}", f"{gate}/readyz"):
            urls = f"--openai {model}/v1 --anthropic {model}"
            line = f"gateway --agent assistant --listen {port + 2} {urls} --wait 0"
            stack.enter_context(shell.serving(line, f"{gateway}/healthz"))
            click.secho(f"$ export OPENAI_BASE_URL={gateway}/v1", bold=True)

            _step("2. Watch.", "The agent works as it always has, and a web page hijacks it.")
            _work(f"{gateway}/v1")

            _step("3. Draft", "a pack from the tools that the gateway saw.")
            shell.run("policy init --from-gateway draft")
            lines = (folder / "draft/assistant.yaml").read_text().splitlines()
            click.echo("\n".join(f"  {line}" for line in lines if not line.startswith("#")))

            _step("4. Replay", "what happened, to see what the draft would have changed.")
            click.echo(shell.run("policy replay draft"))

        _step("5. Enforce.", "The same agent gets the same task.")
        stack.enter_context(
            shell.serving(f"serve --policies draft --port {port}", f"{gate}/readyz")
        )
        _work(f"{gateway}/v1")
        click.echo("\nTo see both runs and answer the approval, sign in:\n")
        click.echo(f"  {shell.run('link')}\n\nPress Ctrl-C to stop.")
        signal.pause()
