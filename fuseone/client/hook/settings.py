"""The hook's entries in Claude Code's settings files."""

import json
import math
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fuseone.client.answers import Body
from fuseone.client.errors import FuseOneError
from fuseone.client.hook.options import Options
from fuseone.client.hook.questions import ENDINGS, QUESTIONS

# Without `onFailure`, a hook that cannot even start would let these run.
GUARDING_EVENTS = QUESTIONS
_TOOL_EVENTS = (*GUARDING_EVENTS, *ENDINGS)
EVENTS = (*_TOOL_EVENTS, "UserPromptSubmit", "SessionStart", "Stop", "SubagentStop", "SessionEnd")
_HOST_PATIENCE = 3  # Claude Code waits this many times as long as the hook does


def managed_file() -> Path:
    mac = sys.platform == "darwin"
    folder = "/Library/Application Support/ClaudeCode" if mac else "/etc/claude-code"
    return Path(folder, "managed-settings.json")


def user_file() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json")


def settings(options: Options) -> Body:
    # Claude Code's PATH need not be this shell's.
    program = Path(sys.argv[0]).absolute()
    start = [sys.executable, "-P", "-m", "fuseone"] if program.suffix == ".py" else [str(program)]
    command = shlex.join([*start, "hook", *options.as_words()])
    timeout = math.ceil(options.timeout * _HOST_PATIENCE)
    hooks = {}
    for event in EVENTS:
        hook = {"type": "command", "command": command, "timeout": timeout}
        hook |= {"onFailure": "block"} if event in GUARDING_EVENTS else {}
        hooks[event] = [{**({"matcher": "*"} if event in _TOOL_EVENTS else {}), "hooks": [hook]}]
    return {"hooks": hooks}


def command_words(hook: object) -> tuple[str, list[str]] | None:
    """The program and the options of an entry that starts this hook."""
    try:
        words = shlex.split(str(hook.get("command"))) if isinstance(hook, dict) else []
    except ValueError:
        return None
    for position, word in enumerate(words[:-1]):
        if Path(word).name == "fuseone" and words[position + 1] == "hook":
            return words[0], words[position + 2 :]
    return None


def own_entries(document: Body) -> Iterator[tuple[str, Body, Body]]:
    """The event, group and entry of each place where settings start this hook."""
    for event, groups in document.get("hooks", {}).items():
        for group in groups:
            yield from ((event, group, hook) for hook in group["hooks"] if command_words(hook))


def without_hook(document: Body) -> Body:
    kept = {}
    for event, groups in document.get("hooks", {}).items():
        others = (
            {**group, "hooks": [hook for hook in group["hooks"] if not command_words(hook)]}
            for group in groups
        )
        kept[event] = [group for group in others if group["hooks"]]
    rest = {**document, "hooks": {event: groups for event, groups in kept.items() if groups}}
    return {key: value for key, value in rest.items() if value or key != "hooks"}


def with_hook(document: Body, options: Options) -> Body:
    rest = without_hook(document)
    hooks = rest.get("hooks", {})
    for event, groups in settings(options)["hooks"].items():
        hooks[event] = [*hooks.get(event, ()), *groups]
    return {**rest, "hooks": hooks}


def read_settings(path: Path) -> Body:
    try:
        document = json.loads(path.read_text("utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise FuseOneError(f"{path} is not valid JSON ({error}), so it was left alone") from None
    if not (isinstance(document, dict) and _is_well_formed(document.get("hooks", {}))):
        raise FuseOneError(f"{path} is not in the form of Claude Code's settings")
    return document


def _is_well_formed(hooks: Any) -> bool:
    return isinstance(hooks, dict) and all(
        isinstance(groups, list)
        and all(isinstance(each, dict) and isinstance(each.get("hooks"), list) for each in groups)
        for groups in hooks.values()
    )


def write_settings(path: Path, document: Body) -> None:
    path = path.resolve()  # it may be a link into a repository of dotfiles
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.draft")
    draft.touch(0o600 if path.exists() else 0o644)
    draft.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", "utf-8")
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)
