"""Requests, sent as real clients send them, and the record of every answer."""

import http.client
import json
import time
from dataclasses import dataclass, field
from typing import NamedTuple

OUTAGES = {0, 424, 502, 503, 504}  # 424 is the gateway's word for a Gate that it cannot reach


class Response(NamedTuple):
    status: int  # 0 where the request may or may not have arrived
    body: object = None
    run: str | None = None  # as the gateway names it


@dataclass(frozen=True)
class Answer:
    verb: str
    run: str | None
    sent: dict
    status: int
    body: object
    by: str = "integrator"


@dataclass
class Record:
    answers: list = field(default_factory=list)
    requests: int = 0
    outages: int = 0
    decided: int = 0
    stalls: list = field(default_factory=list)  # what was held up by a lock on another run
    false_readiness: list = field(default_factory=list)


class Line:
    """One connection, which is opened again when it breaks."""

    def __init__(self, port, timeout_s=60):
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout_s)
        self.close = self._connection.close

    def exchange(self, path, body=None, headers=()):
        """Of a body that is cut off, what came is given with the status 0."""
        headers = {"Content-Type": "application/json", **dict(headers)}
        method, sent = ("POST", json.dumps(body).encode()) if body else ("GET", None)
        try:
            self._connection.request(method, path, sent, headers)
            response = self._connection.getresponse()
            run, text = response.getheader("FuseOne-Run"), response.read().decode()
        except http.client.IncompleteRead as cut:
            self.close()
            return Response(0, cut.partial.decode(), response.getheader("FuseOne-Run"))
        except (OSError, http.client.HTTPException):
            self.close()
            return Response(0)
        is_json = "json" in response.getheader("Content-Type", "")
        return Response(response.status, json.loads(text) if is_json else text, run)


def attempts(random, stopping):
    """Yields once for each try. Now and then it gives up, as a worker that crashes does."""
    pause_s = 0.03
    while True:
        yield
        if random.random() < 0.05 or stopping.is_set():
            return
        time.sleep(pause_s * random.uniform(0.5, 1.5))
        pause_s = min(pause_s * 1.5, 0.25)
