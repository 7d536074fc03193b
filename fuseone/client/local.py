"""What only a program beside the tool can see, and where such a program keeps its own state."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from fuseone.client.answers import Body


DEFAULT_URL = "http://127.0.0.1:8400"


def gate_url(given: str | None) -> str:
    return (given or os.environ.get("FUSEONE_URL") or DEFAULT_URL).strip().rstrip("/")


def locate(
    arguments: Mapping[str, object], names: Iterable[str], base: str | None, workspace: str | None
) -> Body:
    """A call's `local`: where each path argument leads once symbolic links are followed."""
    resolved = {}
    for name in names:
        value = arguments.get(name)
        paths = value if isinstance(value, list) else [value]
        if real := [place for path in paths for place in real_places(path, base, workspace)]:
            resolved[name] = real
    return {**({"base": base} if base else {}), **({"resolved": resolved} if resolved else {})}


def real_places(written: object, base: str | None, workspace: str | None) -> list[str]:
    if not isinstance(written, str) or not written or "\0" in written:
        return []  # the Gate refuses what is not a path
    path = os.path.join(base or "", written)
    if not os.path.isabs(path):
        return []
    # The system follows a link before it applies `..`, and many programs after. Both must pass.
    places = {os.path.realpath(path), os.path.realpath(os.path.normpath(path))}
    if workspace and _is_within(path, workspace):
        places = {_respelled(place, workspace) for place in places}
    return sorted(places)


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _respelled(place: str, workspace: str) -> str:
    """The workspace may itself be behind a link, and the Gate knows it only as it was written."""
    real = os.path.realpath(workspace)
    if not _is_within(place, real):
        return place
    return os.path.normpath(os.path.join(workspace, os.path.relpath(place, real)))


def state_folder(name: str) -> str:
    """A folder that only this user can read."""
    home = (os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) + "/fuseone"
    for folder in (home, f"{home}/{name}"):
        os.makedirs(folder, 0o700, exist_ok=True)
    return folder
