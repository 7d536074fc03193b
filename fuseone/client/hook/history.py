"""A session that begins with another's conversation also begins with that one's taint."""

from fuseone.client.connection import Connection, route
from fuseone.client.errors import RequestError
from fuseone.client.hook.journal import Journal
from fuseone.client.hook.recording import settle
from fuseone.client.hook.transcripts import origin_of, rows
from fuseone.client.joining import show_run

_HIDDEN = (403, 404)


def origins_in(transcript: str | None, session: str) -> list[str]:
    found = (origin_of(row, session) for row, _ in rows(transcript, 0, b'"message"'))
    return [origin for origin in dict.fromkeys(found) if origin]


def is_clean(connection: Connection, session: str, run: str) -> bool:
    """A session that the Gate has no record of may have read anything."""
    settle(connection, Journal(connection.url, session))
    try:
        view = show_run(connection, run)
    except RequestError as error:
        if error.status in _HIDDEN:
            return False
        raise
    return not view.tainted


def taint(connection: Connection, run: str, cause: object) -> None:
    connection.post(route("runs", run, "messages"), {"content": cause, "external": True})
