"""The file in which a follower keeps its place."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from fuseone.follower.retrying import FollowerError


class Place(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    after: str  # the feed's cursor
    # Where steps go to a file: which file, and where in it the steps after the cursor begin.
    inode: int = 0
    offset: int = 0


class Bookmark:
    """Without a path, the place lasts only as long as the process."""

    def __init__(self, path: Path | None, start: str) -> None:
        self._path = path
        self.place = _read(path) if path and path.exists() else Place(start)

    def move(self, place: Place) -> None:
        """After a crash the file holds the old place or the new one."""
        if self._path and place != self.place:
            draft = self._path.with_name(f"{self._path.name}.new")
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(place) + b"\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        self.place = place


def _read(path: Path) -> Place:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Place)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FollowerError(f"{path} is not a cursor's file: {error}.") from None


@contextmanager
def bookmark_at(path: Path | None, start: str) -> Iterator[Bookmark]:
    """`start` is the cursor to begin with if no place is saved."""
    if path is None:
        yield Bookmark(None, start)
        return
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FollowerError(f"Another follower is using {path}.") from None
        yield Bookmark(path, start)
