"""Opened content, shortened to fit a page. The page always says when something is left out."""

import json
from contextlib import suppress
from typing import NamedTuple

import msgspec

from fuseone.service.process.subprocesses import SHOWING
from fuseone.service.reports.hidden_text import count_hidden
from fuseone.trail.values import STRICT

SHOWN_BYTES = 64 * 1024
MOST_MEMBERS = 200
MOST_MARKS = 200  # text with more hidden characters than this is shown with escapes instead

_KINDS = {'"': "text", "{": "object", "[": "list", "t": "true", "f": "false", "n": "null"}


class Piece(NamedTuple):
    name: str | None  # the member's, where the value is an object
    kind: str
    text: str
    cut: bool


class Shown(NamedTuple):
    pieces: list[Piece]
    exact: Piece | None  # the stored JSON, where it is small


async def shown(raw: bytes) -> Shown:
    """A large value is decoded in a helper, since a decoder holds the interpreter throughout."""
    return show(raw) if len(raw) <= SHOWN_BYTES else await SHOWING.call(show, raw)


def show(raw: bytes) -> Shown:
    """Each member gets its share of the page, so that a padded one cannot hide the next."""
    small = len(raw) <= SHOWN_BYTES
    members = _members(raw, small) or {None: raw}
    room = SHOWN_BYTES if small else SHOWN_BYTES // len(members)
    pieces = [_piece(name, value, room) for name, value in members.items()]
    return Shown(pieces, _fitted(None, "JSON", raw.decode(), SHOWN_BYTES) if small else None)


def _members(raw: bytes, small: bool) -> dict[str | None, bytes]:
    """Empty for anything but an object whose members a table would show truly."""
    with suppress(ValueError):
        members = msgspec.json.decode(raw, type=dict[str, msgspec.Raw])
        if small:
            STRICT.decode(raw.decode())  # refuses a name that appears twice
        if len(members) <= MOST_MEMBERS:
            return {name: bytes(value) for name, value in members.items()}
    return {}


def _piece(name: str | None, raw: bytes, room: int) -> Piece:
    kind = _KINDS.get(chr(raw[0]), "number")
    if kind == "text":
        return _fitted(name, kind, json.loads(raw), room)
    if len(raw) <= room:
        with suppress(ValueError):  # half of a surrogate pair, which is left as it was written
            spaced = msgspec.json.format(raw)
            raw = spaced if len(spaced) <= room else raw
    return _fitted(name, kind, raw[: 4 * (room + 1)].decode(errors="ignore"), room)


def _fitted(name: str | None, kind: str, text: str, room: int) -> Piece:
    part = text[:room]
    if count_hidden(part) > MOST_MARKS:
        kind, part = f"{kind}, with escapes", part.encode("unicode_escape").decode()
    return Piece(name, kind, part, len(text) > room)
