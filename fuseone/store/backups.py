"""Postgres's own client programs, pointed at the installation's database."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import IO

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from fuseone.store.postgres_cluster import PostgresError, postgres_binaries

# Whoever loads a dump owns its tables, and `fuseone migrate --grant` gives out the rights again.
_PORTABLE = ("--no-owner", "--no-privileges")


def run_client(program: str, url: str, *arguments: str, output: IO[bytes] | None = None) -> int:
    """Runs the program and returns its exit status."""
    with psycopg.connect(url, connect_timeout=10) as connection:
        major = connection.info.server_version // 10_000
    # The server's own version if it is here: a newer pg_dump writes what that cannot load.
    found = shutil.which(program, path=postgres_binaries(major)) or shutil.which(program)
    if not found:
        raise PostgresError(f"{program} is not installed. It comes with Postgres {major}'s client.")
    parts = conninfo_to_dict(url)
    password = parts.pop("password", None)  # other users can read a command line
    environment = os.environ | ({"PGPASSWORD": str(password)} if password else {})
    command = [found, f"--dbname={make_conninfo('', **parts)}", *arguments]
    return subprocess.run(command, env=environment, stdout=output).returncode


def dump(url: str, output: IO[bytes]) -> None:
    """One consistent snapshot."""
    # pg_dump ends by going back to put each table's offset in the dump's index. On standard output
    # that of Postgres 18 cannot, and appends a second index that nothing reads.
    by_name = [f"--file={output.name}"] if Path(getattr(output, "name", "")).is_file() else []
    if run_client("pg_dump", url, "--format=custom", *_PORTABLE, *by_name, output=output):
        raise PostgresError("pg_dump failed, and there is no backup.")


def load(url: str, file: Path) -> None:
    """All or nothing, and never over an installation's records."""
    with psycopg.connect(url, connect_timeout=10) as connection:
        if connection.execute("SELECT to_regclass('steps')").fetchone() != (None,):
            raise PostgresError(
                "This database already has FuseOne's tables. Load into an empty database, or a "
                "new data folder, before any other fuseone command has used it."
            )
        if run_client("pg_restore", url, "--single-transaction", *_PORTABLE, str(file.absolute())):
            raise PostgresError("pg_restore failed, and nothing was loaded.")
        connection.execute("ANALYZE")  # a dump holds no statistics for the planner
