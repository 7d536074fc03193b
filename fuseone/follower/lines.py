"""The feed as JSON lines. The place moves only after its lines are written."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from fuseone.follower.feed import Page
from fuseone.follower.place import Bookmark, Place


def _lines(page: Page) -> bytes:
    return b"\n".join([*page.steps, b""])


def write_to_stream(pages: Iterable[Page], bookmark: Bookmark, stream: IO[bytes]) -> None:
    """A crash between writing a page and saving the place repeats that page."""
    for page in pages:
        stream.write(_lines(page))
        stream.flush()
        bookmark.move(Place(page.next))


def append_to_file(pages: Iterable[Page], bookmark: Bookmark, path: Path) -> None:
    """Each step is written once, and the file only grows, since a shipper may be reading it.

    A cursor always leads to the same bytes. So whatever a crash left beyond the saved offset is
    the beginning of what comes next, and only the rest is added.
    """
    for page in pages:
        lines = _lines(page)
        with path.open("a+b") as file:  # each time, since it may have been rotated
            written = _written_already(file, lines, bookmark)
            file.write(lines[written:])
            file.flush()
            os.fsync(file.fileno())
        place = bookmark.place
        bookmark.move(Place(page.next, place.inode, place.offset + len(lines)))


def _written_already(file: IO[bytes], lines: bytes, bookmark: Bookmark) -> int:
    """If the file is another, or was changed by someone else, the place moves to its end."""
    place, status = bookmark.place, os.fstat(file.fileno())
    if status.st_ino == place.inode and status.st_size >= place.offset:
        there = os.pread(file.fileno(), len(lines), place.offset)
        if lines.startswith(there):
            return len(there)
    if status.st_size and os.pread(file.fileno(), 1, status.st_size - 1) != b"\n":
        file.write(b"\n")
        file.flush()
    bookmark.move(Place(place.after, status.st_ino, file.seek(0, os.SEEK_END)))
    return 0
