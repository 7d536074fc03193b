"""Who wrote a prompt. Claude Code submits other agents' messages, and the prompts that the model
scheduled, through the event for what the user types."""

import re
from typing import Literal

from fuseone.client.answers import Body
from fuseone.client.hook.journal import Lock, digest, read_json, write_json
from fuseone.client.local import state_folder

_MAX_SCHEDULED = 2000
_OF_PEOPLE = (None, "user", "sdk")
_FROM_THIS_SESSION = r"\s*<(?:task-notification|agent-message)[\s>]"
_FROM_OUTSIDE = r"<(?:cross-session-message|teammate-message|channel)[\s>]"
_ANY_FRAME = r"<(?:[a-z]+-)+(?:message|notification|event|task|reminder)[\s>]"


def author_of(event: Body, prompt: str) -> Literal["person", "session", "outsider"]:
    source = event.get("source")
    if re.match(_FROM_THIS_SESSION, prompt) and not re.search(_FROM_OUTSIDE, prompt):
        return "session"
    if source == "poll_event" or re.search(_FROM_OUTSIDE, prompt):
        return "outsider"
    if source not in _OF_PEOPLE or re.search(_ANY_FRAME, prompt):
        return "session"
    scheduled = set(read_json(_scheduled_file()) or ())
    return "person" if scheduled.isdisjoint(_marks(prompt)) else "session"


def note_scheduled(prompt: str) -> None:
    """For all of the user's sessions, since a scheduled prompt can outlive the one that set it."""
    with Lock(state_folder("hook")):
        known = [*(read_json(_scheduled_file()) or ()), *_marks(prompt)[:1]]
        write_json(_scheduled_file(), list(dict.fromkeys(reversed(known)))[:_MAX_SCHEDULED][::-1])


def _scheduled_file() -> str:
    return f"{state_folder('hook')}/scheduled.json"


def _marks(prompt: str) -> list[str]:
    """One for each line, since prompts that fall due together are joined."""
    lines = [" ".join(line.split()) for line in prompt.splitlines() if line.strip()]
    return [digest(line) for line in lines]
