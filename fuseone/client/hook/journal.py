"""What one session's hook processes tell each other, such as the calls not yet on record."""

from __future__ import annotations

import fcntl
import json
import os
import sys
import time

from fuseone.client.local import state_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

    from fuseone.client.answers import Body

# The same function as hashlib's, whose import loads OpenSSL.
sha256 = __import__("_sha2" if sys.version_info >= (3, 12) else "_sha256").sha256

_KEPT_S = 90 * 86_400


class Entry:
    """A call that Claude Code was let go on with."""

    def __init__(
        self,
        use: str,
        run: str,
        call: str,
        transcript: str | None,
        offset: int,
        prompt: Body | None = None,
        report: Body | None = None,
    ) -> None:
        self.use = use  # Claude Code's id for it
        self.run = run
        self.call = call  # the id of the question; empty where the Gate was never asked
        self.transcript = transcript
        self.offset = offset  # the transcript's size when it was asked about
        self.prompt = prompt  # where the user was asked: the question, approval and scope
        self.report = report  # what became of it, once that is known

    def but(self, **changes: Any) -> Entry:
        return Entry(**vars(self) | changes)


def digest(*parts: str) -> str:
    return str(sha256(json.dumps(parts).encode()).hexdigest()[:32])


def read_json(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return json.load(file)
    except FileNotFoundError:
        return None


def write_json(path: str, value: object) -> None:
    """A reader sees the old file or the new one, whole."""
    draft = f"{path}.{os.getpid()}.draft"
    with open(draft, "w") as file:
        file.write(json.dumps(value))
    os.replace(draft, path)


class Lock:
    """Parallel tool calls start parallel hooks, which must not both record one thing."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> Self:
        self._descriptor = os.open(self._path, os.O_RDONLY)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


class Journal:
    def __init__(self, url: str, session: str) -> None:
        self._folder = f"{state_folder('hook')}/{digest(url, session)}"
        os.makedirs(self._folder, 0o700, exist_ok=True)

    def write(self, entry: Entry) -> None:
        write_json(self._path(entry.use, "open"), vars(entry))

    def find(self, use: str) -> Entry | None:
        return _entry(self._path(use, "open"))

    def entries(self) -> list[Entry]:
        return [entry for path in self._paths(".open") if (entry := _entry(path))]

    def close(self, entry: Entry) -> None:
        open(self._path(entry.use, "closed"), "w").close()
        _remove(self._path(entry.use, "open"))

    def is_closed(self, use: str) -> bool:
        return os.path.exists(self._path(use, "closed"))

    def recall(self, name: str) -> Any:
        """A note about the session, or None."""
        return read_json(f"{self._folder}/{name}.json")

    def note(self, name: str, value: object) -> None:
        write_json(f"{self._folder}/{name}.json", value)

    def alone(self, job: str = "") -> Lock:
        path = f"{self._folder}/{job}"
        if job:
            open(path, "a").close()
        return Lock(path)

    def tidy(self) -> None:
        """Keeps only what a resumed session may still need."""
        for path in self._paths(".closed"):
            _remove(path)
        self.note("agent", None)

    def _paths(self, ending: str) -> list[str]:
        names = sorted(name for name in os.listdir(self._folder) if name.endswith(ending))
        return [f"{self._folder}/{name}" for name in names]

    def _path(self, use: str, state: str) -> str:
        return f"{self._folder}/{digest(use)}.{state}"


def unsent_results() -> int:
    """In all of this user's sessions."""
    folders = (entry.path for entry in os.scandir(state_folder("hook")) if entry.is_dir())
    paths = (f"{each}/{name}" for each in folders for name in os.listdir(each))
    entries = (_entry(path) for path in paths if path.endswith(".open"))
    return sum(1 for entry in entries if entry and entry.report)


def forget_old_sessions() -> None:
    import shutil

    for folder in os.scandir(state_folder("hook")):
        if folder.is_dir() and folder.stat().st_mtime < time.time() - _KEPT_S:
            shutil.rmtree(folder, ignore_errors=True)


def _entry(path: str) -> Entry | None:
    fields = read_json(path)
    return Entry(**fields) if fields else None


def _remove(path: str) -> None:
    if os.path.exists(path):
        os.remove(path)
