"""Bringing a database's schema up to this release's."""

import time
from functools import cache
from pathlib import Path

import psycopg

from fuseone.store.database import Source

_FOLDER = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x46555345  # any number that all replicas agree on
_HEARTBEAT_WITHIN_S = 6  # a worker of release 1.0.0 writes one every two seconds

# Either sign alone can outlast a replica: its last heartbeat, or a pooler's idle connection.
_HEARTBEATS = """
    SELECT replica, seen_at FROM workers
    WHERE seen_at > clock_timestamp() - %s * interval '1 s' AND EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'fuseone'
    )
"""


class SchemaError(Exception):
    pass


@cache
def _known() -> list[str]:
    """A revision's file is named `NUMBER_words.py`, and each follows the one before."""
    return sorted(path.name.partition("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))


async def is_from_a_later_release(database: Source) -> bool:
    rows = await database.fetch("SELECT version_num FROM alembic_version")
    return any(revision not in _known() for (revision,) in rows)


def migrate(url: str) -> bool:
    """Returns whether anything was done. A schema that is current needs no rights to change it."""
    known = _known()
    with psycopg.connect(url, connect_timeout=10) as connection:
        found = _revision(connection)
        if found and found not in known:
            raise SchemaError(
                "A later release of FuseOne has migrated this database. Upgrade this one."
            )
        if found != known[-1]:
            _upgrade(connection)
    return found != known[-1]


def _revision(connection: psycopg.Connection) -> str | None:
    if connection.execute("SELECT to_regclass('alembic_version')").fetchone() == (None,):
        return None
    row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    return str(row[0]) if row else None


def _require_stopped(connection: psycopg.Connection) -> None:
    """Release 1.0.0 can commit nothing to a migrated database, yet would still say it is ready."""

    def heartbeats() -> set[tuple[str, object]]:
        return set(connection.execute(_HEARTBEATS, [_HEARTBEAT_WITHIN_S]))

    first, give_up_at = heartbeats(), time.monotonic() + _HEARTBEAT_WITHIN_S
    while (latest := heartbeats()) and time.monotonic() < give_up_at:
        if latest - first:
            replicas = ", ".join(sorted({replica for replica, _ in latest}))
            raise SchemaError(
                f"Release 1.0.0 is serving from this database, at {replicas}, and cannot go on "
                "once it is migrated. Stop its replicas, then run this again. Nothing was changed."
            )
        time.sleep(0.1)


def _upgrade(opened: psycopg.Connection) -> None:
    # Imported here, since they would double the start of every command.
    from alembic import command
    from alembic.config import Config
    from sqlalchemy import NullPool, create_engine, text
    from sqlalchemy.exc import DBAPIError

    config = Config()
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    engine = create_engine("postgresql+psycopg://", creator=lambda: opened, poolclass=NullPool)
    try:
        with engine.begin() as connection:
            # A replica that waits here finds the work done, and Alembic then does nothing.
            connection.execute(text("SELECT pg_advisory_xact_lock(:id)"), {"id": _MIGRATION_LOCK})
            if _revision(opened) == "0001":
                _require_stopped(opened)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except DBAPIError as error:
        raise error.orig or error from None
