"""The commonest event, a call that is simply allowed, without loading the client.

Importing `typing`, `socket` and the client would double the time before every tool. So this module
and those that it imports do without them. Whatever is out of the ordinary is left to `session`,
which asks again under the same id and so gets the same answer.
"""

from __future__ import annotations

import _socket
import json

from fuseone.client.hook.credentials import find_gate
from fuseone.client.hook.journal import Journal
from fuseone.client.hook.questions import SCHEDULERS, entry_for, question_for
from fuseone.client.hook.transcripts import result_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fuseone.client.answers import Body
    from fuseone.client.hook.options import Options

_MAX_ANSWER_BYTES = 2**16


def releases(options: Options, event: Body, call: str) -> bool:
    """Whether the Gate has released the call, and the journal has its entry."""
    if event.get("hook_event_name") != "PreToolUse" or event.get("tool_name") in SCHEDULERS:
        return False
    try:
        return _releases(options, event, call)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False


def _releases(options: Options, event: Body, call: str) -> bool:
    url, token = find_gate(options.url)
    journal, run = Journal(url, event["session_id"]), options.run or event["session_id"]
    # These notes are there once the client has checked the URL and joined the run.
    known, origins = journal.recall("agent"), journal.recall("origins")
    if not known or origins is None or known["whose"] != options.whose(run):
        return False
    if any(each.report or result_of(each) for each in journal.entries()):
        return False
    agent, entry = known["view"], entry_for(event, run, call)
    tool = {each["name"]: each for each in agent["tools"]}[event["tool_name"]]
    if not (isinstance(event["tool_input"], dict) and entry.use and token.isprintable()):
        return False
    question = question_for(event, tool, agent["self_approval"], origins) | {"id": call}
    answer = _post(known["calls"], token, json.dumps(question).encode(), options.timeout / 4)
    if (answer["id"], answer["verdict"]) != (call, "allow"):
        return False
    if answer.get("answered") or answer.get("tell"):
        return False
    journal.write(entry)
    return True


def _post(target: list[Any], token: str, body: bytes, timeout_s: float) -> Any:
    secure, host, port, authority, path = target
    head = (
        f"POST {path} HTTP/1.1\r\nHost: {authority}\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    link = _connect(secure, host, port, timeout_s)
    try:
        link.sendall(head.encode("ascii") + body)
        received = b""
        while not received.endswith(b"}") and len(received) < _MAX_ANSWER_BYTES:
            received += (chunk := link.recv(_MAX_ANSWER_BYTES))
            if not chunk or not received.startswith(b"HTTP/1.1 200 ") or b"chunked" in received:
                raise OSError("not a plain answer")
    finally:
        link.close()
    return json.loads(received.partition(b"\r\n\r\n")[2])


def _connect(secure: bool, host: str, port: int, timeout_s: float) -> Any:
    if secure:
        import socket
        import ssl

        plain = socket.create_connection((host, port), timeout_s)
        return ssl.create_default_context().wrap_socket(plain, server_hostname=host)
    family, kind, _, _, address = _socket.getaddrinfo(host.encode(), port, 0, _socket.SOCK_STREAM)[
        0
    ]
    link = _socket.socket(family, kind)
    link.settimeout(timeout_s)
    link.connect(address)
    return link
