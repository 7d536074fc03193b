"""Check the database, or with BUNDLE a bundle or receipt, offline."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import click

from fuseone.cli.evidence import BROKEN, CheckpointFile, KeyText, checking, progress_bar
from fuseone.cli.files import file_path
from fuseone.cli.options import variable_option
from fuseone.cli.output import json_option, plain, print_json
from fuseone.verifier.bundle import verify_bundle
from fuseone.verifier.notes import WITNESS_KEY, Checkpoint, VerifierKey
from fuseone.verifier.report import CannotCheckError, Report, count

_FOLDER = click.Path(file_okay=False)


@click.command("verify")
@click.argument("bundle", type=click.File("rb"), required=False)
@click.option("--key", "keys", type=KeyText(), multiple=True, help="The log's verifier key.")
@click.option("--since", type=CheckpointFile(), help="A checkpoint that the log must extend.")
@click.option("--witness", type=KeyText(WITNESS_KEY), help="A key that must have cosigned it.")
@click.option("--keep", type=file_path, help="If all is intact, save the checkpoint to this file.")
@variable_option(
    "--data", "FUSEONE_DATA", type=_FOLDER, help="The folder of the keys and the private Postgres."
)
@json_option
def command(
    bundle: BinaryIO | None,
    keys: tuple[VerifierKey, ...],
    since: Checkpoint | None,
    witness: VerifierKey | None,
    keep: Path | None,
    as_json: bool,
) -> None:
    """Check the database, or with BUNDLE and --key a bundle or receipt, offline.

    Exits 0 if it is intact, 1 if it is broken, and 2 if it could not be checked.
    """
    if bool(bundle) != bool(keys):
        raise click.UsageError("give BUNDLE and --key together: a bundle's own word is not enough")
    with checking():
        seen = [_witnessed(since, witness)] if witness else []
        report = _of_bundle(bundle, keys, since) if bundle else _of_database(since)
        report.proved += seen
        if keep and report.intact and report.checkpoint:
            keep.write_text(report.checkpoint, encoding="utf-8")
    if as_json:
        print_json(_as_json(report))
    else:
        click.echo("\n".join(map(plain, _lines(report))))
    sys.exit(0 if report.intact else BROKEN)


def _witnessed(since: Checkpoint | None, witness: VerifierKey) -> str:
    if since is None:
        raise click.UsageError("--witness needs --since")
    time_s = since.cosigned_at(witness)
    if time_s is None or time_s >= 2**37:
        raise CannotCheckError(f"the checkpoint that you kept is not cosigned by {witness.name}")
    seen = datetime.fromtimestamp(time_s, UTC)
    return f"The witness {witness.name} saw that checkpoint at {seen:%Y-%m-%dT%H:%M:%SZ}."


def _of_bundle(bundle: BinaryIO, keys: tuple[VerifierKey, ...], since: Checkpoint | None) -> Report:
    size = os.fstat(bundle.fileno()).st_size or None  # a pipe has none
    with progress_bar("Verifying") as progress:
        return verify_bundle(bundle, keys, since, lambda done: progress(done, size))


def _of_database(since: Checkpoint | None) -> Report:
    # Imported only here, so that checking a bundle loads no database code.
    from fuseone.cli.verify_database import verify_installation

    return verify_installation(since)


def _lines(report: Report) -> list[str]:
    restores = [
        f"On record: the database was restored from a backup at {each.at}, "
        f"which took the log back to {each.size} leaves (step {each.step} of $installation)."
        for each in report.restores
    ]
    if not report.intact:
        more = report.fault_count - len(report.faults)
        faults = [f"  {fault}" for fault in report.faults] + [f"  and {more:,} more"] * bool(more)
        return [f"BROKEN: {count(report.fault_count, 'fault')}.", *faults, *restores]
    return [
        *("Intact.", "Proved:", *(f"  - {line}" for line in report.proved)),
        *["Not proved:"] * bool(report.unproved),
        *(f"  - {line}" for line in report.unproved),
        *restores,
    ]


def _as_json(report: Report) -> dict[str, object]:
    return {
        "intact": report.intact,
        "runs": report.runs,
        "steps": report.steps,
        "checkpoint": report.checkpoint,
        "faults": report.faults,
        "fault_count": report.fault_count,
        "restores": report.restores,
        "proved": report.proved if report.intact else [],
        "unproved": report.unproved if report.intact else [],
    }
