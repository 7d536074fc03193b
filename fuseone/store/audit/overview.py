"""The database as a whole, for `verify` and `doctor`. It may be empty, unmigrated or damaged."""

import psycopg
from msgspec import Struct

from fuseone.store.database import Connection, fetch
from fuseone.store.keys import Keys, KeysError
from fuseone.verifier.report import CannotCheckError

_BACKLOG = """
    SELECT (SELECT count(DISTINCT run) FROM unlogged, unnest(run_ids) AS run),
        (SELECT at_ms FROM checkpoints ORDER BY size DESC LIMIT 1)
"""
_GUARD = """
    SELECT EXISTS (
        SELECT FROM pg_trigger
        WHERE tgrelid = c.oid AND tgname = 'append_only' AND tgenabled IN ('O', 'A')
    ), pg_has_role(relowner, 'MEMBER')
    FROM pg_class AS c WHERE oid = to_regclass('steps')
"""
_UNPRICED = """
    SELECT name, sum(amount) FROM tallies WHERE measure = 'unpriced_turns' GROUP BY 1 ORDER BY 1
"""


class Inspection(Struct):
    settings: dict[str, str]
    has_tables: bool = False
    guarded: bool = False  # whether a trigger refuses changes to `steps`
    owner: bool = False  # whether this role could drop it
    chain: tuple[bytes, bytes] | None = None  # the wrapped key and state of the installation's
    unpriced_turns: dict[str, int] = {}  # by model


def inspect_database(url: str) -> Inspection:
    with psycopg.connect(url, autocommit=True, connect_timeout=5) as connection:
        ask = connection.execute
        settings: dict[str, str] = dict(ask("SELECT name, setting FROM pg_settings").fetchall())
        if not (guard := ask(_GUARD).fetchone()):
            return Inspection(settings)
        chain = ask("SELECT key, state FROM runs WHERE id = '$installation'").fetchone()
        return Inspection(
            settings, True, guard[0], guard[1], chain, dict(ask(_UNPRICED).fetchall())
        )


async def count_steps(trail: Connection) -> int:
    return int((await fetch(trail, "SELECT coalesce(sum(seq), 0) FROM runs"))[0][0])


async def log_backlog(trail: Connection) -> tuple[int, int | None]:
    """How many chains have steps that are not logged, and when the last checkpoint was signed."""
    return (await fetch(trail, _BACKLOG))[0]


async def require_own_keys(trail: Connection, keys: Keys) -> None:
    """Other keys prove nothing either way. One sign that they fit makes any misfit a fault."""
    wrapped = await fetch(
        trail, "SELECT id, key FROM runs WHERE key IS NOT NULL ORDER BY id LIMIT 9"
    )
    notes = await fetch(trail, "SELECT note FROM checkpoints ORDER BY size DESC LIMIT 9")
    if not (wrapped or notes or await fetch(trail, "SELECT FROM steps LIMIT 1")):
        raise CannotCheckError("the database holds no installation")
    keys.reload()  # after the snapshot was taken, so that they are no older than it
    if any(note.startswith(f"{keys.secrets.origin}\n") for (note,) in notes):
        return
    failures = []
    for run, key in wrapped:
        try:
            keys.run_key(run, key)
        except KeysError as error:
            failures.append(error)
    if failures and len(failures) == len(wrapped):
        raise failures[0]
