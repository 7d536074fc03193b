"""Finding things in a tool's result, which may be JSON inside a string or an MCP text block."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from fuseone.trail.values import LENIENT, Json

_MCP_RESULT = frozenset({"content", "structuredContent", "isError", "resultType", "_meta"})
_INNER_LIST = re.compile(rb"\[(?<!:\[)(?<!: \[)")  # any bracket that does not open a member's value
_Members = dict[str, msgspec.Raw]


def unwrapped(result: Any, member: str | None = None) -> list[Any]:
    """What a result says, without its wrapping. A wrapper that has `member` is left as it is.

    Only the result itself is read as JSON, never a string within it, which a stranger may write.
    """
    if isinstance(result, dict) and member not in result and _is_mcp_result(result):
        return [] if result.get("isError") else _said(result, member)
    if _are_blocks(result) and member not in result[0]:
        return _in_blocks(result)
    return [_parsed(result)]


def _is_mcp_result(result: dict[str, Any]) -> bool:
    says = _are_blocks(result.get("content")) or "structuredContent" in result
    return says and result.keys() <= _MCP_RESULT


def _are_blocks(value: Any) -> bool:
    if not isinstance(value, list) or not all(isinstance(block, dict) for block in value):
        return False
    return all("type" in block for block in value) and any(map(_is_text, value))


def _is_text(block: dict[str, Any]) -> bool:
    plain = block.keys() <= {"type", "text", "id", "annotations", "_meta", "cache_control"}
    return plain and block["type"] == "text" and isinstance(block.get("text"), str)


def _said(result: dict[str, Any], member: str | None) -> list[Any]:
    structured = result.get("structuredContent")
    if not isinstance(structured, dict):
        blocks = result.get("content")
        return _in_blocks(blocks) if isinstance(blocks, list) and _are_blocks(blocks) else []
    # Structured content must be an object, so MCP's SDKs wrap anything else in one.
    if len(structured) == 1 and member not in structured:
        for wrapper in structured.keys() & {"result", "content"}:
            return [_parsed(structured[wrapper])]
    return [structured]


def _in_blocks(blocks: list[dict[str, Any]]) -> list[Any]:
    """Prose counts only where no block holds JSON, since it is then a remark on that."""
    values = [_parsed(block["text"]) for block in blocks if _is_text(block)]
    return [each for each in values if not isinstance(each, str)] or ["\n".join(values)]


def _parsed(value: Any) -> Any:
    if not isinstance(value, str) or not value.lstrip("\ufeff \t\r\n").startswith(("{", "[")):
        return value
    try:
        return LENIENT.decode(value.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return value


def items_within(result: Any, path: Sequence[str]) -> list[Any]:
    """The values at a dotted path. A list on the way, however nested, stands for its items.

    `*` stands for every member of an object.
    """
    found = list(_flattened(unwrapped(result, path[0] if path else None)))
    for member in path:
        objects = [item for item in found if isinstance(item, dict)]
        if member == "*":
            inner = [value for item in objects for value in item.values()]
        else:
            inner = [item[member] for item in objects if member in item]
        found = list(_flattened(inner))
    return found


class _Object(msgspec.Struct, gc=False):
    type: Any = None


class Items:
    """`items_within`, for a reader who wants a few. Parsing 10,000 records takes many times longer
    than finding where each one is, so those of a plain list are parsed only when asked for."""

    def __init__(self, result: Json, path: Sequence[str]) -> None:
        unparsed = _plain_list(result.raw, path)
        self._items = items_within(result.value, path) if unparsed is None else unparsed

    def __getitem__(self, position: int) -> Any:
        item = self._items[position]
        if isinstance(item, msgspec.Raw):
            item = self._items[position] = Json(bytes(item)).value
        return item


def _plain_list(text: bytes | msgspec.Raw, path: Sequence[str]) -> list[Any] | None:
    """None unless the path leads through objects to a flat list, with nothing to unwrap."""
    if "*" in path:
        return None
    try:
        for member in path:
            text = msgspec.json.decode(text, type=_Members)[member]
        items = msgspec.json.decode(text, type=list[msgspec.Raw])
        # Text blocks all have a `type`. Mostly neither they nor inner lists are possible.
        typed = items and not path and "type" in msgspec.json.decode(items[0], type=_Members)
        if typed or _INNER_LIST.search(bytes(text).lstrip(), 1):
            objects = msgspec.json.decode(text, type=list[_Object])
            if not path and "text" in [each.type for each in objects]:
                return None
        return items
    except (KeyError, msgspec.DecodeError, RecursionError):
        return None


def _flattened(values: list[Any]) -> Iterator[Any]:
    stack = values[::-1]
    while stack:
        value = stack.pop()
        if isinstance(value, list):
            stack += reversed(value)
        else:
            yield value
