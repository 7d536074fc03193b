"""Telling a retry from another request under the same id."""

import json

from msgspec import Struct

from fuseone.gate.draft import Draft
from fuseone.trail.values import Json


def _plain(part: Json | Struct) -> object:
    if isinstance(part, Json):
        return part.fingerprint.hex()
    # Fields left empty do not count, so that a later release may add more.
    fields = ((name, getattr(part, name)) for name in part.__struct_fields__)
    return {
        name: value for name, value in fields if value or (type(value) is not bool and value == 0)
    }


_encode = json.JSONEncoder(default=_plain, sort_keys=True, check_circular=False).encode


def fingerprint(run: Draft, request: Struct) -> str:
    return run.mark("request", _encode(request))[:16]
