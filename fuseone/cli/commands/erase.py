"""Erase a subject, a run or one item for good, after a preview. Needs no server."""

import os
from pathlib import Path
from typing import Any

import click

from fuseone.cli.existing import operate_existing, request_from
from fuseone.cli.files import output_path, replacing
from fuseone.cli.local import data_option, explained
from fuseone.cli.output import json_option, print_json, print_table
from fuseone.service.access.tokens import names_of
from fuseone.service.callers import OPERATOR
from fuseone.service.core import Service
from fuseone.service.erasure import orders, reapplying, receipts, search, views
from fuseone.service.evidence.damage import broken
from fuseone.trail.acts import INSTALLATION
from fuseone.verifier.report import count

MOST_SHOWN = 40


@click.group("erase", help=__doc__, invoke_without_command=True, no_args_is_help=True)
@click.option("--subject", help="Every run that touched this data subject.")
@click.option("--run", metavar="ID", help="One run.")
@click.option("--content", metavar="REF", help="One item, such as order-7.5.result.")
@click.option("--search", "value", metavar="VALUE", help="Also the runs whose content holds this.")
@click.option("--partial", is_flag=True, help="Search inside longer words and addresses too.")
@click.option("--reason", help="Why. It is kept, so name nobody. Without it, only preview.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before erasing.")
@click.option("-o", "--output", type=output_path, help="A file for the receipt.")
@json_option
@data_option
@click.pass_context
def command(
    context: click.Context,
    /,
    reason: str | None,
    yes: bool,
    output: Path | None,
    as_json: bool,
    **wanted: Any,
) -> None:
    if context.invoked_subcommand:
        return
    if (yes or reason is not None) and not (reason or "").strip():
        raise click.UsageError("Give a --reason.")
    if str(output) == "-":
        raise click.UsageError("-o takes a file. With --json, the receipt is printed as `bundle`.")
    fields, preview = _preview(**wanted)
    if not as_json:
        _print_preview(preview)
    elif not yes:
        print_json(preview)
    if fields["subject"] and not preview.runs:
        _say("No stored run is tagged with this subject: check its spelling.")
    if reason is None:
        _say("Nothing was erased. To erase this, add --reason.")
        return
    request = request_from(views.NewErasure, **fields, reason=reason)
    if not (yes or preview.holds):
        click.confirm("Erase this? It cannot be undone", abort=True, err=True)
    # The file is opened first, so that a wrong path is found while nothing is erased yet.
    with explained(), replacing(output or Path(os.devnull)) as file:
        receipt = operate_existing(lambda service: orders.erase(service, OPERATOR, request))
        file.write((receipt.bundle or "").encode())
    _print_receipt(receipt, as_json)


def _preview(
    value: str | None, partial: bool, **fields: Any
) -> tuple[dict[str, Any], views.Preview]:
    fields["subject"] = fields["subject"] or value
    if sum(each is not None for each in fields.values()) != 1:
        raise click.UsageError("Give one of --subject (or --search, or both), --run and --content.")
    if value is not None and len(value.strip()) < 3:
        raise click.UsageError("--search takes three characters or more.")
    request_from(views.Selection, **fields)  # refused before a long search, not after it
    wanted = request_from(views.Search, value=value, partial=partial) if value else None

    async def operation(service: Service) -> views.Preview:
        if wanted:
            fields["also_runs"] = _runs_in(await search.search_content(service, OPERATOR, wanted))
        return await orders.preview_erasure(service, OPERATOR, views.Selection(**fields))

    return fields, operate_existing(operation)


def _say(message: str) -> None:
    click.echo(message, err=True)


def _runs_in(matches: views.Matches) -> tuple[str, ...]:
    runs = tuple(each.run for each in matches.runs if each.run != INSTALLATION)
    _say(f"Searched {count(matches.searched, 'item')}: the value is in {count(len(runs), 'run')}.")
    if matches.more:
        _say("The search stopped there. Repeat the command afterwards for the rest.")
    if passed_over := matches.passed_over:
        _say(f"--partial would add {count(passed_over, 'item')}, with it inside a longer word.")
    for ref in (ref for each in matches.runs if each.run == INSTALLATION for ref in each.refs):
        _say(f"It is also in the installation's own record. Erase that with --content '{ref}'.")
    return runs


