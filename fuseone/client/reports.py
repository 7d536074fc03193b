"""Sending what a call or turn gave, cut down if the Gate cannot take it whole."""

import json

from fuseone.client.answers import Body
from fuseone.client.connection import TOO_LARGE, Connection
from fuseone.client.errors import RequestError

MAX_CONTENT_BYTES = 15 * 2**20  # under the Gate's default limit for a body
_KEPT_CHARACTERS = (2**20, 2**14, 2**8)  # each is tried in turn, for a Gate with a lower limit
_MAX_MESSAGE_CHARACTERS = 10_000


def failure(code: str, message: object, **marks: bool) -> Body:
    if isinstance(message, str):
        message = message[:_MAX_MESSAGE_CHARACTERS]
    return {"error": {"code": code, "message": message, **marks}}


def send_report(connection: Connection, target: str, report: Body) -> None:
    for kept in _KEPT_CHARACTERS:
        try:
            connection.post(target, report, max_bytes=MAX_CONTENT_BYTES)
            return
        except RequestError as error:
            if error.status != TOO_LARGE and error.code != "too_deep":
                raise
        report = _cut(report, kept)
    connection.post(target, report)


def _cut(report: Body, kept: int) -> Body:
    if "error" in report:
        error = report["error"]
        return {**report, "error": {**error, "message": beginning(error["message"], kept)}}
    if "result" in report:
        return {**report, "result": beginning(report["result"], kept), "truncated": True}
    return {**report, "output": beginning(report.get("output"), kept)}


def beginning(value: object, characters: int) -> str:
    return (value if isinstance(value, str) else json.dumps(value))[:characters]
