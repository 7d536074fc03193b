"""Write a run, a period or everything as a bundle that can be verified offline."""

from contextlib import aclosing
from pathlib import Path
from typing import IO, Any

import click

from fuseone.cli.evidence import CheckpointFile, progress_bar
from fuseone.cli.existing import operate_existing, request_from
from fuseone.cli.files import output_option, replacing, say_written
from fuseone.cli.local import data_option, explained
from fuseone.cli.options import from_option, to_option
from fuseone.service.callers import OPERATOR
from fuseone.service.core import Service
from fuseone.service.evidence import exports
from fuseone.verifier.notes import Checkpoint

_DEFAULT_REASON = "fuseone export --content"


@click.command("export")
@click.option("--run", metavar="ID", help="One run.")
@from_option
@to_option
@click.option("--content", is_flag=True, help="Include arguments, results and notes, in the clear.")
@click.option("--reason", help="Why. It is kept with the export's step.")
@click.option("--since", type=CheckpointFile(), help="Add a proof that the log extends this one.")
@click.option("--csv", "as_csv", is_flag=True, help="Write the Gate's decisions as CSV instead.")
@output_option
@data_option
def command(since: Checkpoint | None, as_csv: bool, output: Path, **fields: Any) -> None:
    """Write a run, a period or everything as a bundle that can be verified offline.

    The export is sealed on the installation's chain. Works whether or not the server is up.
    """
    if as_csv and (since or fields["content"]):
        raise click.UsageError("the CSV holds neither content nor proofs")
    if fields["content"]:
        fields["reason"] = fields["reason"] or _DEFAULT_REASON
    request = request_from(exports.NewExport, **fields, since=since and since.size)
    with explained(), replacing(output) as file:
        _write(file, request, as_csv)
    say_written(output)


def _write(file: IO[bytes], request: exports.NewExport, as_csv: bool) -> None:
    async def operation(service: Service) -> None:
        export = exports.export_decisions if as_csv else exports.export
        with progress_bar("Exporting") as progress:
            made = await export(service, OPERATOR, request, progress)
            async with aclosing(made.chunks) as chunks:
                async for chunk in chunks:
                    file.write(chunk)

    operate_existing(operation)
