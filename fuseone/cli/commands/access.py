"""Export a data subject's content as JSON, for an access request. Needs no server."""

from contextlib import aclosing
from pathlib import Path

import click

from fuseone.cli.existing import operate_existing, request_from
from fuseone.cli.files import output_option, replacing
from fuseone.cli.local import data_option
from fuseone.service.callers import OPERATOR
from fuseone.service.core import Service
from fuseone.service.erasure.access import export_subject
from fuseone.service.erasure.scope import Scope
from fuseone.service.erasure.views import AccessRequest
from fuseone.service.runs.subjects import subject_digest
from fuseone.verifier.report import count


@click.command("access", help=__doc__)
@click.option("--subject", required=True, help="The data subject, as runs were tagged with it.")
@click.option("--reason", required=True, help="Why. It is kept, so name nobody.")
@output_option
@data_option
def command(output: Path, **fields: object) -> None:
    request = request_from(AccessRequest, **fields)

    async def operation(service: Service) -> int:
        runs = await Scope(service.reports).about(subject_digest(service.keys, request.subject))
        with replacing(output) as file:
            async with aclosing(await export_subject(service, OPERATOR, request)) as chunks:
                async for chunk in chunks:
                    file.write(chunk)
        return len(runs)

    if runs := operate_existing(operation):
        advice = "Review it first: a run may also be about other people."
    else:
        advice = "No stored run is tagged with this subject: check its spelling."
    click.echo(f"Exported {count(runs, 'run')}. {advice}", err=True)
