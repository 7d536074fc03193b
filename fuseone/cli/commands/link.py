"""Print a link that signs in to the console once. Works whether or not the server is up."""

import getpass

import click

from fuseone.cli.local import data_option, operate
from fuseone.cli.options import ManyValues, seconds
from fuseone.service.access.sessions import make_link
from fuseone.service.callers import OPERATOR, ROLES, Role


@click.command(cls=ManyValues, help=__doc__)
@click.argument("name", default=getpass.getuser)
@click.option(
    "--role",
    "roles",
    multiple=True,
    default=["admin"],
    show_default=True,
    type=click.Choice(ROLES, False),
)
@click.option("--group", "groups", multiple=True, help="The groups in which they answer approvals.")
@click.option(
    "--expires",
    "lifetime_s",
    default="15m",
    show_default=True,
    callback=seconds,
    help="How long the link may wait to be used.",
)
@data_option
def command(name: str, roles: tuple[Role, ...], groups: tuple[str, ...], lifetime_s: int) -> None:
    click.echo(
        operate(lambda service: make_link(service, OPERATOR, name, roles, lifetime_s, groups))
    )
    click.echo(f"It signs in once, as {name} ({', '.join(roles)}).", err=True)
