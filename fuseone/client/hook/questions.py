"""An event about a call, as a question to the Gate."""

from __future__ import annotations

import os

from fuseone.client.hook.journal import Entry
from fuseone.client.hook.places import local_of
from fuseone.client.hook.transcripts import participant, size_of, transcript_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fuseone.client.answers import Body

INLINE = "PreSkillShellCommand"
QUESTIONS = ("PreToolUse", INLINE)
ENDINGS = ("PostToolUse", "PostToolUseFailure", "PermissionDenied")
SCHEDULERS = ("CronCreate", "ScheduleWakeup")
_UNATTENDED_MODES = ("bypassPermissions", "dontAsk")


def workspace_of(event: Body) -> str | None:
    return os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd")


def entry_for(event: Body, run: str, call: str) -> Entry:
    transcript = transcript_of(event)
    return Entry(event["tool_use_id"], run, call, transcript, size_of(transcript))


def question_for(event: Body, tool: Body, self_approval: bool, origins: list[str]) -> Body:
    """`tool` is the Gate's description of it; `origins` are the sessions that this one forked."""
    local = local_of(event, tool, workspace_of(event), event["session_id"], *origins)
    question = {"tool": event["tool_name"], "arguments": event["tool_input"], "local": local}
    if subagent := event.get("agent_id"):
        question["participant"] = participant(subagent)
    inline = event["hook_event_name"] == INLINE
    if self_approval and not inline and event.get("permission_mode") not in _UNATTENDED_MODES:
        question["prompts"] = True
    return question
