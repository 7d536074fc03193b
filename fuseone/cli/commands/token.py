"""Make, list and revoke tokens. Works whether or not the server is up."""

from datetime import UTC, datetime

import click

from fuseone.cli.existing import request_from
from fuseone.cli.local import data_option, operate
from fuseone.cli.options import ManyValues, seconds
from fuseone.cli.output import json_option, print_json, print_table
from fuseone.service.access import tokens
from fuseone.service.callers import OPERATOR, ROLES
from fuseone.service.core import Service

command = click.Group("token", help=__doc__)


@command.command(cls=ManyValues)
@click.argument("name")
@click.option("--role", "roles", multiple=True, required=True, type=click.Choice(ROLES, False))
@click.option("--agent", "agents", multiple=True, help="Limit it to these agents.")
@click.option("--own-runs", is_flag=True, help="Limit it to the runs that NAME started.")
@click.option("--group", "groups", multiple=True, help="The groups in which it answers approvals.")
@click.option("--model", "models", multiple=True, help="Limit it to a provider, or provider/model.")
@click.option("--rate", "rate_per_s", type=int, help="Requests a second, at each worker.")
@click.option("--expires", "expires_in_s", callback=seconds, help="A lifetime such as 90d.")
@data_option
def create(**fields: object) -> None:
    """Print a new token for the principal NAME. It is shown this once."""
    request = request_from(tokens.NewToken, **fields)
    click.echo(operate(lambda service: tokens.create_token(service, OPERATOR, request)).token)


@command.command("list")
@json_option
@data_option
def list_(as_json: bool) -> None:
    """List tokens, without their secrets."""
    listed = operate(lambda service: tokens.list_tokens(service, OPERATOR))
    if as_json:
        print_json(listed)
        return
    print_table(
        ("Id", "Name", "Principal", "Roles", "Groups", "Agents", "Created", "Expires", "Revoked"),
        (
            (
                each.id,
                each.name,
                each.principal,
                " ".join(each.roles),
                ", ".join(each.groups),
                (" ".join(each.agents) or "all") + " (own runs)" * each.own_runs,
                *_times(each),
            )
            for each in listed.tokens
        ),
    )


def _times(token: tokens.TokenView) -> list[str]:
    times: list[datetime | None] = [token.created_at, token.expires_at, token.revoked_at]
    return [f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if time else "" for time in times]


@command.command()
@click.argument("token", metavar="ID_OR_NAME")
@data_option
def revoke(token: str) -> None:
    """Revoke one token by its id, or all of a principal's by its name. It takes effect at once."""

    async def operation(service: Service) -> list[str]:
        listed = (await tokens.list_tokens(service, OPERATOR)).tokens
        ids = [each.id for each in listed if token in (each.id, each.name)] or [token]
        return [(await tokens.revoke_token(service, OPERATOR, id)).id for id in ids]

    for id in operate(operation):
        click.echo(f"Revoked {id}.")
