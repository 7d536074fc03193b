"""Claude Code's transcripts: one JSON row a line. The format is not a published one."""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from fuseone.client.answers import Body
    from fuseone.client.hook.journal import Entry


def session_folder(event: Body) -> str | None:
    """Where a session keeps its long outputs and its subagents' transcripts."""
    path = event.get("transcript_path")
    return path.removesuffix(".jsonl") if isinstance(path, str) and path else None


def transcript_of(event: Body) -> str | None:
    """A subagent's events name the main transcript, but its calls end in its own."""
    folder, agent = session_folder(event), event.get("agent_id")
    if not (folder and agent):
        return event.get("transcript_path") if folder else None
    name = f"agent-{agent}.jsonl"
    usual = f"{folder}/subagents/{name}"
    if os.path.exists(usual):
        return usual
    return next((path for path in subagent_transcripts(event) if path.endswith(name)), usual)


def subagent_transcripts(event: Body) -> Iterator[str]:
    if folder := session_folder(event):
        for parent, _, names in os.walk(f"{folder}/subagents"):
            yield from (f"{parent}/{name}" for name in sorted(names) if name.endswith(".jsonl"))


def size_of(transcript: str | None) -> int:
    return os.path.getsize(transcript) if transcript and os.path.isfile(transcript) else 0


def rows(transcript: str | None, offset: int, *marks: bytes) -> Iterator[tuple[Body, int]]:
    """The rows after an offset that hold one of the marks, each with the offset past it."""
    if not (transcript and os.path.isfile(transcript)):
        return
    with open(transcript, "rb") as lines:
        lines.seek(offset)
        for line in lines:
            offset += len(line)
            if any(mark in line for mark in marks):
                try:
                    row = json.loads(line)
                except ValueError:  # the last line may be half written
                    continue
                if isinstance(row, dict):
                    yield row, offset


def message_of(row: Body) -> Body:
    message = row.get("message")
    return message if isinstance(message, dict) else {}


def blocks_of(row: Body) -> list[Body]:
    content = message_of(row).get("content")
    return [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []


def result_of(entry: Entry) -> tuple[Body, Body] | None:
    """The row, and the block in it, that end a call."""
    for row, _ in rows(entry.transcript, entry.offset, entry.use.encode()):
        for block in blocks_of(row):
            if block.get("type") == "tool_result" and block.get("tool_use_id") == entry.use:
                return row, block
    return None


def origin_of(row: Body, session: str) -> str | None:
    """The other session that a row was copied from, when this one was forked."""
    forked = row.get("forkedFrom")
    parent = forked.get("sessionId") if isinstance(forked, dict) else None
    named = (row.get("requestSessionId"), parent, row.get("sessionId"))
    return next((each for each in named if isinstance(each, str) and each != session), None)


def participant(subagent: str) -> str:
    kept = (each if each.isascii() and each.isalnum() else "-" for each in subagent[:100])
    return f"subagent-{''.join(kept)}"
