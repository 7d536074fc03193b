"""The Postgres in the data folder: it starts with its first user and stops with its last.

Users are processes, in any number and order. They take turns to start and stop it under an
exclusive lock on the data folder, and each shares a lock on the cluster's version file for as
long as it needs the server. A process that is killed loses its locks, so none is ever stale.
"""

import fcntl
import hashlib
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import structlog
from psycopg.pq import PGconn, Ping

from fuseone.store.locks import locked
from fuseone.store.postgres_cluster import (
    PORT,
    SOCKET,
    Cluster,
    PostgresError,
    postgres_binaries,
)

__all__ = ["PostgresError", "cluster_url", "postgres_binaries", "private_postgres"]

_NAME = "fuseone"
_LONGEST_SOCKET_PATH = 103  # macOS's limit; Linux allows 107
_START_WAIT_S = 600  # recovery after a crash replays up to max_wal_size
_WATCH_EVERY_S = 0.5
_RETRY_AFTER_S = 5


@contextmanager
def private_postgres(data: Path, *, supervise: bool = False) -> Iterator[str]:
    """Yield the URL of the database under `data`, making and starting it as needed.

    With `supervise`, a server that dies is started again for as long as the block lasts.
    """
    cluster = Cluster(data.resolve() / "postgres")
    with ExitStack() as stack:
        try:
            cluster.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _turn(cluster):
                if not cluster.version_file.exists():
                    cluster.create(_NAME)
                share = stack.enter_context(locked(cluster.version_file, fcntl.LOCK_SH))
                stack.callback(_leave, cluster, share)
                _bring_up(cluster)
        except OSError as error:
            raise PostgresError(f"Postgres cannot run in {data}: {error}") from error
        if supervise:
            stack.enter_context(_supervised(cluster))
        yield cluster_url(cluster)


def cluster_url(cluster: Cluster) -> str:
    host = cluster.folder
    # libpq reads a comma as the start of a second host.
    if len(bytes(host / SOCKET)) > _LONGEST_SOCKET_PATH or "," in str(host):
        host = _short_link(host)
    return f"postgresql://{_NAME}@/{_NAME}?host={quote(bytes(host))}&port={PORT}"


def _short_link(folder: Path) -> Path:
    links = Path(f"/tmp/fuseone-{os.geteuid()}")
    links.mkdir(mode=0o700, exist_ok=True)
    found = links.lstat()
    # Whoever could write there could put another server behind the link.
    if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o077:
        raise PostgresError(
            f"{folder} cannot be named in a socket address, and {links}, which would hold a "
            "short link to it, is not this user's alone. Remove that, or move the data folder."
        )
    link = links / hashlib.sha256(bytes(folder)).hexdigest()[:24]
    with suppress(FileExistsError):
        link.symlink_to(folder)
    return link


@contextmanager
def _turn(cluster: Cluster) -> Iterator[None]:
    with locked(cluster.folder.parent, fcntl.LOCK_EX):
        yield


def _ping(cluster: Cluster) -> int:
    return PGconn.ping(f"{cluster_url(cluster)}&connect_timeout=5".encode())


def _bring_up(cluster: Cluster) -> None:
    """Wait out whatever the last server is doing, and start one if none is left."""
    deadline = time.monotonic() + _START_WAIT_S
    started = False
    while (answer := _ping(cluster)) != Ping.OK:
        if answer == Ping.NO_ATTEMPT:
            raise PostgresError("A PG... environment variable holds a value that libpq refuses.")
        if answer == Ping.NO_RESPONSE and not cluster.alive():
            if started:
                raise cluster.failure("Postgres stopped while starting")
            cluster.start()
            started = True
        if time.monotonic() > deadline:
            raise cluster.failure(f"Postgres did not answer within {_START_WAIT_S} seconds")
        time.sleep(0.02)


def _leave(cluster: Cluster, share: int) -> None:
    with suppress(FileNotFoundError), _turn(cluster):
        try:
            fcntl.flock(share, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pass  # another user remains
        else:
            cluster.stop()
        finally:
            fcntl.flock(
                share, fcntl.LOCK_UN
            )  # within the turn, or two could leave it to each other


@contextmanager
def _supervised(cluster: Cluster) -> Iterator[None]:
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(cluster, done), name="postgres", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(cluster: Cluster, done: threading.Event) -> None:
    log = structlog.get_logger()
    while not done.wait(_WATCH_EVERY_S):
        try:
            cluster_url(cluster)  # puts back a short link that a cleaner of /tmp took
            if not cluster.alive():
                with _turn(cluster):
                    _bring_up(cluster)
                log.warning("postgres_restarted", log=str(cluster.log))
        except (PostgresError, OSError) as error:
            log.error("postgres_down", reason=str(error))
            done.wait(_RETRY_AFTER_S)
