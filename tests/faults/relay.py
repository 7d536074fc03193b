"""A TCP relay in front of Postgres that can cut or hold a connection in the middle of a commit."""

import re
import socket
import struct
import threading
import time
from contextlib import suppress

from psycopg.conninfo import conninfo_to_dict

COMMITTED = b"Z\x00\x00\x00\x05I"  # ReadyForQuery, outside any transaction
WARNING = b"N\x00\x00\x00\x14SWARNING\0Mbye.\0\0"
CUTS = ("request", "answer", "late")
LATE_S = 0.3


class Relay:
    """`interrupt` arms it for the next commit of a kind of step, which then meets one of:

    - request: half of it arrives, and it never commits;
    - answer: it commits, and the replica never hears;
    - late: the replica loses the connection at once, and the commit arrives afterwards;
    - hold: it waits until `release` is set;
    - reset: the same, and then the replica gets a warning and a reset, as from a dying server.
    """

    def __init__(self, url):
        """`url` is that of a database on this machine."""
        self._parts = conninfo_to_dict(url)
        self.release = threading.Event()
        self._armed = {}  # a pattern for a step's body -> what to do then
        self._met, self.over = threading.Event(), threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"postgresql://fuseone@127.0.0.1:{self.port}/{self._parts['dbname']}"
        threading.Thread(target=self._accept, daemon=True).start()

    def interrupt(self, how, kind="gate_decided"):
        """Returns an event that is set once a commit has met it. `over` follows a cut's end."""
        self.release.clear()
        self._met, self.over = threading.Event(), threading.Event()
        self._armed[f'"kind":"({kind})"'.encode()] = how
        return self._met

    def close(self):
        self.release.set()
        hang_up(self._listener)

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                replica, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(replica,), daemon=True).start()

    def _connect(self):
        host, port = self._parts["host"], self._parts["port"]
        on_disk = host.startswith("/")
        db = socket.socket(socket.AF_UNIX if on_disk else socket.AF_INET)
        if db.connect_ex(f"{host}/.s.PGSQL.{port}" if on_disk else (host, int(port))):
            db.close()
            raise ConnectionRefusedError
        if not on_disk:
            db.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return db

    def _serve(self, replica):
        with suppress(OSError), replica, self._connect() as db:
            replica.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            deaf = threading.Event()
            answers = threading.Thread(target=self._answers, args=(db, replica, deaf), daemon=True)
            answers.start()
            try:
                with suppress(OSError):
                    self._requests(replica, db, deaf)
                if deaf.is_set():
                    answers.join(1)
                    self.over.set()
            finally:
                hang_up(db)
                answers.join()

    def _requests(self, replica, db, deaf):
        while data := replica.recv(1 << 20):
            if how := self._take(data):
                self._met.set()
            if how == "request":
                db.sendall(data[: len(data) // 2])
                self.over.set()
                return
            if how in ("answer", "late"):
                deaf.set()
            if how == "late":
                hang_up(replica)
                time.sleep(LATE_S)
            if how in ("hold", "reset"):
                self.release.wait()
            if how == "reset":
                replica.sendall(WARNING)
                replica.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                replica.close()
                self.over.set()
                return
            db.sendall(data)

    def _answers(self, db, replica, deaf):
        with suppress(OSError):
            while (data := db.recv(1 << 20)) and not (deaf.is_set() and data.endswith(COMMITTED)):
                replica.sendall(data)
        hang_up(replica)

    def _take(self, data):
        met = next((mark for mark in list(self._armed) if re.search(mark, data)), None)
        return self._armed.pop(met, None)


def hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
