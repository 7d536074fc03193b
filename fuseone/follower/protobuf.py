"""As much of OTLP's protobuf encoding as sending spans takes.

A message is its fields' bytes joined, so an attribute that many spans share is encoded once.
Generated classes would build it anew for each. Field numbers are opentelemetry-proto's.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

INTERNAL, CLIENT = 1, 3  # kinds of span

Value = str | int | bool | None

_BYTES = [bytes([number]) for number in range(256)]
_kind_and_times = struct.Struct("<BBBQBQ").pack


class Context(NamedTuple):
    trace: bytes
    span: bytes  # empty for a place in a trace with no parent


def _varint(number: int) -> bytes:
    return _BYTES[number] if number < 128 else _BYTES[number & 127 | 128] + _varint(number >> 7)


def _field(number: int, content: bytes) -> bytes:
    return _BYTES[number << 3 | 2] + _varint(len(content)) + content


def _pair(key: str, value: str | int | bool) -> bytes:
    if isinstance(value, str):
        held = _field(1, value.encode())
    else:
        held = (b"\x10" if isinstance(value, bool) else b"\x18") + _varint(value % 2**64)
    return _field(1, key.encode()) + _field(2, held)


@lru_cache(maxsize=4096, typed=True)
def attribute(key: str, value: Value) -> bytes:
    """Of a span. It is left out if its value is None."""
    return b"" if value is None else _field(9, _pair(key, value))


def identifier(key: str, value: str) -> bytes:
    """As `attribute`, for a value that few spans share."""
    encoded = value.encode()
    return _before_value(key, len(encoded)) + encoded


@lru_cache(maxsize=1024)
def _before_value(key: str, size: int) -> bytes:
    whole = _field(9, _pair(key, " " * size))
    return whole[: len(whole) - size]


def attributes(values: Mapping[str, Value]) -> bytes:
    return b"".join([attribute(key, value) for key, value in values.items()])


def name(text: str) -> bytes:
    return _field(5, text.encode())


def link(to: Context) -> bytes:
    return _field(13, _field(1, to.trace) + _field(2, to.span))


@lru_cache(maxsize=256)
def error(code: str) -> bytes:
    return attribute("error.type", code) + _field(15, b"\x18\x02")


def span(parent: Context, id: bytes, kind: int, start_ms: int, end_ms: int, rest: bytes) -> bytes:
    """`rest` is its name, and any attributes, links and error."""
    end_ms = max(start_ms, end_ms)  # two replicas' clocks may disagree
    times = _kind_and_times(0x30, kind, 0x39, start_ms * 10**6, 0x41, end_ms * 10**6)
    above = b"\x22\x08" + parent.span if parent.span else b""
    return _field(2, b"\x0a\x10%b\x12\x08%b%b%b%b" % (parent.trace, id, above, times, rest))


def export_request(resource: Mapping[str, str], version: str, spans: Sequence[bytes]) -> bytes:
    described = b"".join(_field(1, _pair(key, value)) for key, value in resource.items())
    scope = _field(1, _field(1, b"fuseone") + _field(2, version.encode()))
    return _field(1, _field(1, described) + _field(2, b"".join([scope, *spans])))


def rejected(response: bytes) -> tuple[int, str]:
    """How many spans a partial success refused, and why."""
    try:
        partial = dict(_fields(response)).get(1)
        fields = dict(_fields(partial)) if isinstance(partial, bytes) else {}
    except ValueError:
        return 0, ""  # the status said that all was well
    count, why = fields.get(1), fields.get(2)
    text = why.decode(errors="replace") if isinstance(why, bytes) else ""
    return count if isinstance(count, int) else 0, text


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(message):
        tag, at = _read_varint(message, at)
        value, at = _read_varint(message, at)
        if tag & 7 == 0:
            yield tag >> 3, value
        elif tag & 7 == 2:
            yield tag >> 3, message[at : at + value]
            at += value
        else:
            raise ValueError("not a field of an OTLP response")


def _read_varint(message: bytes, at: int) -> tuple[int, int]:
    number = 0
    for count, byte in enumerate(message[at : at + 10]):
        number |= (byte & 127) << 7 * count
        if byte < 128:
            return number, at + count + 1
    raise ValueError("a number is cut short")
