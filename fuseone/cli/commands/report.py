"""Write a period's report for an auditor, as one printable HTML file."""

import sys
from contextlib import ExitStack
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any

import click

from fuseone.cli.evidence import BROKEN, progress_bar
from fuseone.cli.existing import operate_existing, request_from
from fuseone.cli.files import output_option, output_path, replacing, say_written
from fuseone.cli.local import data_option, explained
from fuseone.cli.options import from_option, to_option
from fuseone.service.callers import OPERATOR
from fuseone.service.evidence.audit_report.making import write_report
from fuseone.service.evidence.exports import NewReport


@click.command("report")
@from_option
@to_option
@click.option("--reason", help="Why. It is kept with the report's step.")
@click.option("--bundle", type=output_path, help="Also keep the export that it is made from.")
@output_option
@data_option
def command(output: Path, bundle: Path | None, **fields: Any) -> None:
    """Write a period's report for an auditor, as one printable HTML file.

    It shows the reasons for which content was opened, so it is sealed like an export. Works
    whether or not the server is up. If the records do not verify, the report says so and the
    command exits 1.
    """
    if bundle and bundle.resolve() == output.resolve():
        raise click.UsageError("--bundle and --output name the same file")
    request = request_from(NewReport, **fields)
    with explained(), ExitStack() as files:
        file, export = files.enter_context(replacing(output)), files.enter_context(TemporaryFile())
        kept = files.enter_context(replacing(bundle)) if bundle else None
        with progress_bar("Reporting") as progress:
            report = operate_existing(
                lambda service: write_report(service, OPERATOR, request, export, progress)
            )
        file.write(report.html)
        if kept:
            export.seek(0)
            copyfileobj(export, kept)
    say_written(output)
    if not report.intact:
        click.echo("BROKEN: the period's records do not verify. The report says where.", err=True)
        sys.exit(BROKEN)
