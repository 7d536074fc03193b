"""`records`: how a tool's result gives the records that conditions look up by kind and key."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fuseone.policy.conditions import RecordKey, read_record_key
from fuseone.policy.diagnostics import quoted
from fuseone.policy.nodes import Node

KIND = "[a-z][a-z0-9_]{0,63}"

_SOURCE_KEYS = {
    "key": {"type": "string", "description": "CEL over `it`, the record, and `args`."},
    "within": {"type": "string", "description": "The dotted path from the result to its records."},
}
_SOURCE = {
    "type": "object",
    "properties": _SOURCE_KEYS,
    "required": ["key"],
    "additionalProperties": False,
}
SCHEMA: dict[str, Any] = {
    "type": "object",
    "propertyNames": {"pattern": f"^{KIND}$"},
    "additionalProperties": {"anyOf": [_SOURCE, {"type": "array", "items": _SOURCE}]},
}


@dataclass(frozen=True, slots=True)
class RecordSource:
    kind: str
    key: RecordKey | None  # absent only in a pack with errors
    within: tuple[str, ...]


def read_records(node: Node) -> tuple[RecordSource, ...]:
    sources = []
    for kind, given in node.entries():
        if not re.fullmatch(KIND, kind):
            hint = "write one lower-case word, such as order or gift_card"
            given.key.error(f"{quoted(kind)} is not a kind of record", hint)
        sources += [_source(kind, each) for each in (given.items() if given.is_list else [given])]
    return tuple(sources)


def _source(kind: str, node: Node) -> RecordSource:
    key, within = node.get("key"), node.get("within")
    if node.is_mapping:
        node.allow_keys(_SOURCE_KEYS)
    if key is None:
        node.key.error("a record needs a 'key'", f"write it as {kind}: {{key: it.id}}")
    path = within.text() if within else None
    expression = read_record_key(key) if key else None
    return RecordSource(kind, expression, tuple(path.split(".")) if path else ())


def check_origins(tools: Iterable[tuple[str, Node]], external: Mapping[str, bool]) -> None:
    """If strangers could write a record of a kind, they could replace a trusted one."""
    first: dict[str, str] = {}
    for name, node in tools:
        records = node.get("records")
        for kind, given in records.entries() if records and records.is_mapping else ():
            other = first.setdefault(kind, name)
            if external[other] != external[name]:
                outside, own = (name, other) if external[name] else (other, name)
                given.key.error(
                    f"records of the kind {quoted(kind)} come from the external tool "
                    f"{quoted(outside)} and also from {quoted(own)}",
                    "outside content could replace a trusted record: give each its own kind",
                )
