"""What the Gate cannot see of this machine: Claude Code's own folders, and a command's links."""

from __future__ import annotations

import os
from itertools import pairwise

from fuseone.client.hook.transcripts import session_folder
from fuseone.client.local import locate, real_places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fuseone.client.answers import Body

_MAX_LINKS = 200
_MAX_NAMES = 500
_MAX_PATH_LENGTH = 4096
_MAX_LINE_LENGTH = 16_384
_AS_WORDS = str.maketrans(";&|<>()=", " " * 8, "\"'\\\0")


def local_of(event: Body, tool: Body, workspace: str | None, *sessions: str) -> Body:
    """A call's `local`. `sessions` are this one and those that it was forked from."""
    arguments, base = event["tool_input"], event.get("cwd")
    local = locate(arguments, tool.get("paths", ()), base, workspace)
    if tool.get("folders"):
        known, text = _folders(event, workspace, sessions), repr(arguments) + str(base)
        # Nearly all calls stay in the project, and `local` is stored with each one.
        named = {name: [at for at in known.get(name, ()) if at in text] for name in tool["folders"]}
        local["folders"] = {name: _spellings(found) for name, found in named.items() if found}
    line = arguments.get(tool.get("shell"))
    if isinstance(line, str) and isinstance(base, str):
        local["links"] = _links(line, base, workspace)
        if "grep" in line or "rg " in line or "diff " in line:
            local["listings"] = _listing(workspace or base)
    return {name: value for name, value in local.items() if value}


def _folders(event: Body, workspace: str | None, sessions: tuple[str, ...]) -> dict[str, list[str]]:
    """Other sessions' outputs are left out, since they may hold what this one has not read."""
    config = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    project = os.path.dirname(session_folder(event) or "")
    names = {os.path.basename(project), _folder_name(workspace or "")} - {""}
    temporary = {os.environ.get(name) or "/tmp" for name in ("CLAUDE_CODE_TMPDIR", "TMPDIR")}
    scratch = [
        f"{root}/claude-{os.getuid()}/{name}"
        for root in _spellings([each.rstrip("/") for each in temporary])
        for name in sorted(names)
    ]
    stores = [*scratch, project] if project else scratch
    return {
        "notes": [
            f"{config.rstrip('/')}/plans",
            *([f"{project}/memory"] if project else []),
            *(f"{store}/{session}/scratchpad" for store in scratch for session in sessions),
        ],
        "outputs": [
            *(f"{store}/{session}" for store in stores for session in sessions),
            *(f"{store}/tasks" for store in scratch),
        ],
    }


def _folder_name(project: str) -> str:
    return "".join(each if each.isascii() and each.isalnum() else "-" for each in project)


def _spellings(folders: list[str]) -> list[str]:
    return sorted({*folders, *map(os.path.realpath, folders)})


def _links(line: str, base: str, workspace: str | None) -> dict[str, str]:
    """Where each word leads that, read as a path, passes through a symbolic link."""
    words = line[:_MAX_LINE_LENGTH].translate(_AS_WORDS).split()
    entered = [after for word, after in pairwise(words) if word in ("cd", "-C")]
    bases = [base, *(os.path.join(base, folder) for folder in entered[:4])]
    links: dict[str, str] = {}
    for path in dict.fromkeys(os.path.join(each, word) for word in words for each in bases):
        exists = os.path.lexists(path) or os.path.isdir(os.path.dirname(path))
        if exists and len(path) < _MAX_PATH_LENGTH and len(links) < _MAX_LINKS:
            written = os.path.normpath(path)
            for real in set(real_places(path, base, workspace)) - {written}:
                links[written] = real
    return links


def _listing(folder: str) -> dict[str, list[str]]:
    names = sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else None
    return {folder: names} if names is not None and len(names) <= _MAX_NAMES else {}
