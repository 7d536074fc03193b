"""List, read and steer runs, through a running service."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

from fuseone.cli.options import note_option, tell_option
from fuseone.cli.output import (
    json_option,
    listing_group,
    plain,
    print_facts,
    print_json,
    print_table,
)
from fuseone.cli.remote import Document, get, post

F = TypeVar("F", bound=Callable[..., Any])

_COUNTED = ("tokens", "turns", "calls", "steps")


def _ceiling_options(function: F) -> F:
    for axis in reversed(_COUNTED):
        function = click.option(f"--raise-{axis}", axis, type=int, help=f"A new total of {axis}.")(
            function
        )
    return click.option("--raise-ceiling", "cost", metavar="AMOUNT", help="A new total cost.")(
        function
    )


def _ceilings(given: Document) -> Document | None:
    return {axis: total for axis, total in given.items() if total is not None} or None


command = listing_group(__doc__)


@command.command("list")
@click.option("--agent")
@click.option("--status", type=str.lower, metavar="TEXT")
@click.option("--stop", help="A stop code.")
@click.option("--rule")
@click.option("--tool")
@click.option("--search", help="The start of an id, or a data subject.")
@click.option("--before", metavar="RUN", help="Go on from the last run of the page before.")
@click.option("--limit", default=50, show_default=True)
@json_option
def list_(as_json: bool, **filters: object) -> None:
    """List runs, newest first."""
    page = get("runs", **filters)
    if as_json:
        print_json(page)
        return
    print_table(
        ("Run", "Agent", "Status", "Cost", "Steps", "Started", "Summary"),
        (
            (
                *(run["id"], run["agent"], _status(run), _cost(run), run["steps"]),
                *(run["started_at"][:19], run["summary"]),
            )
            for run in page["runs"]
        ),
    )
    if page["next"]:
        click.echo(f"There are more: add --before {page['next']}", err=True)


def _status(run: Document) -> str:
    return ", ".join(
        [run["status"], *(mark for mark in ("tainted", "idle", "erased") if run.get(mark))]
    )


def _money(amount: str, run: Document) -> str:
    return f"{amount[:-4]}{amount[-4:].rstrip('0')} {run['currency']}".strip()


def _cost(line: Document) -> str:
    return _money(line["cost"], line) + (" (estimate)" if line.get("estimated") else "")


def _print_run(run: Document, as_json: bool) -> None:
    if as_json:
        print_json(run)
        return
    spend, ceilings, stop = run["spend"], run["ceilings"], run["stop"] or {}
    cost, most, held = (
        _money(each, run) for each in (spend["cost"], ceilings["cost"], spend["held"])
    )
    shares = (f"{who} {_money(share, run)}" for who, share in run["by_participant"].items())
    print_facts(
        {
            "Run": run["id"],
            "Agent": run["agent"],
            "Status": _status(run),
            "Summary": run["summary"],
            "Stop": stop and f"{stop['code']} at step {stop['step']}",
            "Next": stop.get("next"),
            "To read": "content" in stop and f"fuseone runs open {stop['content']}",
            "Approvals": " ".join(run["approvals"]),
            "Cost": f"{cost} of {most}, {held} held",
            "Estimated": spend.get("estimated")
            and f"{_money(spend['estimated'], run)} of the cost",
            "Ceiling": run.get("ceiling_calculation"),
            **{axis.title(): f"{spend[axis]} of {ceilings[axis]}" for axis in _COUNTED},
            "Spent by": ", ".join(shares),
            "Attempt": run.get("attempt")
            and f"{run['attempt']}, continuation {run['continuation']}",
            **{link.title(): run.get(link) for link in ("parent", "predecessor", "successor")},
            "Children": " ".join(run.get("children", ())),
        }
    )
    if stages := run.get("stages"):
        click.echo()
        print_table(
            ("Stage", "Status", "Turns", "Cost"),
            (
                (
                    each["name"],
                    each["status"] + " (empty)" * each["empty"],
                    each["turns"],
                    _money(each["cost"], run),
                )
                for each in stages
            ),
        )


@command.command()
@click.argument("run")
@json_option
def show(run: str, as_json: bool) -> None:
    """Show why a run ended or what it waits for, and what it cost."""
    _print_run(get("runs", run), as_json)


@command.command()
@click.argument("run")
@json_option
def steps(run: str, as_json: bool) -> None:
    """Print a run's steps."""
    trail: list[Document] = []
    after = 0
    while after is not None:
        page = get("runs", run, "steps", after=after)
        trail, after = trail + page["steps"], page["next"]
    if as_json:
        print_json({"steps": trail})
    else:
        rows = ((step["seq"], step["at"], step["kind"], _brief(step["data"])) for step in trail)
        print_table(("Step", "At", "Kind", "Data"), rows)


