"""One Postgres cluster in a folder, made and run with the system's own programs."""

import fcntl
import os
import pwd
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fuseone.store.locks import locked

PORT = 5432
SOCKET = f".s.PGSQL.{PORT}"

_INSTALLED = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/libexec/postgresql*",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)
_STOP_WAIT_S = 60

# Written to postgresql.conf once, so that an operator can change them.
_TUNING = """
shared_buffers = 256MB
max_connections = 200
max_wal_size = 2GB
checkpoint_timeout = 10min
random_page_cost = 1.1
jit = off
log_checkpoints = off
"""

# Given on the command line, which no configuration file overrides.
_PROMISES = {
    "listen_addresses": "",
    "port": str(PORT),
    # Relative to the cluster, so the path's length does not matter to the server.
    "unix_socket_directories": ".",
    "unix_socket_permissions": "0700",
    "fsync": "on",
    "full_page_writes": "on",
    "synchronous_commit": "on",
    # An error's message, detail and statement can each quote a value. Clients still get them.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_parameter_max_length": "0",
    "log_parameter_max_length_on_error": "0",
    "logging_collector": "off",
}


class PostgresError(Exception):
    """The private Postgres could not be made, started or stopped."""


def postgres_binaries(major: int | None = None) -> Path | None:
    """The folder of the server's programs: of that major version, or else the newest."""
    folders = [folder for pattern in _INSTALLED for folder in Path("/").glob(pattern)]
    if on_path := shutil.which("initdb"):
        folders.append(Path(on_path).resolve().parent)
    installed = {_major(folder): folder for folder in folders if (folder / "postgres").is_file()}
    return installed.get(major or max(installed, default=0))


def _major(binaries: Path) -> int:
    said = subprocess.run([binaries / "postgres", "-V"], capture_output=True, text=True).stdout
    return int(found[0]) if (found := re.search(r"\d+", said)) else -1


@dataclass(frozen=True)
class Cluster:
    """Every process that works on the cluster inherits an exclusive lock on its folder.

    So the lock says whether any of them is alive, which a pid file cannot: pids are reused.
    """

    folder: Path

    @property
    def log(self) -> Path:
        return self.folder.with_suffix(".log")

    @property
    def version_file(self) -> Path:
        return self.folder / "PG_VERSION"

    def create(self, name: str) -> None:
        """Make the cluster, with a superuser and a database of that name: whole or not at all."""
        draft = Cluster(self.folder.with_suffix(".new"))
        if draft.folder.exists():
            with locked(draft.folder, fcntl.LOCK_EX):  # outlasts a killed caller's initdb
                shutil.rmtree(draft.folder)
        draft.folder.mkdir(mode=0o700)
        if os.geteuid() == 0:
            os.chown(draft.folder, *_account_for(self.folder.parent))
        options = ["--auth=trust", "--encoding=UTF8", "--locale=C", "--data-checksums"]
        draft._run("initdb", [f"--username={name}", *options])
        with (draft.folder / "postgresql.conf").open("a") as configuration:
            configuration.write(_TUNING)
        draft._run(
            "postgres", ["--single", "--exit_on_error=on", "postgres"], f"CREATE DATABASE {name}"
        )
        draft.folder.rename(self.folder)
        parent = os.open(self.folder.parent, os.O_RDONLY)
        os.fsync(parent)
        os.close(parent)

    def alive(self) -> bool:
        try:
            with locked(self.folder, fcntl.LOCK_SH | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True

    def start(self, settings: Mapping[str, str] | None = None) -> None:
        """Launch the server, which outlives this process. It answers some time later."""
        self._forget_dead_server()
        options = [f"--{key}={value}" for key, value in {**_PROMISES, **(settings or {})}.items()]
        server = self._spawn("postgres", options)
        threading.Thread(target=server.wait, daemon=True).start()

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        """Signal the server, by default for a fast shutdown, and wait for its last process."""
        if self.alive():
            with suppress(IndexError, ProcessLookupError):
                os.kill(int(self._pid_file()[0]), how)
        deadline = time.monotonic() + _STOP_WAIT_S
        while self.alive():
            if time.monotonic() > deadline:
                raise self.failure(f"Postgres did not stop within {_STOP_WAIT_S} seconds")
            time.sleep(0.01)

    def failure(self, what: str) -> PostgresError:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 2000))
            ending = log.read().decode(errors="replace").splitlines()[-5:]
        return PostgresError("\n  ".join([f"{what}. {self.log} ends:", *ending]))

    def _pid_file(self) -> list[str]:
        try:
            return (self.folder / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return []

    def _forget_dead_server(self) -> None:
        """Postgres would refuse to start if the old pid now named a zombie or another program."""
        sockets = "".join(self._pid_file()[4:5])
        if sockets in ("", "."):  # any other is a server started by hand, which holds no lock
            (self.folder / "postmaster.pid").unlink(missing_ok=True)
            (self.folder / f"{SOCKET}.lock").unlink(missing_ok=True)

    def _run(self, program: str, options: Sequence[str], sql: str = "") -> None:
        process = self._spawn(program, options, stdin=subprocess.PIPE)
        process.communicate(sql.encode())
        if process.returncode:
            raise self.failure(f"Postgres could not be set up in {self.folder.parent}")

    def _spawn(
        self, program: str, options: Sequence[str], stdin: int = subprocess.DEVNULL
    ) -> subprocess.Popen[bytes]:
        owner = self.folder.stat()
        as_root = os.geteuid() == 0
        with ExitStack() as stack:
            lock = stack.enter_context(locked(self.folder, fcntl.LOCK_EX))
            # Postgres refuses to run as root, and its account may not be allowed through the
            # folders above. An open descriptor leads it to its own folder and to nothing else.
            by_descriptor = Path(f"/proc/self/fd/{lock}")
            folder = by_descriptor if as_root and by_descriptor.exists() else self.folder
            return subprocess.Popen(
                [self._binaries() / program, *options],
                env={"PGDATA": str(folder), "PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
                cwd="/",
                stdin=stdin,
                stdout=stack.enter_context(self._open_log()),
                stderr=subprocess.STDOUT,
                pass_fds=[lock],
                start_new_session=True,  # Ctrl-C must reach the service first, so it can drain
                user=owner.st_uid if as_root else None,
                group=owner.st_gid if as_root else None,
                extra_groups=[] if as_root else None,
            )

    @contextmanager
    def _open_log(self) -> Iterator[int]:
        log = os.open(self.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            if os.geteuid() == 0:  # one `sudo fuseone ...` must not lock the folder's owner out
                os.fchown(log, self.folder.parent.stat().st_uid, -1)
            yield log
        finally:
            os.close(log)

    def _binaries(self) -> Path:
        major = int(self.version_file.read_text()) if self.version_file.exists() else None
        if binaries := postgres_binaries(major):
            return binaries
        if major:
            raise PostgresError(
                f"{self.folder} was made by Postgres {major}, whose server is not installed. "
                "Install that version, or bring the folder up to date with pg_upgrade."
            )
        raise PostgresError(
            "No Postgres server is installed. Install one (`apt install postgresql`, `dnf install "
            "postgresql-server`, `brew install postgresql@17`) or set FUSEONE_DATABASE_URL."
        )


def _account_for(data: Path) -> tuple[int, int]:
    """The user and group that root runs Postgres as: the data folder's owner if it has one."""
    owner = data.stat()
    if owner.st_uid != 0:
        return owner.st_uid, owner.st_gid
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            account = pwd.getpwnam(name)
            return account.pw_uid, account.pw_gid
    raise PostgresError("Postgres cannot run as root, and there is no `postgres` account.")
