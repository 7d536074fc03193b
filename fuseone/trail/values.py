"""JSON values as callers wrote them, and the canonical form that tells whether two are equal."""

import json
from decimal import Decimal
from typing import Any, Self

import msgspec
from blake3 import blake3

from fuseone.trail.effort import spend_on_parsing

MAX_NESTING = 100
MAX_DIGITS = 4000
_MAX_EXACT_DIGITS = 400


class MalformedError(ValueError):
    """The text is not JSON that can be kept. The message names the cause."""


def _number(text: str) -> int | float:
    """Whole numbers become exact integers, so that 1.0 equals 1 and large ones stay apart."""
    near = float(text)
    if near.is_integer() and near and len(text) < _MAX_EXACT_DIGITS:
        exact = Decimal(text)
        if exact == exact.to_integral_value():
            return int(exact)
    return near or 0


def _finite_number(text: str) -> int | float:
    number = _number(text)
    if abs(number) == float("inf"):
        raise MalformedError("a number is too large to be finite")
    return number


def _integer(text: str) -> int | str:
    """Reading an integer takes quadratic time, so one of absurd length stays text."""
    return int(text) if len(text) <= MAX_DIGITS else text


def _bounded_integer(text: str) -> int:
    if len(text) > MAX_DIGITS:
        raise MalformedError(f"an integer has more than {MAX_DIGITS} digits")
    return int(text)


def _constant(name: str) -> None:
    raise MalformedError(f"{name} is not a JSON number")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise MalformedError(f"duplicate key {name[:80]!a}")
            seen.add(name)
    return members


# What the Gate judges must have one reading. What a tool returned is kept whatever it holds.
STRICT = json.JSONDecoder(
    object_pairs_hook=_unique,
    parse_float=_finite_number,
    parse_int=_bounded_integer,
    parse_constant=_constant,
)
LENIENT = json.JSONDecoder(parse_float=_number, parse_int=_integer, parse_constant=_constant)

_sorted = msgspec.json.Encoder(order="sorted").encode
_UNPARSED: Any = object()


def _canonical(value: Any) -> bytes:
    try:
        return _sorted(value)
    except UnicodeEncodeError:  # half of a surrogate pair, which only an escape can write
        return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


class Json:
    """One JSON value: its exact bytes, and its parsed form when something needs it."""

    __slots__ = ("_fingerprint", "_value", "raw")

    def __init__(self, raw: bytes, value: Any = _UNPARSED) -> None:
        self.raw = raw
        self._value = value
        self._fingerprint = b""

    @classmethod
    def of(cls, value: Any) -> Self:
        return cls(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())

    @property
    def value(self) -> Any:
        if self._value is _UNPARSED:
            spend_on_parsing(self.raw)
            self._value = LENIENT.decode(self.raw.decode())
        return self._value

    @property
    def fingerprint(self) -> bytes:
        """Equal for values that differ only in key order, spacing, escapes or 1 against 1.0.

        It is unkeyed, so it is never stored: only keyed digests of it are.
        """
        if not self._fingerprint:
            self._fingerprint = blake3(_canonical(self.value)).digest()
        return self._fingerprint

    def __reduce__(self) -> tuple[Any, ...]:
        return Json, (self.raw,)


def nests_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if type(item) in (dict, list)]
        if not containers:
            return False
        level = [
            inner
            for item in containers
            for inner in (item.values() if type(item) is dict else item)
        ]
    return True