def _print_preview(preview: views.Preview) -> None:
    runs = preview.runs
    if runs:
        print_table(
            ("Run", "Agent", "Status", "Why", "Items"),
            ((r.id, r.agent, r.status, r.why, r.items) for r in runs[:MOST_SHOWN]),
        )
    if len(runs) > MOST_SHOWN:
        click.echo(f"... and {len(runs) - MOST_SHOWN:,} more; --json lists them all.")
    _print_some("Single items", preview.refs)
    _print_some("Related runs that stay", preview.related)
    click.echo(f"This takes {count(len(runs), 'run')} and {count(preview.items, 'item')}.")
    if still_open := sum(run.status in ("running", "waiting", "parked") for run in runs):
        click.echo(f"It first cancels {count(still_open, 'open run')}, with any open children.")
    _print_some("It is refused by the legal holds", preview.holds)


def _print_some(title: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - MOST_SHOWN:,} more" if len(names) > MOST_SHOWN else ""
        click.echo(f"{title}: {', '.join(names[:MOST_SHOWN])}{more}")


def _print_receipt(receipt: views.Receipt, as_json: bool) -> None:
    if as_json:
        print_json(receipt)
    else:
        runs, items = count(receipt.run_count, "run"), count(receipt.items, "item")
        click.echo(f"Erasure {receipt.id} is complete: {runs} and {items}.")


async def _all_erasures(service: Service) -> list[views.ErasureView]:
    erasures: list[views.ErasureView] = []
    query = views.ErasureFilter(limit=1000)
    while True:
        page = await receipts.list_erasures(service, OPERATOR, query)
        if page.damaged:
            raise broken(f"erasure {page.damaged[0]}")
        erasures += page.erasures
        if page.next is None:
            return erasures
        query.before = int(page.next)


@command.command("list")
@json_option
@data_option
def list_(as_json: bool) -> None:
    """List erasures, newest first."""

    async def operation(service: Service) -> tuple[list[views.ErasureView], dict[str, str]]:
        erasures = await _all_erasures(service)
        return erasures, await names_of(service, {each.ordered_by for each in erasures})

    erasures, names = operate_existing(operation)
    if as_json:
        print_json(views.ErasurePage(erasures, None))
        return
    print_table(
        ("Erasure", "Scope", "Status", "Ordered", "By", "Runs", "Items"),
        (
            (e.id, e.scope, e.status, e.ordered_at, names[e.ordered_by], e.run_count, e.items)
            for e in erasures
        ),
    )


@command.command("receipts")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@data_option
def save_receipts(folder: Path) -> None:
    """Write to FOLDER each receipt that it lacks. Keep it apart from the database."""

    async def operation(service: Service) -> int:
        folder.mkdir(parents=True, exist_ok=True)
        written = 0
        for erasure in await _all_erasures(service):
            # An id can come round again after a restore, so the name has the time too.
            at = erasure.ordered_at[:19].replace("-", "").replace(":", "")
            path = folder / f"erasure-{at}Z-{erasure.id}.jsonl"
            if erasure.status == "completed" and not path.exists():
                with replacing(path) as file:
                    file.write(await receipts.receipt_bundle(service, OPERATOR, erasure.id))
                written += 1
        return written

    click.echo(f"Wrote {count(operate_existing(operation), 'new receipt')}.")


@command.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--reason", default="Reapplied after a restore.", show_default=True)
@json_option
@data_option
def reapply(paths: tuple[Path, ...], reason: str, as_json: bool) -> None:
    """After a restore, erase again what these receipts, or folders of them, record."""
    with explained():
        files = [each for path in paths for each in _files_at(path)]
        read = {str(file): file.read_bytes() for file in files}
    receipt = operate_existing(lambda service: reapplying.reapply(service, OPERATOR, read, reason))
    if receipt:
        _print_receipt(receipt, as_json)
    elif as_json:
        print_json(None)
    else:
        click.echo(f"Read {count(len(read), 'receipt')}. Nothing that was erased has come back.")


def _files_at(path: Path) -> list[Path]:
    """Every visible file counts, since a receipt that was passed over would go unnoticed."""
    if not path.is_dir():
        return [path]
    return sorted(each for each in path.rglob("[!.]*") if not each.is_dir())
