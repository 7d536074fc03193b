"""A pin is the digest of a tool's definition, as a person reviewed it."""

import copy
import json
from collections.abc import Iterator
from hashlib import sha256
from itertools import islice, permutations
from typing import Any

from fuseone.client.mcp.messages import Message

_DEFINING = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")
_SETS = ("required", "enum", "type")  # JSON Schema gives the order of these lists no meaning
SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_DATA = ("default", "const", "examples")
_MAX_BYTES_TRIED = 16 * 2**20


def definition_digest(tool: Message) -> str:
    """Covers all that a model is told about the tool."""
    definition = _defining_fields(tool)
    for _, members in _sets(definition):
        members.sort(key=_canonical)
    return _digest(definition)


def matches(tool: Message, pin: str) -> bool:
    """Release 1.0.0 digested lists in the server's order, so for its pins, orders are tried."""
    definition = _defining_fields(tool)
    if pin in (_digest(definition), definition_digest(tool)):
        return True
    most = _MAX_BYTES_TRIED // max(len(_canonical(definition)), 1000)
    lists = [(key, members) for key, members in _sets(definition) if len(members) > 1]
    # The loop goes through its last lists soonest, and `required` is what servers reorder.
    lists = sorted(lists, key=lambda each: each[0] == "required")[-16:]
    orders = _reorderings([members for _, members in lists])
    return any(_digest(definition) == pin for _ in islice(orders, most))


def _reorderings(lists: list[list[Any]]) -> Iterator[None]:
    """Puts the lists, in place, into each combination of orders in turn."""
    if not lists:
        yield
        return
    for order in permutations(lists[0]):
        lists[0][:] = order
        yield from _reorderings(lists[1:])


def _defining_fields(tool: Message) -> Message:
    return copy.deepcopy({name: tool[name] for name in _DEFINING if tool.get(name) is not None})


def _sets(definition: Message) -> list[tuple[str, list[Any]]]:
    found: list[tuple[str, list[Any]]] = []
    schemas = [definition.get("inputSchema"), definition.get("outputSchema")]
    for schema in schemas:  # which grows
        for key, value in sorted(schema.items()) if isinstance(schema, dict) else ():
            if key in _SETS and isinstance(value, list):
                found.append((key, value))
            elif key in SCHEMAS_BY_NAME and isinstance(value, dict):
                schemas += value.values()
            elif key not in _DATA:
                schemas += value if isinstance(value, list) else [value]
    return found


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _digest(definition: Message) -> str:
    return f"sha256:{sha256(_canonical(definition).encode()).hexdigest()}"
