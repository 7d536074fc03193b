"""Reading what a server writes, which is often less tidy than the protocol says.

An answer that is dropped leaves its client waiting for ever. So whatever can be read is passed on
in proper form, and an answer that cannot be read becomes an error.
"""

import json
import math
import re
from contextlib import suppress
from typing import Any

from fuseone.client.mcp import messages
from fuseone.client.mcp.messages import Message

_UNREADABLE = "The MCP server's answer could not be read."
_SURROGATE = re.compile(r"\\ud[89a-f]", re.IGNORECASE)
_START = re.compile(r'\{\s*"(?:jsonrpc|id|result|error|method)"\s*:')
_NEXT_LINE = re.compile(r"\n(?=[^\s}\]])")
_ID = r'"id"\s*:\s*(-?\d{1,20}|"[^"\\]{0,200}")'
_VERSION = r'"jsonrpc"\s*:\s*"2.0"'
# Only at either end of a message, since an `id` between them may be part of the result.
_FIRST_ID = re.compile(rf"\{{\s*(?:{_VERSION}\s*,\s*)?{_ID}")
_LAST_ID = re.compile(rf"{_ID}\s*(?:,\s*{_VERSION}\s*)?\}}\s*$")
_ANSWER = re.compile(r'"(?:result|error)"\s*:')


def _number(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


# As JavaScript writes them: NaN and the infinities are null.
_decode = json.JSONDecoder(strict=False, parse_float=_number, parse_constant=_number).raw_decode


def as_text(data: bytes | bytearray) -> str:
    return data.decode("utf-8-sig", errors="replace")


def parse_whole(text: str) -> list[Message] | None:
    """The messages of a text that is one message or one batch, and nothing else."""
    text = text.strip()
    with suppress(ValueError, RecursionError):
        value, end = _read(text, 0)
        if end == len(text):
            found = map(_tidied, value if isinstance(value, list) else [value])
            return [message for message in found if message]
    return None


def salvage(text: str, *, more_may_come: bool) -> tuple[list[Message], str]:
    """The messages among other output, and the start of one that is not whole yet."""
    found: list[Message] = []
    at = 0
    while start := _START.search(text, at):
        try:
            value, end = _read(text, start.start())
        except (ValueError, RecursionError) as error:
            if more_may_come and _ends_early(error, text):
                return found, text[start.start() :]
            # What is nested in a broken message is never taken for a message itself.
            after = _NEXT_LINE.search(text, start.start())
            end = after.start() if after else len(text)
            value = _error_for(text[start.start() : end])
        message = _tidied(value)
        in_a_log_line = start.start() not in (0, at) and text[start.start() - 1] != "\n"
        # A server that logs what it receives must not seem to send the same requests back.
        if message and not (in_a_log_line and "method" in message):
            found.append(message)
        at = end
    opening = re.search(r'\{\s*(?:"\w*"?\s*)?$', text[max(at, len(text) - 100) :])
    return found, opening[0] if opening and more_may_come else ""


def _read(text: str, start: int) -> tuple[Any, int]:
    value, end = _decode(text, start)
    if _SURROGATE.search(text, start, end):  # half a pair makes many clients drop the message
        value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value, end


def _ends_early(error: Exception, text: str) -> bool:
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated string") or error.pos >= len(text.rstrip()) - 5


def _error_for(broken: str) -> Message | None:
    id = _FIRST_ID.match(broken) or _LAST_ID.search(broken[-400:])
    if not _ANSWER.search(broken[:400]) or not (id or '"jsonrpc"' in broken[:400]):
        return None
    return messages.error(id[1].strip('"') if id else None, messages.INTERNAL_ERROR, _UNREADABLE)


def _tidied(value: object) -> Message | None:
    if not isinstance(value, dict):
        return None
    id = value.get("id")
    id = int(id) if isinstance(id, float) and id.is_integer() else id
    if isinstance(value.get("method"), str):
        return value | {"jsonrpc": "2.0"}
    has_outcome = "result" in value or "error" in value
    if not (has_outcome and "id" in value) and "jsonrpc" not in value:
        return None  # a log line in JSON
    error, result = value.get("error"), value.get("result")
    if error is not None:
        fields = error if isinstance(error, dict) else {"message": error}
        code = fields["code"] if type(fields.get("code")) is int else messages.INTERNAL_ERROR
        error = fields | {"code": code, "message": str(fields.get("message", ""))}
        return {"jsonrpc": "2.0", "id": id, "error": error}
    if has_outcome and isinstance(result, dict | None):
        return {"jsonrpc": "2.0", "id": id, "result": result or {}}
    return messages.error(id, messages.INTERNAL_ERROR, _UNREADABLE)
