"""JSON in and out, whole or as server-sent events."""

import json
from typing import Any

import msgspec

Document = dict[str, Any]

# What reading a document of an unexpected shape raises.
SHAPE_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
MAX_BYTES = 64 * 2**20  # of a request, an answer or one event

_decode, _encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode


def decode(raw: bytes | str) -> Any:
    """Clients that cut text short send half a surrogate pair, which only `json` reads."""
    try:
        return _decode(raw)
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(raw, parse_constant=_no_constant)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def encode(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def as_text(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def without(document: Document, *names: str) -> Document:
    return {name: value for name, value in document.items() if name not in names}


def event(data: Document, *, named: bool = True) -> bytes:
    name = f"event: {data['type']}\n".encode() if named else b""
    return b"%bdata: %b\n\n" % (name, encode(data))


class EventReader:
    """Gives the data of each server-sent event, however the stream's bytes were split."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        self._size += len(chunk)
        if self._size > MAX_BYTES:
            raise ValueError("an event is too large")
        self._unfinished += chunk
        if b"\n" not in chunk:
            return []
        *lines, rest = bytes(self._unfinished).split(b"\n")
        self._unfinished = bytearray(rest)
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].strip())
            elif line in (b"", b"\r") and self._data:
                events.append(b"\n".join(self._data))
                self._data, self._size = [], 0
        return events
