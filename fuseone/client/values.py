"""Python values as JSON: exactly for what the Gate judges, and by any means for what it records."""

import base64
import dataclasses
import json
import math
from collections.abc import Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from fuseone.client.errors import FuseOneError

_MAX_NESTING = 90  # the Gate takes 100 levels, of which a request's own fields use a few
_MAX_INTEGER_BITS = 14_000  # Python will not print a longer one
_TEXTUAL = (PurePath, UUID, timedelta)


def exact(value: object) -> Any:
    """The value as JSON in which equal values are equal and different ones differ."""
    return _Conversion(strict=True).of(value)


def recordable(value: object) -> tuple[Any, bool]:
    """The value as JSON, and whether anything had to be converted. It never raises."""
    conversion = _Conversion(strict=False)
    try:
        return conversion.of(value), conversion.converted
    except Exception:  # a value's own methods may raise anything, and the tool has already run
        return _described(value), True


def _described(value: object) -> str:
    try:
        return repr(value)
    except Exception:
        return f"<{type(value).__name__}>"


class _Conversion:
    def __init__(self, *, strict: bool) -> None:
        self.strict = strict
        self.converted = False

    def of(self, value: object, depth: int = 0) -> Any:
        if depth > _MAX_NESTING:
            raise FuseOneError(f"a value nests more than {_MAX_NESTING} levels deep")
        if type(value) is dict:
            return self._members(value, depth + 1)
        if _is_scalar(value):
            return value
        if isinstance(value, Mapping):
            return self._members(value, depth + 1)
        if isinstance(value, list | tuple):
            return [self.of(item, depth + 1) for item in value]
        self.converted = True
        if isinstance(value, Set):
            return sorted((self.of(item, depth + 1) for item in value), key=json.dumps)
        return self.of(self._simpler(value), depth + 1)

    def _members(self, mapping: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        members = {}
        for key, item in mapping.items():
            name = key if type(key) is str else self._key(key, depth)
            members[name] = item if type(item) is str else self.of(item, depth)
        if len(members) < len(mapping):
            raise FuseOneError("two keys of one mapping are the same as JSON")
        return members

    def _key(self, key: object, depth: int) -> str:
        self.converted |= not isinstance(key, str)
        name = self.of(key, depth)
        return name if isinstance(name, str) else json.dumps(name)

    def _simpler(self, value: object) -> object:
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, Decimal) and value.is_finite():
            return _number(value)
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, _TEXTUAL):
            return str(value)
        if isinstance(value, bytes | bytearray):
            return {"base64": base64.b64encode(value).decode()}
        if (fields := _fields(value)) is not None:
            return fields
        if self.strict:
            kind = value if isinstance(value, float | Decimal) else f"a {type(value).__name__}"
            raise FuseOneError(f"{kind} has no JSON form, so the Gate cannot judge it")
        return _described(value)


def _is_scalar(value: object) -> bool:
    if isinstance(value, int):
        return value.bit_length() < _MAX_INTEGER_BITS
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str)


def _number(value: Decimal) -> int | float | str:
    """A number where one says the same, so that rules can compare it."""
    if Decimal(repr(float(value))) == value:
        return float(value)
    return int(value) if value == value.to_integral_value() else str(value)


def _fields(value: Any) -> object:
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        # Pydantic's JSON mode would turn a Decimal into a string, which rules cannot compare.
        return value.model_dump(by_alias=True)
    if hasattr(type(value), "unicode_string"):  # Pydantic's URL types
        return value.unicode_string()
    return None
