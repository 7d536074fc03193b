"""Follow a service's log from an auditor's own machine, and cosign its checkpoints."""

import os
import re
import sys
import time
from pathlib import Path

import click
import httpx

from fuseone.cli.evidence import BROKEN, KeyText, checking
from fuseone.cli.output import plain
from fuseone.client.connection import DEFAULT_URL
from fuseone.verifier.notes import KEY_NAME, VerifierKey
from fuseone.verifier.report import CannotCheckError
from fuseone.witness.folder import Folder
from fuseone.witness.following import Conflict, Cosigned, Witness
from fuseone.witness.remote import Remote, UnreachableError

RESTORED = 3
_TIMEOUT_S = 30


@click.command("witness")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--key", "keys", type=KeyText(), multiple=True, required=True, help="The log's key.")
@click.option("--url", envvar="FUSEONE_URL", default=DEFAULT_URL, help="The service (FUSEONE_URL).")
@click.option("--name", default="witness", help="The name of the key that is made on first use.")
@click.option(
    "--every",
    "every_s",
    type=click.FloatRange(0.1, 86_400),
    default=60,
    help="Seconds between looks.",
)
@click.option("--once", is_flag=True, help="Look once and exit.")
@click.option("--accept-restore", is_flag=True, help="Go on after a restore that is on record.")
def command(
    folder: Path,
    keys: tuple[VerifierKey, ...],
    url: str,
    name: str,
    every_s: float,
    once: bool,
    accept_restore: bool,
) -> None:
    """Check that each of a service's checkpoints extends the last, and keep it in FOLDER, cosigned.

    Reads an auditor's token from FUSEONE_TOKEN. Exits 1 on a rollback or fork, 2 if it could not
    check, and 3 on a restore that is on record.
    """
    if not re.fullmatch(KEY_NAME, name):
        raise click.BadParameter("use ASCII with no space or plus", param_hint="--name")
    with checking(), _client(url) as http, (kept := Folder(folder)).alone():
        signer = kept.signer(name)
        click.echo(f"Cosigning as {signer.key}")
        witness = Witness(Remote(http, keys), kept, signer)
        while True:
            # Permission to accept a restore covers the one that the user knows of, no later one.
            accept_restore &= not _look(witness, once, accept_restore)
            if once:
                return
            time.sleep(every_s)


def _client(url: str) -> httpx.Client:
    token = os.environ.get("FUSEONE_TOKEN", "").strip()
    if not re.fullmatch("[!-~]+", token):
        raise CannotCheckError("set FUSEONE_TOKEN to an auditor's token")
    try:
        headers = {"authorization": f"Bearer {token}"}
        return httpx.Client(base_url=url.strip(), headers=headers, timeout=_TIMEOUT_S)
    except httpx.InvalidURL as error:
        raise CannotCheckError(f"the service's address is malformed: {error}") from None


def _look(witness: Witness, once: bool, accept_restore: bool) -> bool:
    """Whether the service answered."""
    try:
        seen = witness.look(int(time.time()))
    except UnreachableError as error:
        if once:
            raise
        click.echo(f"{_now()} {plain(error)}", err=True)
        return False
    if isinstance(seen, Conflict):
        seen = _resolve(witness, seen, accept_restore)
    if seen.is_new or once:
        click.echo(f"{_now()} cosigned {seen.checkpoint.origin} at size {seen.checkpoint.size}")
    return True


def _resolve(witness: Witness, conflict: Conflict, accept_restore: bool) -> Cosigned:
    kept, offered, declared = conflict.kept, conflict.offered, conflict.declared
    click.echo(
        f"{'RESTORE' if declared else 'ROLLBACK' if offered.size < kept.size else 'FORK'}: the "
        f"checkpoint at size {offered.size} does not extend the one at size {kept.size}. "
        f"Both are kept in {conflict.proof}."
    )
    if declared is None:
        click.echo("No restore on record accounts for it.")
        sys.exit(BROKEN)
    restore = declared.restore
    click.echo(
        f"A restore from a backup is on record at {plain(restore.at)}. The first {restore.size} "
        f"leaves stand; at least {kept.size - restore.size} that you witnessed after them are lost."
    )
    if not accept_restore:
        click.echo("Once you have the operator's account of it, run again with --accept-restore.")
        sys.exit(RESTORED)
    return witness.accept(conflict, declared, int(time.time()))


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
