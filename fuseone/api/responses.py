"""Errors and files, as the API and the console both send them."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from http import HTTPStatus
from typing import Any

from litestar import Response
from litestar.types import Receive, Scope
from msgspec import json

from fuseone.gate.errors import ProblemError
from fuseone.service.process.logs import log_crash
from fuseone.service.readiness import keys_unavailable
from fuseone.store.keys import KeysError

_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


def as_problem(error: Exception) -> ProblemError:
    """An unexpected error is logged, and its message, which may quote content, goes nowhere."""
    if isinstance(error, ProblemError):
        return error
    if isinstance(error, KeysError):  # its message has a path, which only the log may show
        return keys_unavailable()
    log_crash("request_failed", error)
    return ProblemError("internal_error", "The service failed. Its log says where.")


def problem_document(error: ProblemError) -> tuple[dict[str, str], bytes]:
    """The headers and body of an RFC 9457 problem."""
    headers = {"content-type": "application/problem+json", **_HEADERS.get(error.status, {})}
    if error.status == 405:
        headers["allow"] = str(error.more["allow"])
    title = HTTPStatus(error.status).phrase
    detail = error.detail.encode(errors="backslashreplace").decode()
    document = {"type": "about:blank", "title": title, "status": error.status}
    return headers, json.encode(document | {"code": error.code, "detail": detail} | error.more)


def download(body: bytes | AsyncGenerator[bytes], filename: str, media_type: str) -> Response[Any]:
    name = re.sub(r"[^A-Za-z0-9._-]", "_", filename)
    headers = {"content-type": media_type, "content-disposition": f'attachment; filename="{name}"'}
    kind = Response if isinstance(body, bytes) else _Stream
    return kind(body, status_code=200, headers=headers)


class _Stream(Response[Any]):
    """Unlike Litestar's Stream, it always lets its generator give back a database connection.

    An error half-way breaks the connection, so that a cut file cannot pass for a whole one.
    """

    def to_asgi_response(self, *_: Any, **__: Any) -> Any:
        async def respond(scope: Scope, receive: Receive, send: Any) -> None:
            headers = [(name.encode(), value.encode()) for name, value in self.headers.items()]
            async with aclosing(self.content):
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                async for chunk in self.content:
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body", "body": b"", "more_body": False})

        return respond
