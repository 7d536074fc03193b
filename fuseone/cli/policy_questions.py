"""`fuseone policy questions`. It imports the service late, so `check` starts quickly."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from fuseone.cli.policy_replay import period_options
from fuseone.trail.durations import roughly

if TYPE_CHECKING:
    from fuseone.service.policies.questions import Ranked

_HEADINGS = "Rule, Tool, Asked, Only reason, Approved, Refused, Expired, Unanswered, Median wait"


@click.command()
@period_options(since="7d")
def questions(since_ms: int, agent: str | None, as_json: bool) -> None:
    """Rank what people were asked by rule and tool, with how they answered."""
    from fuseone.cli.local import operate
    from fuseone.cli.output import print_json, print_table
    from fuseone.service.callers import OPERATOR
    from fuseone.service.policies.questions import rank_questions

    ranking = operate(lambda service: rank_questions(service, OPERATOR, since_ms, agent))
    if as_json:
        print_json(ranking)
    elif not ranking.rows:
        click.echo("Nobody was asked anything. Check --since, and which database this is.")
    else:
        print_table(_HEADINGS.split(", "), map(_cells, ranking.rows))
        click.echo()
        for rule, advice in {row.rule: row.advice for row in ranking.rows}.items():
            click.echo(f"{rule}: {advice}")
        since = datetime.fromtimestamp(since_ms / 1000, UTC).date()
        click.echo(f"Then try the draft on these runs: fuseone policy replay DIR --since {since}")


def _cells(row: "Ranked") -> tuple[object, ...]:
    approved = f"{row.approved} ({100 * row.approved // row.asked}%)"
    wait = "" if row.median_wait_s is None else roughly(row.median_wait_s)
    counts = (row.asked, row.only_reason, approved, row.refused, row.expired, row.unanswered)
    return row.rule, row.tool or "(spend)", *counts, wait
