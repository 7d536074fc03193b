"""A Postgres primary and its synchronous standby, on loopback ports."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psycopg

from fuseone.store.postgres_cluster import Cluster, postgres_binaries
from tests.faults.waiting import until
from tests.support.servers import free_port

SILENCE_S = 0.3
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "synchronous_standby_names": "*",
    "wal_keep_size": "64MB",
    "wal_retrieve_retry_interval": "20ms",
    "restart_after_crash": "off",  # so that a server is either sound or gone
    "shared_buffers": "32MB",
    "fsync": "off",  # the power is never cut, and what a killed process wrote is kept either way
}

_binaries = cache(postgres_binaries)


class _Fillable(Cluster):
    """Its server runs with full_disk.c preloaded."""

    def _binaries(self):
        return _binaries()

    def _spawn(self, program, options):
        preloading = 'LD_PRELOAD="$PGDATA/full_disk.so" exec "$0" "$@"'
        return super()._spawn("/bin/sh", ["-c", preloading, _binaries() / program, *options])


class Member:
    def __init__(self, folder):
        self.cluster = _Fillable(folder)
        self.port = free_port()
        self.url = f"postgresql://fuseone@127.0.0.1:{self.port}/fuseone"

    def create(self):
        folder = self.cluster.folder
        Cluster(folder).create("fuseone")
        source = Path(__file__).with_name("full_disk.c")
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-o", folder / "full_disk.so", source], check=True
        )
        self.start()
        # Three quarters of the files that each new standby would copy.
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute("SET synchronous_commit = local")
            for name in ("template0", "template1", "postgres"):
                connection.execute(f"ALTER DATABASE {name} IS_TEMPLATE false")
                connection.execute(f"DROP DATABASE {name}")

    def start(self):
        self.cluster.start(_SETTINGS | {"port": str(self.port)})
        until(lambda: self.ask("SELECT true"), f"{self.cluster.folder} to start")

    def ask(self, query):
        """The query's one value, or None while the server is down."""
        try:
            with psycopg.connect(self.url, autocommit=True) as connection:
                return connection.execute(query).fetchone()[0]
        except psycopg.OperationalError:
            return None

    def follow(self, primary):
        folder = self.cluster.folder
        shutil.rmtree(folder, ignore_errors=True)
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        backup = [_binaries() / "pg_basebackup", "-d", primary.url, "-D", folder, *options]
        copied = subprocess.run(backup, capture_output=True, text=True)
        assert copied.returncode == 0, copied.stderr
        owner = primary.cluster.folder.stat()
        for path in [folder, *folder.rglob("*")]:
            os.chown(path, owner.st_uid, -1)
        self.start()


class Pair:
    def __init__(self, folder):
        self.primary, self.standby = self.members = Member(folder / "a"), Member(folder / "b")

    def start(self):
        self.primary.create()
        self.standby.follow(self.primary)
        self._await_standby()

    def stop(self):
        for member in self.members:
            if member.cluster.folder.exists():
                member.cluster.stop(signal.SIGQUIT)

    def crash(self, how):
        """Stop the primary with no checkpoint, and let it recover from its write-ahead log."""
        self.primary.cluster.stop(how)
        self.primary.start()
        self._await_standby()

    def fail_over(self, load):
        """Lose the primary for good: its files are deleted, and a new standby takes its port.

        Replication falls silent first, so the primary dies with commits that the standby lacks.
        """
        with psycopg.connect(self.primary.url, autocommit=True) as connection:
            senders = "SELECT pid FROM pg_stat_replication WHERE sync_state = 'sync'"
            [(sender,)] = connection.execute(senders)
            load()
            os.kill(sender, signal.SIGSTOP)
            time.sleep(SILENCE_S)
        # The sender is deaf to less, and may hold a lock that the others would wait on for ever.
        server = int((self.primary.cluster.folder / "postmaster.pid").read_text().split()[0])
        os.kill(server, signal.SIGSTOP)
        for pid in Path(f"/proc/{server}/task/{server}/children").read_text().split():
            os.kill(int(pid), signal.SIGKILL)
        self.primary.cluster.stop(signal.SIGKILL)
        self.primary, self.standby = self.standby, self.primary
        assert self.primary.ask("SELECT pg_promote()")
        self.standby.follow(self.primary)
        self._await_standby()

    @contextmanager
    def full_disk(self, how):
        """`how` is a file that full_disk.c knows. A server that dies of it is started again."""
        cluster = self.primary.cluster
        (cluster.folder / how).touch()
        try:
            yield
        finally:
            (cluster.folder / how).unlink()
        while not self.primary.ask("SELECT txid_current()"):  # a commit, so it has not panicked
            if not cluster.alive():
                self.primary.start()
            time.sleep(0.02)
        self._await_standby()

    def _await_standby(self):
        query = (
            "SELECT bool_or(sync_state = 'sync' AND state = 'streaming') FROM pg_stat_replication"
        )
        until(lambda: self.primary.ask(query), "the standby to catch up")
