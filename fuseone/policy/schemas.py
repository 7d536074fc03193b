"""A tool's JSON Schema, checked against a model's arguments in bounded time.

The validator's yes or no is quick on a recursive schema, but its errors list every way in which
each branch failed, which is exponential. So errors are asked for only where nothing branches. What
can still be slow (references, patterns that backtrack, division) is metered. The meter counts
steps, not time, so an audit gets the same answer.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import jsonschema_rs
from jsonschema_rs import (
    FancyRegexOptions,
    ValidationError,
    ValidationErrorKind,
    Validator,
    ValidatorMap,
)

from fuseone.policy.projection import flattened
from fuseone.trail.effort import allowance_us, spend

MAX_STEPS = 250_000  # for one call; a step is about a microsecond

_BACKTRACK_LIMIT = 100_000
_FEW_BACKTRACKS = 500
_MISS_STEPS = 20
_METER = "x-fuseone-meter"
_BRANCHING = frozenset(("anyOf", "oneOf", "$ref", "$dynamicRef", "$recursiveRef"))
_BY_NAME = frozenset(
    ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
)
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\(\?>|\\[1-9k]")  # look-around and back-references

_steps_left: ContextVar[int] = ContextVar("steps_left")


class TooCostlyError(Exception):
    """Checking these arguments would hold up other callers."""


def _pay(steps: int) -> None:
    """Past the limit every metered keyword fails at once, so the validator soon returns."""
    left = _steps_left.get() - steps
    _steps_left.set(left)
    if left < 0:
        raise TooCostlyError


@contextmanager
def _metered(most_steps: int) -> Iterator[None]:
    """The validator swallows what a keyword raises, so the meter is read once it has returned."""
    given = min(most_steps, allowance_us.get())
    _steps_left.set(given)
    with suppress(TooCostlyError):
        yield
    left = _steps_left.get()
    if left < 0 and given == most_steps:
        raise TooCostlyError
    spend(given - left)


def _compile(schema: Any, backtracks: int = _BACKTRACK_LIMIT) -> Validator:
    return jsonschema_rs.validator_for(schema, **_options(backtracks))


def _options(backtracks: int = _BACKTRACK_LIMIT) -> dict[str, Any]:
    patterns = FancyRegexOptions(backtrack_limit=backtracks)
    return {"validate_formats": True, "pattern_options": patterns, "offline": True}


class _Search:
    """A pattern, whose every search is paid for."""

    def __init__(self, pattern: str) -> None:
        self._backtracks = bool(_BACKTRACKS.search(pattern))
        self._anchored = pattern.startswith("^")
        self._quick = _compile({"pattern": pattern}, _FEW_BACKTRACKS)
        self._patient = _compile({"pattern": pattern})

    def finds(self, text: str) -> bool:
        # A search that backtracks may read the rest of the text from each position in it.
        starts = len(text) if self._backtracks and not self._anchored else 1
        _pay(1 + starts * len(text) // 500)
        try:
            self._quick.validate(text)
        except ValidationError as error:
            if not isinstance(error.kind, ValidationErrorKind.BacktrackLimitExceeded):
                _pay(_MISS_STEPS)
                return False
            _pay(_BACKTRACK_LIMIT // 50)
            return self._patient.is_valid(text)
        return True


_search = lru_cache(maxsize=256)(_Search)


def _pay_for_keys(value: Any, patterns: Sequence[str]) -> None:
    """`patternProperties` cannot be replaced, since `additionalProperties` depends on it. So its
    searches are made here first, on every key that it could meet."""
    waiting = [value] if patterns else []
    while waiting:
        _pay(1)
        part = waiting.pop()
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            waiting += part.values()
            for pattern, key in product(patterns, part):
                _search(pattern).finds(key)


class _Reference:
    def __init__(self, parent: object, key_patterns: list[str], path: object) -> None:
        self._key_patterns = key_patterns

    def validate(self, instance: Any) -> None:
        _pay(1 + (len(instance) // 64 if isinstance(instance, list | dict | str) else 0))
        _pay_for_keys(instance, self._key_patterns)


class _Pattern:
    def __init__(self, parent: object, pattern: str, path: object) -> None:
        self._search = _search(pattern)

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self._search.finds(instance):
            raise ValueError("no match")


class _MultipleOf:
    def __init__(self, parent: object, divisor: float, path: object) -> None:
        self._validator = _compile({"multipleOf": divisor})

    def validate(self, instance: Any) -> None:
        _pay(2 + (instance.bit_length() // 4 if type(instance) is int else 0))
        if not self._validator.is_valid(instance):
            raise ValueError("no multiple")


class Schema:
    def __init__(self, schema: dict[str, Any]) -> None:
        """Takes over `schema`. Raises ValueError where it cannot be used."""
        _compile(schema)  # as its author wrote it, for the errors
        self.arguments = frozenset(schema.get("properties", ()))
        self._required: list[str] = schema.get("required", [])
        self.size = len(flattened(schema))
        parts = list(_subschemas(schema))
        self._branches = any(not _BRANCHING.isdisjoint(part) for part in parts)
        self._key_patterns = _key_patterns(parts)
        _meter_references(schema, parts, self._key_patterns)
        self._schema = schema
        keywords: dict[str, Any] = {_METER: _Reference, "multipleOf": _MultipleOf}
        if any(_BACKTRACKS.search(str(part.get("pattern", ""))) for part in parts):
            keywords["pattern"] = _Pattern
        self._options = {**_options(), "keywords": keywords}
        self._validator = jsonschema_rs.validator_for(schema, **self._options)

    def fits(self, arguments: Any, most_steps: int = MAX_STEPS) -> bool:
        """Raises TooCostlyError where that cannot be told within the steps."""
        with _metered(most_steps):
            try:
                _pay_for_keys(arguments, self._key_patterns)
            except ValueError:  # as in `_is_valid`
                return False
            return _is_valid(self._validator, arguments)

    def culprit(self, arguments: Any) -> str | None:
        """Of arguments that do not fit, a declared one that is wrong or missing."""
        find = self._wrong_alone if self._branches else self._first_error
        try:
            with _metered(MAX_STEPS):
                name = find(arguments)
        except TooCostlyError:
            return None
        return name if name in self.arguments else None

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
                if key in _BY_NAME and isinstance(value, dict):
                    waiting += value.values()  # their keys are names, not keywords
                elif key not in ("const", "enum", "default", "examples"):
                    waiting.append(value)


def _key_patterns(parts: list[dict[str, Any]]) -> list[str]:
    """Those of `patternProperties` that backtrack."""
    maps = (part.get("patternProperties") for part in parts)
    found = {pattern for each in maps if isinstance(each, dict) for pattern in each}
    return sorted(filter(_BACKTRACKS.search, found))


def _meter_references(
    schema: dict[str, Any], parts: list[dict[str, Any]], key_patterns: list[str]
) -> None:
    """Leads each reference past the meter, by way of a table of detours.

    Under an `$id`, both `#` and a target mean another thing. So each part that may start a resource
    has its own table, and the validator finds the right one by the rules of the schema's draft.
    """

    def metered(keyword: str, target: str) -> dict[str, Any]:
        return {"allOf": [{_METER: key_patterns}, {keyword: target}]}

    resources = [part for part in parts if part is schema or _has_text(part, "$id", "id")]
    numbers: dict[str, int] = {}
    tables = [
        {
            str(numbers.setdefault(part["$ref"], len(numbers))): metered("$ref", part["$ref"])
            for part in _subschemas(resource)
            if _has_text(part, "$ref")
        }
        for resource in resources
    ]
    for part in parts:
        if _has_text(part, "$ref"):
            part["$ref"] = f"#/{_METER}ed/{numbers[part['$ref']]}"
        for keyword in ("$dynamicRef", "$recursiveRef"):
            if _has_text(part, keyword):
                part["allOf"] = [*part.get("allOf", ()), metered(keyword, part.pop(keyword))]
    for resource, table in zip(resources, tables, strict=True):
        resource[f"{_METER}ed"] = table


def _has_text(part: dict[str, Any], *keys: str) -> bool:
    return any(isinstance(part.get(key), str) for key in keys)
