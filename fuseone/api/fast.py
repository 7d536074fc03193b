"""Calls, turns and their results, answered straight from a connection's bytes.

A general HTTP parser and a Litestar handler together cost more than a decision does. Only a small,
plain request is taken here. Any other goes to the same route's handler, so nothing is refused here.
"""

import re
from functools import lru_cache
from http import HTTPStatus

from msgspec import json

from fuseone.api.handlers import Api, Headers
from fuseone.api.intake import SMALL_BYTES
from fuseone.api.responses import as_problem, problem_document
from fuseone.api.route import Route
from fuseone.api.routes import calls, conversations

FastRequest = tuple[Route, list[str], Headers, bytes]  # with the path's parameters, and the body

_LINE = re.compile(
    rb"POST /v1/(?:conversations/turns|"
    rb"runs/([\w.:-]{1,256})/(calls|turns|batch)(?:/([\w.:-]{1,256})/(result|answer))?)"
    rb" HTTP/1\.1"
)
_HEADERS = re.compile(rb"(?:\r\n[\w-]{1,64}:[ -~]{0,1024}){1,32}")
_MOST_HEAD_BYTES = 8192
_ROUTES = {  # by the words that follow the run's id, as `_LINE` gives them
    (*(word.encode() for word in each.path.split("/")[4::2]), None, None)[:2]: each
    for each in (*calls.FAST_ROUTES, *conversations.FAST_ROUTES)
}
_STATUS_LINES = {each.value: f"HTTP/1.1 {each} {each.phrase}\r\n".encode() for each in HTTPStatus}
_encode = json.Encoder().encode


def read_request(received: bytearray) -> tuple[FastRequest, int] | None:
    """The request that `received` starts with, and where it ends, which may be yet to arrive."""
    line, blank = _LINE.match(received), received.find(b"\r\n\r\n", 0, _MOST_HEAD_BYTES)
    if not (line and blank > 0 and (read := _read_headers(bytes(received[line.end() : blank])))):
        return None
    run, kind, question, last = line.groups()
    if not (route := _ROUTES.get((kind, last))):
        return None
    parameters = [run.decode(), question.decode()] if question else [run.decode()] if run else []
    end = blank + 4 + read[1]
    return (route, parameters, read[0], bytes(received[blank + 4 : end])), end


@lru_cache(maxsize=256)
def _read_headers(lines: bytes) -> tuple[Headers, int] | None:
    """The headers and the body's length, unless they ask for more than a plain exchange."""
    if not _HEADERS.fullmatch(lines):
        return None
    pairs = [line.split(b":", 1) for line in lines.splitlines()[1:]]
    headers = {name.lower(): value.strip() for name, value in pairs}
    length = headers.get(b"content-length", b"0")
    plain = (
        len(headers) == len(pairs)
        and b"host" in headers
        and headers.keys().isdisjoint((b"transfer-encoding", b"expect"))
        and b"close" not in headers.get(b"connection", b"").lower()
    )
    small = length.isdigit() and len(length) < 8 and int(length) <= SMALL_BYTES
    return (headers, int(length)) if plain and small else None


async def respond(api: Api, request: FastRequest) -> tuple[bytes, bytes]:
    """The response's status line and headers, to which more may be added, and its body."""
    route, parameters, headers, body = request
    try:
        content = _encode(await api.call(route, parameters, b"", headers, body))
        status, lines = 200, b"content-type: application/json\r\n"
    except Exception as error:
        problem = as_problem(error)
        status, (fields, content) = problem.status, problem_document(problem)
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items()).encode()
    api.service.meter.answered(status)
    head = b"%b%bcache-control: no-store\r\ncontent-length: %d\r\n"
    return head % (_STATUS_LINES[status], lines, len(content)), content
