"""`fuseone policy review` and `require-approval`. The client is imported late, as in `replay`."""

from collections.abc import Iterator
from typing import Any

import click

from fuseone.policy.diagnostics import printable

_REPLAY_TIMEOUT_S = 600


@click.command("require-approval")
@click.argument("setting", type=click.Choice(["on", "off"], case_sensitive=False))
def require_approval(setting: str) -> None:
    """Have each new version wait for a second author. Takes a running service and an admin."""
    from fuseone.cli.remote import post

    required = post("policies", "approval", required=setting == "on")["required"]
    click.echo(f"A new version {'needs a second author' if required else 'is in force at once'}.")


@click.command()
@click.option("--days", default=7, show_default=True, help="How much history to replay.")
@click.option("--approve", metavar="VERSION", help="Approve this version, after reviewing it.")
@click.option("--reject", metavar="VERSION", help="Reject this version.")
@click.option("--note", help="Why. It is kept as content.")
def review(days: int, approve: str | None, reject: str | None, note: str | None) -> None:
    """Show the proposed version and what it would change. Takes a running service and an author."""
    from fuseone.cli.remote import get, post, post_slowly

    if approve and reject:
        raise click.UsageError("Give --approve or --reject, not both.")
    if version := approve or reject:
        answer = {"policy": version.lower(), "decision": "approve" if approve else "reject"}
        click.echo(_standing(post("policies", "proposal", note=note, **answer)))
        return
    standing = get("policies", "proposal")
    click.echo(_standing(standing))
    if (proposal := standing["proposal"]) and proposal["status"] == "pending":
        body = {"policy": proposal["policy"], "days": days}
        replay = post_slowly(("policies", "proposal", "replay"), body, _REPLAY_TIMEOUT_S)
        for line in _findings(proposal, replay):
            click.echo(printable(line))


def _standing(standing: dict[str, Any]) -> str:
    in_force, proposal = f"Version {standing['in_force'][:12]} is in force.", standing["proposal"]
    if proposal is None:
        return f"{in_force} None waits for approval."
    if proposal["status"] == "rejected":
        return f"{in_force} Version {proposal['policy'][:12]} was rejected."
    behind = ", ".join(proposal["authors"].values()) or "nobody yet"
    return printable(
        f"{in_force} Version {proposal['policy'][:12]} waits. "
        f"Behind it: {behind}. Approvals missing: {proposal['missing']}."
    )


def _findings(proposal: dict[str, Any], replay: dict[str, Any]) -> Iterator[str]:
    for difference in proposal["differences"]:
        yield from ("", f"--- {difference['file']}", *difference["lines"])
    yield ""
    for rule, count in replay["changed"].items():
        yield f"{rule}: {count} would change"
        for each in (each for each in replay["examples"] if each["rule"] == rule):
            move = f"{each['was']} -> {each['would_be']}"
            yield f"  {each['name']}: {move}  run {each['run']}, step {each['step']}"
    more = "" if replay["complete"] else " The period holds more, which were not replayed."
    yield (
        f"Decisions replayed: {replay['decisions']}. "
        f"{sum(replay['changed'].values())} would change, "
        f"{replay['unknown']} unknown (content erased).{more}"
    )
    yield f"To approve it: fuseone policy review --approve {proposal['policy'][:12]}"
