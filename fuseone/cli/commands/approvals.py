"""List, read and answer approvals, through a running service."""

import json

import click

from fuseone.cli.options import note_option, tell_option
from fuseone.cli.output import json_option, listing_group, print_facts, print_json, print_table
from fuseone.cli.remote import Document, get, post

command = listing_group(__doc__)


@command.command("list")
@click.option("--agent")
@click.option("--run")
@click.option(
    "--status",
    type=click.Choice(["pending", "decided", "approved", "refused", "expired", "withdrawn"], False),
)
@click.option("--after", metavar="APPROVAL", help="Go on from the last one of the page before.")
@json_option
def list_(as_json: bool, **filters: object) -> None:
    """List pending approvals, oldest first, or with --status decided ones, newest first."""
    page = get("approvals", **filters)
    if as_json:
        print_json(page)
        return
    print_table(
        ("Approval", "Agent", "Tool", "Asked", "Status", "Why"),
        (
            (
                each["id"],
                each["agent"],
                each.get("tool"),
                each["requested_at"][:19],
                _status(each),
                _why(each),
            )
            for each in page["approvals"]
        ),
    )
    if page["next"]:
        click.echo(f"There are more: add --after {page['next']}", err=True)


def _why(approval: Document) -> str:
    return " ".join(each["reason"] for each in approval.get("reasons", [approval]))


def _status(approval: Document) -> str:
    lacking = [
        f"{need['missing']} from {' or '.join(need['approvers']) or 'any approver'}"
        for need in approval.get("needs", ())
        if need["missing"] and approval["status"] == "pending"
    ]
    return str(approval["status"]) + f", needs {' and '.join(lacking)}" * bool(lacking)


def _print_approval(approval: Document, as_json: bool) -> None:
    if as_json:
        print_json(approval)
        return

    def opened(name: str) -> str | None:
        content = approval.get(name, {})
        return json.dumps(content["value"], ensure_ascii=False) if "value" in content else None

    print_facts(
        {
            "Approval": approval["id"],
            "Run": approval["run"],
            "Status": _status(approval),
            "Tool": approval.get("tool"),
            "Why": _why(approval),
            "Asked by": approval.get("participant"),
            "Stage": approval.get("stage"),
            "Approved by": ", ".join(
                f"{each['by']} ({', '.join(each['groups'])})" if "groups" in each else each["by"]
                for each in approval.get("answers", ())
            ),
            "Outside content": "outside" in approval and f"fuseone runs open {approval['outside']}",
            "Arguments": opened("arguments"),
            "Folder and links": opened("local"),
            "Estimate": approval.get("estimate"),
            "Expires": approval.get("expires_at"),
        }
    )


@command.command()
@click.argument("approval")
@click.option("--open", "reason", metavar="REASON", help="Show the arguments too. This is sealed.")
@json_option
def show(approval: str, reason: str | None, as_json: bool) -> None:
    """Show what is asked, and why."""
    found = get("approvals", approval)
    for name in ("arguments", "local"):
        if reason and name in found:
            found[name] |= post("content", found[name]["ref"], "open", reason=reason)
    _print_approval(found, as_json)


@command.command()
@click.argument("approval")
@click.option(
    "--scope",
    type=click.Choice(["call", "tool"]),
    default="call",
    help="`tool` covers this write tool in this run until its next outside read.",
)
@note_option
@tell_option
@json_option
def approve(approval: str, as_json: bool, **fields: object) -> None:
    """Approve this exact call, once. Short of its quorum, it stays pending."""
    _print_approval(post("approvals", approval, decision="approve", **fields), as_json)


@command.command()
@click.argument("approval")
@note_option
@tell_option
@json_option
def refuse(approval: str, as_json: bool, **fields: object) -> None:
    """Refuse. The call is then blocked in its run."""
    _print_approval(post("approvals", approval, decision="refuse", **fields), as_json)
