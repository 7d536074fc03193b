"""Writing a draft into the pack's folder, which stays the source of truth."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fuseone import shipped
from fuseone.gate.errors import ConflictError
from fuseone.store import locks


def is_writable(folder: Path) -> bool:
    """A pack that ships with FuseOne counts as read-only, since an upgrade replaces it."""
    if folder.resolve().is_relative_to(shipped.POLICIES.resolve()):
        return False
    # The mode is asked too, because root may write where its owner has said that nobody should.
    return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & 0o222)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps two saves apart, from any process. The lock leaves no file behind."""
    with ExitStack() as held:
        try:
            held.enter_context(locks.locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise ConflictError("pack_busy", "Someone else is saving. Try again.") from None
        yield


@contextmanager
def replacing(folder: Path, texts: Mapping[str, str]) -> Iterator[None]:
    """Writes the texts aside, and moves them into place if the block ends well.

    So a full disk changes nothing, and no reader sees half a file. An empty text removes its file.
    """
    targets = {name: (folder / name).resolve() for name, text in texts.items() if text}
    asides = {name: path.with_name(f".{path.name}.saving") for name, path in targets.items()}
    try:
        for name, target in targets.items():
            _write_like(target, asides[name], texts[name])
        yield
        for name in texts:
            if name in targets:
                asides[name].replace(targets[name])
            else:
                (folder / name).unlink(missing_ok=True)
    finally:
        for aside in asides.values():
            aside.unlink(missing_ok=True)


def _write_like(model: Path, path: Path, text: str) -> None:
    """Keeps the model's line endings and mode, so that version control shows only the edit."""
    newline = "\r\n" if model.exists() and b"\r\n" in model.read_bytes() else "\n"
    with path.open("w", encoding="utf-8", newline=newline) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    if model.exists():
        shutil.copymode(model, path)
