"""Reading a batch item by item, so that a bad item spoils no other."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from fuseone.gate.errors import InvalidError, ProblemError
from fuseone.gate.requests import AskCall, AskTurn, CallResult, TurnResult
from fuseone.service.core import is_run_id
from fuseone.service.runs.batches import MAX_ITEMS, Batch

ReadBody = Callable[[bytes, Any], Any]

_SPACE = " \t\r\n"
_SIGN = re.compile(f"[{_SPACE}]*(.?)[{_SPACE}]*")
_RESULTS = {"turn_results": TurnResult, "call_results": CallResult}
_scan = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode  # only finds a value's end


def read_batch(text: str, read_body: ReadBody) -> Batch:
    """Raises ValueError where the text is not JSON. An item that its own route would refuse is
    given as that error."""

    def read(item: str, kind: type) -> Any:
        try:
            return read_body(item.encode(), kind)
        except ProblemError as error:
            return error

    batch = Batch()
    for name, value in _members(text.removeprefix("\ufeff"), "The body").items():
        if name not in (valid := Batch.__struct_fields__):
            detail = f"Unknown field {name[:80]!a}. The fields are: {', '.join(valid)}."
            raise InvalidError("unknown_field", detail, valid=valid)
        if value == "null":
            continue
        if name == "turn":
            batch.turn = read(value, AskTurn)
        elif name == "calls":
            batch.calls = tuple(read(item, AskCall) for _, item in _parts(value, "[]", "`calls`"))
        else:
            items = _members(value, f"`{name}`").items()
            if not all(is_run_id(id) for id, _ in items):
                raise InvalidError("invalid_request", f"A key of `{name}` is not an id.")
            setattr(batch, name, {id: read(item, _RESULTS[name]) for id, item in items})
    return batch


def _members(text: str, what: str) -> dict[str, str]:
    pairs = _parts(text, "{}", what)
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice")
    return members


def _parts(text: str, brackets: str, what: str) -> list[tuple[str, str]]:
    if not text.lstrip(_SPACE).startswith(brackets[0]):
        kind = "an object" if brackets == "{}" else "a list"
        raise InvalidError("invalid_request", f"{what} must be {kind}.")
    parts = list(islice(_walk(text.strip(_SPACE), brackets[1]), MAX_ITEMS + 1))
    if len(parts) > MAX_ITEMS:
        raise InvalidError("too_many_items", f"{what} may have {MAX_ITEMS} items.")
    return parts


def _walk(text: str, closing: str) -> Iterator[tuple[str, str]]:
    """The text of each value in an object or a list, with its key if it has one."""
    if text[1:].lstrip(_SPACE) == closing:
        return
    sign, at = _sign(text, 0, "[{")
    while sign != closing:
        name = ""
        if closing == "}":
            _sign(text, at, '"')
            name, end = _scan(text, at)
            at = _sign(text, end, ":")[1]
        end = _scan(text, at)[1]
        yield name, text[at:end]
        sign, at = _sign(text, end, "," + closing)
    if at < len(text):
        raise json.JSONDecodeError("Extra data", text, at)


def _sign(text: str, at: int, allowed: str) -> tuple[str, int]:
    """The next character but space, and where the space after it ends."""
    found = _SIGN.match(text, at)
    if not (found and found[1] and found[1] in allowed):
        raise json.JSONDecodeError(f"Expecting {' or '.join(map(repr, allowed))}", text, at)
    return found[1], found.end()
