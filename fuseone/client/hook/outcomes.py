"""What became of a call, from Claude Code's events and, where it sends none, its transcript.

No event follows a declined prompt, and none follows a tool that was cut off either. So silence
never counts as "did not run": only Claude Code's own marks or words for a refusal do.
"""

import json
import re
from typing import Any

from fuseone.client.answers import Body
from fuseone.client.hook.journal import Entry
from fuseone.client.hook.transcripts import result_of
from fuseone.client.reports import failure

DECLINED = "declined"
UNREPORTED = "unreported"
_REFUSAL = (
    r"The user doesn't want to (proceed with this tool use|take this action)"
    r"|User rejected tool use"
    r"|Permission (to use .* has been|for this (tool use|action) (was|has been)) denied"
    r"|PreToolUse:\S+ hook error"
    r"|FuseOne: "  # the hook's own question, given back where there is nobody to put it to
)


def reported(event: Body) -> Body:
    """The report for a PostToolUse, PostToolUseFailure or PermissionDenied event."""
    if event["hook_event_name"] == "PostToolUse":
        return {"result": json.loads(json.dumps(event.get("tool_response")), parse_constant=str)}
    if event["hook_event_name"] == "PermissionDenied":
        return failure(DECLINED, event.get("reason"), no_effect=True)
    error = str(event.get("error", ""))
    if event.get("is_interrupt"):
        return failure("interrupted", error)
    # A command that ran to its end has a known outcome, whatever its exit code.
    if re.match(r"Exit code \d+", error) and "Command timed out" not in error:
        return {"result": error}
    return failure("tool_failed", error)


def transcribed(entry: Entry) -> Body | None:
    """The report for a call whose end only the transcript shows, if it does yet."""
    if not (ending := result_of(entry)):
        return None
    row, block = ending
    if block.get("is_error"):
        return _failure_in(row, _text(block.get("content")))
    return {"result": block.get("content"), "converted": True}


def _failure_in(row: Body, text: str) -> Body:
    ended, permission = row.get("toolCallEnded"), row.get("permissionDecision")
    answer = permission.get("decision") if isinstance(permission, dict) else None
    # A call that is stopped while it runs has the marks and the words of a refusal too.
    if ended == "stopped_during_run" or "stopped while running" in text:
        return failure("interrupted", text)
    if answer == "reject" or ended == "stopped_before_run" or row.get("toolDenialBeforeRun"):
        return failure(DECLINED, text, no_effect=True)
    if answer == "accept":
        return failure("tool_failed", text)
    if ended is None and (row.get("toolDenialKind") or re.match(_REFUSAL, text, re.DOTALL)):
        return failure(DECLINED, text, no_effect=True)
    return failure(UNREPORTED, text)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return str(content)
