"""A tool's JSON Schema, checked against a model's arguments in bounded time.

The validator's yes or no is quick on a recursive schema, but its errors list every way in which
each branch failed, which is exponential. So errors are asked for only where nothing branches. What
can still be slow (references, patterns that backtrack, division) is metered. The meter counts
steps, not time, so an audit gets the same answer.
"""

import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import jsonschema_rs
from jsonschema_rs import FancyRegexOptions, ValidationError, Validator, ValidatorMap

MAX_STEPS = 250_000  # for one call; a step is about a microsecond

_BACKTRACK_LIMIT = 100_000
_FEW_BACKTRACKS = 500
_METER = "x-fuseone-meter"
_BRANCHING = frozenset(("anyOf", "oneOf", "$ref", "$dynamicRef", "$recursiveRef"))
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\(\?>|\\[1-9k]")  # look-around and back-references

_steps_left: ContextVar[int] = ContextVar("steps_left")


class TooCostlyError(Exception):
    """Checking these arguments would hold up other callers."""


def _spend(steps: int) -> None:
    """Past the limit every metered keyword fails at once, so the validator soon returns."""
    left = _steps_left.get() - steps
    _steps_left.set(left)
    if left < 0:
        raise TooCostlyError


def _compile(schema: Any, backtracks: int = _BACKTRACK_LIMIT) -> Validator:
    return jsonschema_rs.validator_for(schema, **_options(backtracks))


def _options(backtracks: int = _BACKTRACK_LIMIT) -> dict[str, Any]:
    patterns = FancyRegexOptions(backtrack_limit=backtracks)
    return {"validate_formats": True, "pattern_options": patterns, "offline": True}


class _Reference:
    def __init__(self, parent: object, value: object, path: object) -> None:
        pass

    def validate(self, instance: Any) -> None:
        _spend(1 + (len(instance) // 64 if isinstance(instance, list | dict | str) else 0))


class _Pattern:
    def __init__(self, parent: object, pattern: str, path: object) -> None:
        self._backtracks = bool(_BACKTRACKS.search(pattern))
        self._anchored = pattern.startswith("^")
        self._quick = _compile({"pattern": pattern}, _FEW_BACKTRACKS)
        self._patient = _compile({"pattern": pattern}) if self._backtracks else None

    def validate(self, instance: Any) -> None:
        if not isinstance(instance, str):
            return
        # A search that backtracks may read the rest of the text from each position in it.
        starts = len(instance) if self._backtracks and not self._anchored else 1
        _spend(1 + starts * len(instance) // 500)
        if self._quick.is_valid(instance):
            return
        if self._patient:
            _spend(_BACKTRACK_LIMIT // 50)
        if not (self._patient and self._patient.is_valid(instance)):
            raise ValueError("no match")


class _MultipleOf:
    def __init__(self, parent: object, divisor: float, path: object) -> None:
        self._validator = _compile({"multipleOf": divisor})

    def validate(self, instance: Any) -> None:
        _spend(2 + (instance.bit_length() // 4 if type(instance) is int else 0))
        if not self._validator.is_valid(instance):
            raise ValueError("no multiple")


class Schema:
    def __init__(self, schema: dict[str, Any]) -> None:
        """Takes over `schema`. Raises ValueError where it cannot be used."""
        _compile(schema)  # as its author wrote it, for the errors
        self.arguments = frozenset(schema.get("properties", ()))
        self._required: list[str] = schema.get("required", [])
        parts = list(_subschemas(schema))
        self._branches = any(not _BRANCHING.isdisjoint(part) for part in parts)
        _meter_references(schema, parts)
        self._schema = schema
        keywords: dict[str, Any] = {_METER: _Reference, "multipleOf": _MultipleOf}
        if any(_BACKTRACKS.search(str(part.get("pattern", ""))) for part in parts):
            keywords["pattern"] = _Pattern
        self._options = {**_options(), "keywords": keywords}
        self._validator = jsonschema_rs.validator_for(schema, **self._options)

    def fits(self, arguments: Any, most_steps: int = MAX_STEPS) -> bool:
        """Raises TooCostlyError where that cannot be told within the steps."""
        _steps_left.set(most_steps)
        fits = _is_valid(self._validator, arguments)
        if _steps_left.get() < 0:
            raise TooCostlyError
        return fits

    def culprit(self, arguments: Any) -> str | None:
        """Of arguments that do not fit, a declared one that is wrong or missing."""
        _steps_left.set(MAX_STEPS)
        name = self._wrong_alone(arguments) if self._branches else self._first_error(arguments)
        return name if name in self.arguments and _steps_left.get() >= 0 else None

    def _first_error(self, arguments: Any) -> str | None:
        try:
            self._validator.validate(arguments)
        except ValidationError as error:
            if error.instance_path:
                return str(error.instance_path[0])
            return str(error.kind.value) if error.kind.name == "required" else None
        except ValueError:
            pass
        return None

    def _wrong_alone(self, arguments: Any) -> str | None:
        if not isinstance(arguments, dict):
            return None
        for name in sorted(self.arguments & arguments.keys()):
            own = self._parts.get(f"#/properties/{name.replace('~', '~0').replace('/', '~1')}")
            if own and not _is_valid(own, arguments[name]):
                return str(name)
        return next((name for name in self._required if name not in arguments), None)

    @cached_property
    def _parts(self) -> ValidatorMap:
        return jsonschema_rs.validator_map_for(self._schema, **self._options)


def _is_valid(validator: Validator, value: Any) -> bool:
    try:
        return validator.is_valid(value)
    except ValueError:  # a value that the validator cannot hold, such as a lone surrogate
        return False


def _subschemas(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    waiting: list[Any] = [schema]
    while waiting:
        part = waiting.pop()
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            yield part
            for key, value in part.items():
                if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
                    waiting += value.values()  # their keys are names, not keywords
                elif key not in ("const", "enum", "default", "examples"):
                    waiting.append(value)


def _meter_references(schema: dict[str, Any], parts: list[dict[str, Any]]) -> None:
    """Leads each reference past the meter. One that means another thing under an `$id` is left."""
    if any(isinstance(part.get(key), str) for part in parts[1:] for key in ("$id", "id")):
        return
    detours: dict[str, int] = {}
    for part in parts:
        if isinstance(target := part.get("$ref"), str):
            part["$ref"] = f"#/{_METER}ed/{detours.setdefault(target, len(detours))}"
    schema[f"{_METER}ed"] = {
        str(number): {"allOf": [{_METER: True}, {"$ref": target}]}
        for target, number in detours.items()
    }
