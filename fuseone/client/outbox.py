"""Reports that the Gate has not yet taken.

The tool has run, so a failed report must not look like a failed tool, which its caller would try
again. The report is kept, and the run asks nothing more until the Gate has it.

Inside `run.batch()`, a report is also held for a moment, to be sent with the next question.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fuseone.client.answers import Body, need
from fuseone.client.background import background
from fuseone.client.connection import Connection, route
from fuseone.client.errors import GateUnavailableError, RequestError
from fuseone.client.reports import MAX_CONTENT_BYTES, send_report

log = logging.getLogger("fuseone.client")

MAX_HELD_S = 0.1
_MAX_HELD = 128  # as many as the Gate takes in a batch
_CLOSED_OR_NEVER_OPEN = (404, 409)
_UNAUTHORISED = (401, 403)
_FIELDS = {"turns": "turn_results", "calls": "call_results"}

Target = tuple[str, str]  # `calls` or `turns`, and the id


class Outbox:
    def __init__(self, connection: Connection, run: str) -> None:
        self._connection, self._run = connection, route("runs", run)
        self._kept: dict[Target, Body] = {}
        self._held: dict[Target, Body] = {}
        self._fault: RequestError | None = None  # of a held report, for the run's next step
        self._lock = threading.Lock()
        self._holders: list[None] = []  # one for each open block, on any thread

    @contextmanager
    def holding(self) -> Iterator[None]:
        self._holders.append(None)
        try:
            yield
        finally:
            self._holders.pop()

    def path(self, *parts: str) -> str:
        return "/".join((self._run, *parts))

    @property
    def may_hold(self) -> bool:
        has_room = len(self._held) < _MAX_HELD
        return bool(self._holders) and has_room and self._connection.takes_batches

    def hold(self, target: Target, report: Body) -> None:
        self._held[target] = report
        background.later(MAX_HELD_S, self.send_held)

    def send(self, target: Target, report: Body) -> None:
        """Raises only where the report itself is at fault, such as a negative cost."""
        self.send_held()
        self._send(target, report)

    def keep(self, target: Target, report: Body) -> None:
        self._kept[target] = report

    def prepare(self) -> None:
        """Raises while the Gate cannot take the reports that an outage held back."""
        if self._kept or self._fault:
            self.flush()

    def ask(self, kind: str, question: Body, traceparent: str | None) -> Body:
        """The Gate's answer, which it gives only once it has every report made so far."""
        with self._lock:
            ready = self._held and not (self._kept or self._fault)
            if ready and (answer := self._ask_with_held(kind, question, traceparent)):
                return answer
        self.flush()
        return self._connection.post(self.path(kind), question, traceparent=traceparent)

    def _ask_with_held(self, kind: str, question: Body, traceparent: str | None) -> Body | None:
        """None if anything was refused. Each part can then be sent alone, which says why."""
        background.cancel(self.send_held)
        held = self._held.copy()
        batch: Body = {"calls": [question]} if kind == "calls" else {"turn": question}
        for (its_kind, id), report in held.items():
            batch.setdefault(_FIELDS[its_kind], {})[id] = report
        try:
            answer = self._connection.post(
                self.path("batch"), batch, traceparent=traceparent, max_bytes=MAX_CONTENT_BYTES
            )
            answers = need(answer, "answers", list)
            if [need(each, "status", int) for each in answers] != [200] * (len(held) + 1):
                return None
            for target in held:
                del self._held[target]
            return need(answers[-1], "decision", dict)
        except RequestError as error:
            if error.code == "route_not_found":  # release 1.0.0
                self._connection.takes_batches = False
            return None
        finally:
            if self._held:
                background.later(MAX_HELD_S, self.send_held)

    def send_held(self) -> None:
        if not self._held:
            return
        with self._lock:
            background.cancel(self.send_held)
            reachable = True
            for target, report in self._held.copy().items():
                try:
                    reachable = self._send(target, report) if reachable else False
                except RequestError as error:
                    self._fault = error
                if not reachable:
                    self.keep(target, report)
                del self._held[target]

    def settle(self) -> None:
        """Sends what is held, and raises if the Gate found fault with any report that was."""
        self.send_held()
        fault, self._fault = self._fault, None
        if fault:
            raise fault

    def flush(self) -> None:
        self.settle()
        with self._lock:
            for target, report in self._kept.copy().items():
                try:
                    send_report(self._connection, self.path(*target, "result"), report)
                except RequestError as error:
                    if error.status in _UNAUTHORISED:
                        raise
                    if error.status not in _CLOSED_OR_NEVER_OPEN:
                        log.warning("FuseOne could not record %s: %s", self.path(*target), error)
                del self._kept[target]

    def _send(self, target: Target, report: Body) -> bool:
        """False if the report had to be kept."""
        path = self.path(*target, "result")
        try:
            send_report(self._connection, path, report)
        except (GateUnavailableError, RequestError) as error:
            status = error.status if isinstance(error, RequestError) else None
            if status and status not in _UNAUTHORISED + _CLOSED_OR_NEVER_OPEN:
                raise
            log.warning("FuseOne could not record %s: %s", path, error)
            if status not in _CLOSED_OR_NEVER_OPEN:
                self.keep(target, report)
                return False
        return True
