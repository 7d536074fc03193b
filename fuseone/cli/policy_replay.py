"""`fuseone policy replay` and `audit`. They import the service late, so `check` starts quickly."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import to_builtins

from fuseone.cli.options import variable_option
from fuseone.policy.loading import PackError, load_pack
from fuseone.policy.model import Policy
from fuseone.policy.nodes import to_seconds
from fuseone.trail.seal import from_datetime

if TYPE_CHECKING:
    from fuseone.gate.replay.replay import Change, Report

CANNOT_FINISH = 2
_ONE_RUN = click.option("--run", metavar="ID", help="Only this run.")


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> int:
    if text is None:
        return 0
    with suppress(ValueError):
        return from_datetime(datetime.now(UTC) - timedelta(seconds=to_seconds(text)))
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return max(from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=UTC)), 0)
    raise click.BadParameter("give a duration such as 7d, or a date such as 2030-01-31")


def period_options(since: str | None) -> Callable[[Callable[..., None]], Callable[..., None]]:
    options = (
        click.option(
            "--since",
            "since_ms",
            metavar="WHEN",
            default=since,
            show_default=True,
            callback=_moment,
            help="A duration, or a date in UTC.",
        ),
        click.option("--agent", help="Only this agent's runs."),
        variable_option(
            "--data",
            "FUSEONE_DATA",
            metavar="DIR",
            help="The service's data folder (FUSEONE_DATA).",
        ),
        click.option("--json", "as_json", is_flag=True, help="Print JSON for scripts."),
    )

    def add(function: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            function = option(function)
        return function

    return add


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@period_options(since="7d")
@_ONE_RUN
@click.option("--strict", is_flag=True, help="Exit 1 if a verdict would change.")
def replay(folder: Path, strict: bool, **options: Any) -> None:
    """List the recorded verdicts that the pack in DIR would change."""
    try:
        draft = load_pack(folder)
    except PackError as error:
        click.echo(str(error), err=True)
        sys.exit(CANNOT_FINISH)
    report = _replayed(draft, **options)
    sys.exit(1 if strict and report.changes else 0)


@click.command()
@period_options(since=None)
@_ONE_RUN
def audit(**options: Any) -> None:
    """Check that each run's own policy gives every recorded decision. Exits 1 if one differs."""
    sys.exit(1 if _replayed(None, **options).changes else 0)


def _replayed(draft: Policy | None, as_json: bool, **scope: Any) -> "Report":
    from rich.console import Console

    from fuseone.cli.local import operate
    from fuseone.service.callers import OPERATOR
    from fuseone.service.core import Service
    from fuseone.service.policies.replay import Scope, audit_decisions, replay_draft

    async def operation(service: Service) -> tuple["Report", str]:
        with Console(stderr=True).status("Replaying") as status:

            def progress(report: "Report") -> None:
                status.update(f"Replayed {report.decisions:,} decisions")

            if draft:
                report = await replay_draft(
                    service, OPERATOR, draft.sources, Scope(**scope), progress
                )
            else:
                report = await audit_decisions(service, OPERATOR, Scope(**scope), progress)
        return report, service.settings.public_url

    report, url = operate(operation, exit_code=CANNOT_FINISH)
    lines = [_as_json(report, url)] if as_json else _lines(report, url, audit=draft is None)
    for line in lines:
        click.echo(line)
    return report


def _link(change: "Change", url: str) -> str:
    return f"{url}/runs/{change.run}#step-{change.step}"


def _as_json(report: "Report", url: str) -> str:
    def listed(changes: list["Change"]) -> list[dict[str, Any]]:
        return [{**to_builtins(c), "rule": c.rule, "url": _link(c, url)} for c in changes]

    counts = {name: getattr(report, name) for name in ("runs", "decisions", "unchanged", "unknown")}
    found = {"changes": listed(report.changes), "earlier_release": listed(report.earlier)}
    return json.dumps({**counts, "monitored": report.monitored, **found})


def _line(change: "Change", url: str) -> str:
    was, now = (
        f"{each.verdict} ({each.rule}, {each.code})" for each in (change.recorded, change.replayed)
    )
    return f"  {change.name}: {was} -> {now}  {_link(change, url)}"


def _lines(report: "Report", url: str, *, audit: bool) -> Iterator[str]:
    for rule, changes in report.by_rule().items():
        moves = Counter(f"{each.recorded.verdict} -> {each.replayed.verdict}" for each in changes)
        yield f"{rule}: {', '.join(f'{count} {move}' for move, count in moves.most_common())}"
        yield from (_line(change, url) for change in changes)
    if report.earlier:
        yield "Decided by an earlier release, as its logic gives, and how this one would answer:"
        yield from (_line(change, url) for change in report.earlier)
    for rule, count in sorted({} if audit else report.monitored.items()):
        yield f"{rule}: monitored, and would have answered {count} of the decisions"
    same, other = ("reproduced", "not reproduced") if audit else ("unchanged", "changed")
    earlier = f" {len(report.earlier)} decided by an earlier release," if report.earlier else ""
    if report.decisions:
        yield (
            f"Decisions: {report.decisions}, runs: {report.runs}. {report.unchanged} {same},"
            f"{earlier} {len(report.changes)} {other}, {report.unknown} unknown (content erased)."
        )
    else:
        yield "No decision is on record there. Check --since, and which database this is."
