"""JSON-RPC messages, as far as a relay has to understand them."""

import json
import math
from typing import Any, NoReturn

Message = dict[str, Any]
Id = str | int

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
MAX_MESSAGE_BYTES = 256 * 2**20

_ENVELOPE = ("jsonrpc", "id", "method", "params", "result", "error")
_JUDGED = ("name", "arguments", "uri")


class ProtocolError(Exception):
    def __init__(self, code: int, text: str, id: Id | None = None) -> None:
        super().__init__(text)
        self.reply = error(id, code, text)


class Undelivered(dict[str, Any]):
    """An error in answer to a request that certainly never reached a tool."""


class NewSession(dict[str, Any]):
    """Not a message, but the notice that a remote server's session had to be replaced."""


def encode(message: Message) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def _refuse_number(text: str) -> NoReturn:
    raise ValueError(f"{text[:20]} is not a finite number")


def _finite(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _refuse_number(text)


def from_client(data: bytes) -> Message:
    """The server gets this value written out again, so it reads just what the Gate judged."""
    try:
        parsed = json.loads(data, parse_constant=_refuse_number, parse_float=_finite)
    except (ValueError, RecursionError) as cause:
        raise ProtocolError(PARSE_ERROR, f"The message is not JSON: {cause}") from None
    if not isinstance(parsed, dict):
        raise ProtocolError(INVALID_REQUEST, "Send one JSON-RPC object at a time, not a batch.")
    message = {name: parsed[name] for name in _ENVELOPE if name in parsed}
    if "method" in message:
        _check_request(message)
    return message


def _check_request(message: Message) -> None:
    id, given = message.get("id"), message.get("params")
    if "id" in message and type(id) not in (str, int):
        raise ProtocolError(INVALID_REQUEST, "An id is a string or an integer.")
    if not isinstance(message["method"], str) or not isinstance(given, dict | None):
        raise ProtocolError(INVALID_REQUEST, "`method` is a string and `params` an object.", id)
    for name in given or ():
        # Some JSON libraries match names in any letter case.
        if name not in _JUDGED and name.casefold() in _JUDGED:
            raise ProtocolError(INVALID_PARAMS, f"Write {name!r} in lower case.", id)


def member(value: object, name: str) -> Message:
    """The object under `name`, or an empty one."""
    found = value.get(name) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def meta(message: Message) -> Message:
    return member(member(message, "params"), "_meta")


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def is_stateless(request: Message) -> bool:
    """Whether it follows revision 2026-07-28 or a later one, which have no handshake."""
    return VERSION_KEY in meta(request)


def error(id: Id | None, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}


def notification(method: str, params: Message) -> Message:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def cancellation(id: Id) -> Message:
    return notification("notifications/cancelled", {"requestId": id})


def tool_result(request: Message, result: Message) -> Message:
    kind = {"resultType": "complete"} if is_stateless(request) else {}
    return {"jsonrpc": "2.0", "id": request["id"], "result": {**result, **kind}}


def text_block(text: str) -> Message:
    return {"type": "text", "text": text}


def tools_of(result: Message) -> list[Message]:
    """The well-formed definitions in a `tools/list` result."""
    tools = result.get("tools")
    listed = tools if isinstance(tools, list) else []
    return [tool for tool in listed if isinstance(tool, dict) and type(tool.get("name")) is str]
