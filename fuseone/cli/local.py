"""For commands that work on the database and the keys themselves, with or without a server."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import click
import psycopg

from fuseone.cli.options import variable_option
from fuseone.gate.errors import ProblemError
from fuseone.policy.loading import PackError
from fuseone.service.core import Service, open_service
from fuseone.service.settings import Settings, SettingsError
from fuseone.store.keys import KeysError
from fuseone.store.private_postgres import PostgresError, private_postgres
from fuseone.store.schema import SchemaError, migrate

T = TypeVar("T")


data_option = variable_option(
    "--data",
    "FUSEONE_DATA",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of the keys and the private Postgres (FUSEONE_DATA).",
)
policies_option = variable_option(
    "--policies",
    "FUSEONE_POLICIES",
    type=click.Path(file_okay=False, exists=True, path_type=Path),
    help="The pack's folder (FUSEONE_POLICIES). Without one, the starter pack.",
)


@contextmanager
def explained(exit_code: int = 1) -> Iterator[None]:
    """Turns the failures that a user can mend into one message."""
    try:
        yield
    except (
        ProblemError,
        PackError,
        KeysError,
        PostgresError,
        SchemaError,
        SettingsError,
        OSError,
    ) as error:
        raise _failure(str(error), exit_code) from None
    except psycopg.errors.InsufficientPrivilege as error:
        advice = "Run `fuseone migrate --grant ROLE` as the database's owner."
        raise _failure(
            f"The database refused: {error.diag.message_primary}. {advice}", exit_code
        ) from None
    except psycopg.Error as error:
        raise _failure(f"The database cannot be used: {error}", exit_code) from None


def _failure(message: str, exit_code: int) -> SystemExit:
    click.echo(f"Error: {message.strip()}", err=True)
    return SystemExit(exit_code)


@contextmanager
def database_url(settings: Settings, *, supervise: bool = False) -> Iterator[str]:
    """The configured database, or the private one, which runs while anybody holds it."""
    if url := settings.database_url:
        if not url.startswith(("postgresql://", "postgres://")):
            raise SettingsError("FUSEONE_DATABASE_URL must start with postgresql://")
        yield url
    else:
        with private_postgres(settings.data, supervise=supervise) as url:
            yield url


def with_service(settings: Settings, url: str, operation: Callable[[Service], Awaitable[T]]) -> T:
    async def run() -> T:
        async with open_service(settings, url) as service:
            return await operation(service)

    return asyncio.run(run())


def operate(operation: Callable[[Service], Awaitable[T]], *, exit_code: int = 1) -> T:
    """Runs one operation against the installation, setting that up first if it is new."""
    with explained(exit_code):
        settings = Settings.from_environment()
        with database_url(settings) as url:
            migrate(url)
            return with_service(settings, url, operation)
