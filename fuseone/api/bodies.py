"""From a request's bytes to its typed body, keeping callers' JSON values exactly as written."""

import json
import re
from functools import cache
from json.decoder import scanstring  # type: ignore[attr-defined]
from typing import Any, NoReturn, TypeVar, cast, get_args, get_type_hints

import msgspec

from fuseone.api.batch_body import read_batch
from fuseone.gate.errors import BadRequestError, InvalidError
from fuseone.gate.patterns import in_words
from fuseone.gate.requests import Money
from fuseone.service.runs.batches import Batch
from fuseone.trail.money import to_micros
from fuseone.trail.values import LENIENT, MAX_NESTING, STRICT, Json, MalformedError, nests_too_deep

S = TypeVar("S", bound=msgspec.Struct)

# What came back from a tool or a model is kept whatever it holds, even a key that appears twice.
_KEPT_AS_IS = frozenset({"result", "output", "answer", "input", "content"})

_OPENING = re.compile(r'\ufeff?[ \t\r\n]*\{[ \t\r\n]*(?:"|(\}))')
_COLON = re.compile(r"[ \t\r\n]*:[ \t\r\n]*")
_NEXT = re.compile(r'[ \t\r\n]*(?:,[ \t\r\n]*"|(\}))')


def read_body(raw: bytes, kind: type[S]) -> S:
    try:
        if kind is Batch and raw:
            return cast(S, read_batch(raw.decode(), read_body))
        members = _members(raw.decode(), _json_fields(kind)) if raw else {}
    except RecursionError:
        raise _too_deep() from None
    except UnicodeDecodeError:
        raise BadRequestError("malformed_json", "The body is not UTF-8.") from None
    except MalformedError as error:
        raise BadRequestError("malformed_json", f"The body cannot be accepted: {error}.") from None
    except ValueError as error:
        raise BadRequestError("malformed_json", f"The body is not valid JSON: {error}.") from None
    return convert(members, kind)


def convert(members: dict[str, Any], kind: type[S], *, from_text: bool = False) -> S:
    for name in members:
        if name not in kind.__struct_encode_fields__:
            valid = kind.__struct_encode_fields__
            detail = f"Unknown field {name[:80]!a}. The fields are: {', '.join(valid) or 'none'}."
            raise InvalidError("unknown_field", detail, valid=valid)
    if None in members.values():  # null means left out
        members = {name: value for name, value in members.items() if value is not None}
    try:
        return msgspec.convert(members, kind, strict=not from_text, dec_hook=_custom)
    except msgspec.ValidationError as error:
        raise _invalid(in_words(error), kind) from None
    except UnicodeEncodeError:
        raise InvalidError("invalid_request", "A name holds half of a surrogate pair.") from None


def _invalid(message: str, kind: type[msgspec.Struct]) -> InvalidError:
    """Adds the valid names to a message about an unknown field or a value outside a fixed set."""
    place = _type_at(msgspec.inspect.type_info(kind), message.rpartition(" - at `$")[2])
    valid: list[Any] = []
    if message.startswith("Object contains unknown field"):
        valid = [field.encode_name for field in getattr(place, "fields", ())]
    elif message.startswith("Invalid enum value"):
        valid = list(getattr(place, "values", ()))
    shown = message if len(message) < 400 else f"{message[:200]}...{message[-150:]}"
    detail = f"{shown}. Valid: {', '.join(valid)}." if valid else f"{shown}."
    code = "unknown_field" if "unknown field" in message[:30] else "invalid_request"
    return InvalidError(code, detail, **({"valid": valid} if valid else {}))


def _type_at(place: Any, path: str) -> Any:
    for name in re.findall(r"\.(\w+)|\[", path):
        fields = {field.encode_name: field.type for field in getattr(place, "fields", ())}
        place = fields.get(name) or getattr(place, "item_type", getattr(place, "value_type", None))
        place = getattr(place, "types", (place,))[0]  # an optional value's own type
        place = getattr(place, "type", place)  # without its description
    return place


def _custom(kind: type, value: Any) -> Any:
    if kind is Money:
        return Money(to_micros(value))
    return value if isinstance(value, Json) else Json.of(value)


@cache
def _json_fields(kind: type[msgspec.Struct]) -> frozenset[str]:
    hints = get_type_hints(kind)
    return frozenset(name for name, hint in hints.items() if Json in (hint, *get_args(hint)))


def _members(text: str, json_fields: frozenset[str]) -> dict[str, Any]:
    """Walks the outer object by hand, since no decoder tells where each value's text lies."""
    members: dict[str, Any] = {}
    nulls = []
    mark = _OPENING.match(text) or _expected("an object", text, 0)
    while not mark[1]:
        name, end = scanstring(text, mark.end())
        if name in members:
            raise MalformedError(f"duplicate key {name[:80]!a}")
        start = (_COLON.match(text, end) or _expected("':'", text, end)).end()
        value, end = (LENIENT if name in _KEPT_AS_IS else STRICT).raw_decode(text, start)
        if end - start > 2 * MAX_NESTING and nests_too_deep(value):
            raise _too_deep()
        if name in json_fields:
            if value is None:
                nulls.append(name)
            value = Json(text[start:end].encode(), value)
        members[name] = value
        mark = _NEXT.match(text, end) or _expected("',' or '}'", text, end)
    if text[mark.end() :].strip(" \t\r\n"):
        raise json.JSONDecodeError("Extra data", text, mark.end())
    for name in nulls:  # only a tool's result, or a message, can itself be null
        if name not in ("result", "content") or members.get("error"):
            del members[name]
    return members


def _expected(what: str, text: str, at: int) -> NoReturn:
    raise json.JSONDecodeError(f"Expecting {what}", text, at)


def _too_deep() -> BadRequestError:
    return BadRequestError("too_deep", f"A value may have {MAX_NESTING} levels of nesting.")
