"""Pieces of the JSON Schema that editors check a policy file against."""

from typing import Any

TEXT = {"type": "string"}
TEXTS = {"type": ["string", "array"], "items": TEXT}
FLAG = {"type": "boolean"}


def object_with(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    """It may have no other keys."""
    needed = {"required": list(required)} if required else {}
    return {"type": "object", "properties": properties, **needed, "additionalProperties": False}


def mapping_of(value: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": value}


def one_or_more(item: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [item, {"type": "array", "items": item}]}