def _brief(data: Document) -> str:
    """Shows content by its ref, and leaves out digests, which a person cannot read."""
    digests = {"policy", "identity", "request", "report", "sameness", "vouches", "workspace"}
    shown = {
        name: value.get("ref", value) if isinstance(value, dict) else value
        for name, value in data.items()
        if name not in digests
    }
    return " ".join(
        f"{name}={v if isinstance(v, str) else json.dumps(v)}" for name, v in shown.items()
    )


@command.command()
@click.argument("run")
@_ceiling_options
@note_option
@tell_option
@json_option
def resume(run: str, note: str | None, tell: str | None, as_json: bool, **totals: object) -> None:
    """Let a parked run go on, with higher ceilings if it needs them."""
    _print_run(
        post("runs", run, "resume", ceilings=_ceilings(totals), note=note, tell=tell), as_json
    )


@command.command()
@click.argument("run")
@_ceiling_options
@note_option
@tell_option
@json_option
def retry(run: str, note: str | None, tell: str | None, as_json: bool, **totals: object) -> None:
    """Start a new attempt in a parked run, with its continuations counted afresh."""
    _print_run(
        post("runs", run, "retry", ceilings=_ceilings(totals), note=note, tell=tell), as_json
    )


@command.command()
@click.argument("run")
@click.option("--id", help="The new run's id.")
@_ceiling_options
@json_option
def successor(run: str, id: str | None, as_json: bool, **totals: object) -> None:
    """Close a run and go on in a new one under today's policy, repeating no side effect."""
    _print_run(post("runs", run, "successor", id=id, ceilings=_ceilings(totals)), as_json)


@command.command()
@click.argument("run")
@click.option("--reason", help="Why. It is kept as content.")
@json_option
def cancel(run: str, reason: str | None, as_json: bool) -> None:
    """Cancel a run and its children."""
    _print_run(post("runs", run, "cancel", reason=reason), as_json)


@command.command()
@click.argument("run")
@click.argument("call")
@click.argument("outcome", type=click.Choice(["happened", "did-not-happen"]))
@note_option
@json_option
def outcome(run: str, call: str, outcome: str, note: str | None, as_json: bool) -> None:
    """Record what really became of a call whose outcome is unknown."""
    happened = outcome == "happened"
    _print_run(post("runs", run, "calls", call, "outcome", happened=happened, note=note), as_json)


@command.command("open")
@click.argument("ref")
@click.option("--reason", prompt="Why do you open it", help="It is sealed with your name.")
def open_(ref: str, reason: str) -> None:
    """Print one item of content as JSON. `runs show` and `runs steps` give refs."""
    value = post("content", ref, "open", reason=reason)["value"]
    for line in json.dumps(value, indent=2, ensure_ascii=False).split("\n"):
        click.echo(plain(line))  # a stranger may have written it


@command.command("grant-root")
@click.argument("run")
@click.argument("path")
@json_option
def grant_root(run: str, path: str, as_json: bool) -> None:
    """Let one run's path fences take one more folder."""
    _print_run(post("runs", run, "roots", path=path), as_json)


@command.command()
@click.argument("run")
@click.argument("step", type=int)
@click.argument("note")
def correct(run: str, step: int, note: str) -> None:
    """Add a correction that points at an earlier step."""
    click.echo(f"Sealed as step {post('runs', run, 'corrections', step=step, note=note)['seq']}.")


@command.command()
@json_option
def health(as_json: bool) -> None:
    """Count open runs by what they wait for, and show providers' recent failures."""
    found = get("health")
    if as_json:
        print_json(found)
        return
    print_table(
        ("Open runs", "Count"), ((name.replace("_", " "), n) for name, n in found["runs"].items())
    )
    if providers := found["providers"]:
        click.echo()
        print_table(
            ("Provider", "Failures in 15 minutes", "Runs hit", "Codes"),
            ((p["provider"], p["failures"], p["runs"], " ".join(p["codes"])) for p in providers),
        )
