"""A released call or turn. It sends heartbeats while it is entered, and is reported once."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from decimal import Decimal
from typing import ClassVar, Literal, Self, TypedDict, Unpack, cast

from fuseone.client.answers import Body, maybe
from fuseone.client.background import background
from fuseone.client.connection import Connection
from fuseone.client.decision import Decision
from fuseone.client.errors import AbortedError, FuseOneError
from fuseone.client.outbox import Outbox
from fuseone.client.reports import failure
from fuseone.client.values import exact, recordable

Money = str | int | float | Decimal
Action = Literal["call", "finish", "reply", "text"]
Exceptions = tuple[type[BaseException], ...]
UsageFormat = Literal[
    "fuseone", "openai-chat", "openai-responses", "anthropic", "bedrock", "gemini", "cohere"
]

_MAX_HEARTBEAT_INTERVAL_S = 30  # how long a cancel or a halt can go unnoticed
PROVIDER_CODES = {
    401: "rejected_key",
    403: "rejected_key",
    404: "unknown_model",
    408: "timeout",
    429: "rate_limited",
    503: "overloaded",
    504: "timeout",
    529: "overloaded",
}


class ResultOptions(TypedDict, total=False):
    cost: Money
    subjects: Sequence[str]
    external: bool
    truncated: bool
    cache_hit: bool


class Metering(TypedDict, total=False):
    """What a turn's cost depends on, whether it succeeded or not."""

    usage_format: UsageFormat
    served_model: str | None
    estimated: bool  # the usage is partial or a guess, so the turn costs at least its hold
    provider_tools: Mapping[str, int]  # how often the provider ran each of its own tools


class UsageOptions(Metering, total=False):
    reported_cost: Money
    partial: bool
    used_up: Literal["turns", "allowance"]


class Permit:
    _route: ClassVar[str]
    _unused: ClassVar[Body]  # the report which says that it never began

    def __init__(self, decision: Decision, connection: Connection, outbox: Outbox) -> None:
        self.decision = decision
        self.stopped = threading.Event()
        """Set once a heartbeat has answered "stop"."""
        self._stop_code = ""
        self._on_stop: Callable[[], object] | None = None
        """Called then, on the heartbeat's thread."""
        self._target = self._route, decision.id
        self._connection, self._outbox = connection, outbox
        self._is_closed = False
        self._closing = threading.Lock()
        self._begun = self._must_not_block = False

    def raise_if_stopped(self) -> None:
        """For long blocking work to call now and then. Async work is cancelled without it."""
        if self.stopped.is_set():
            raise AbortedError(self._stop_code)

    def withdraw(self) -> None:
        """Gives back a release that was not used, so that an equal one can be given later."""
        if not self._begun:
            self._close(self._unused, may_hold=True)

    def _heartbeat(self) -> None:
        answer = self._connection.post(self._outbox.path(*self._target, "heartbeat"), {})
        if answer.get("action") != "continue" and not self._is_closed:
            self._stop_code = maybe(answer, "code", str) or "stop"
            self.stopped.set()
            if on_stop := self._on_stop:
                on_stop()

    def _begin(self) -> None:
        """Marks the work as started, which can happen only once, and starts the heartbeats."""
        if self._begun or self._is_closed:
            raise FuseOneError("one release covers one attempt: ask the Gate again")
        self._begun = True
        self._beat_later()

    def _end(self, error: BaseException | None) -> None:
        """Reports how the work ended, unless it has been reported."""
        try:
            if not self._is_closed:
                self._report_ending(error)
        finally:
            self._set_closed()

    def _report_ending(self, error: BaseException | None) -> None:
        raise NotImplementedError

    def _beat_later(self) -> None:
        if self.decision.deadline_s and not (self._is_closed or self.stopped.is_set()):
            interval_s = min(self.decision.deadline_s / 3, _MAX_HEARTBEAT_INTERVAL_S)
            background.later(interval_s, self._beat)

    def _beat(self) -> None:
        # Work that was released is not aborted for an outage: its result is still wanted.
        with suppress(FuseOneError):
            if not self._is_closed:
                self._heartbeat()
        self._beat_later()

    def _close(self, report: Body, *, may_hold: bool = False) -> None:
        self._on_stop = None  # the work is over, and its report must not be cut off
        with self._closing:
            if self._is_closed:
                return
            if may_hold and self._outbox.may_hold:
                self._outbox.hold(self._target, report)
            elif self._must_not_block:
                return
            else:
                self._outbox.send(self._target, report)
            self._set_closed()

    def _hold(self, report: Callable[[], None]) -> bool:
        """Makes the report only if it can be held, which an event loop need not wait for."""
        if not self._outbox.may_hold or self._closing.locked():
            return False
        self._must_not_block = True
        try:
            report()
        finally:
            self._must_not_block = False
        return self._is_closed

    def _set_closed(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            background.cancel(self._beat)

    def __enter__(self) -> Self:
        self._begin()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._end(error)


class Call(Permit):
    """Permission to run one tool once. Leaving its `with` block reports an exception, if any."""

    _route = "calls"
    _unused = failure("not_run", "The caller never started the tool.", no_effect=True)
    _no_effect: Exceptions = ()
    """The exceptions after which the tool has certainly changed nothing."""

    def report(self, result: object, **options: Unpack[ResultOptions]) -> None:
        value, converted = recordable(result)
        marks = {"converted": True} if converted else {}
        self._close_call({"result": value, **marks, **exact(options)})

    def fail(
        self,
        code: str,
        message: object = None,
        *,
        no_effect: bool = False,
        **options: Unpack[ResultOptions],
    ) -> None:
        """Without `no_effect`, the Gate never releases an equal write again."""
        report = failure(code, recordable(message)[0], no_effect=no_effect)
        self._close_call({**report, **exact(options)})

    def _close_call(self, report: Body) -> None:
        """A result that taints the run is never held, since other processes must see that."""
        self._close(report, may_hold=not report.get("external"))

    def _report_ending(self, error: BaseException | None) -> None:
        if error is None:
            self.report(None)
        else:
            no_effect = isinstance(error, self._no_effect)
            self.fail(_code(error), _message(error), no_effect=no_effect)


class Turn(Permit):
    """Permission for one model request. Leaving its `with` block reports an exception as the
    provider's failure."""

    _route = "turns"
    _unused = failure("not_sent", "The caller never sent the request.", retrying=True)
    _retrying = False
    """Whether the caller tries again after a failure. If not, a failure parks the run."""
    _answering = False
    """Whether a streamed answer has begun, so that a failure has been paid for."""

    def report(
        self, action: Action, usage: object, output: object = None, **options: Unpack[UsageOptions]
    ) -> None:
        """`usage` is the provider's own usage object, in the format that `usage_format` names.
        If it is None or cannot be read, the turn costs its hold and is marked as an estimate."""
        kept = {} if output is None else {"output": recordable(output)[0]}
        report = {"action": action, "usage": recordable(usage)[0], **kept, **_sendable(options)}
        self._close(report, may_hold=action == "call")  # no question follows any other at once

    def fail(
        self,
        code: str,
        message: object = None,
        *,
        retrying: bool = False,
        usage: object = None,
        **options: Unpack[Metering],
    ) -> None:
        """A failure is free, unless it has a `usage` or is `estimated`."""
        report = failure(code, recordable(message)[0], retrying=retrying)
        used = {} if usage is None else {"usage": recordable(usage)[0]}
        self._close({**report, **used, **_sendable(options)})

    def _report_ending(self, error: BaseException | None) -> None:
        if error is None:
            raise FuseOneError("the turn ended without `turn.report(action, usage)`")
        # A request that was cut off spent an unknown amount. Left open, it costs its estimate.
        if isinstance(error, Exception) and not isinstance(error, FuseOneError):
            code, billed = _provider_code(error), self._answering or _may_be_billed(error)
            marks = Metering(estimated=True) if billed else Metering()
            self.fail(code, _message(error), retrying=self._retrying, **marks)


def _sendable(options: Metering) -> Body:
    """A provider can name its model anything, and that must not cost the turn its report."""
    given = {**options, "served_model": model_name(options.get("served_model"))}
    said = {k: v for k, v in given.items() if v or (v == 0 and v is not False)}
    return cast(Body, exact(said))


def model_name(name: object) -> str | None:
    """The name as an identifier that the Gate takes."""
    if not isinstance(name, str):
        return None
    return re.sub("[^A-Za-z0-9_$@.:/+-]", "-", name).lstrip(".:/+-")[:128] or None


def _code(error: BaseException) -> str:
    if isinstance(error, AbortedError):
        return "aborted"
    name = type(error).__name__
    return name if re.fullmatch(r"\w{1,128}", name, re.ASCII) else "error"


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return type(error).__name__


def _causes(error: BaseException) -> list[BaseException]:
    """Frameworks wrap an SDK's error, and SDKs that of their HTTP library."""
    causes = [error]
    while (cause := causes[-1].__cause__) and len(causes) < 10:
        causes.append(cause)
    return causes


def _status(error: BaseException) -> int | None:
    statuses = (getattr(cause, "status_code", None) for cause in _causes(error))
    return next((status for status in statuses if isinstance(status, int)), None)


def _is_a(error: BaseException, names: str) -> bool:
    """By the names of classes, since this package imports no provider's SDK."""
    kinds = (kind for cause in _causes(error) for kind in type(cause).__mro__)
    return any(re.search(names, kind.__name__) for kind in kinds)


def _provider_code(error: BaseException) -> str:
    code = PROVIDER_CODES.get(_status(error) or 0)
    return code or ("timeout" if _is_a(error, "Timeout") else "error")


def _may_be_billed(error: BaseException) -> bool:
    """Whether the provider may have worked on the request, though no usage came back."""
    if status := _status(error):
        return status < 300  # an error in the middle of an answer
    if _is_a(error, "^(Connect(Error|Timeout)|PoolTimeout|ConnectionRefusedError)$"):
        return False
    lost = "ReadError|RemoteProtocolError|ConnectionResetError|IncompleteRead|JSONDecodeError"
    unusable = "^APIError$|ModelBehavior|LengthFinishReason|ContentFilterFinishReason"
    return _is_a(error, f"Timeout|{lost}|{unusable}")


_running: ContextVar[Call | None] = ContextVar("fuseone_call", default=None)


@contextmanager
def running(call: Call) -> Iterator[None]:
    token = _running.set(call)
    try:
        yield
    finally:
        _running.reset(token)


def current_call() -> Call:
    """Inside a guarded tool, its own call: to report a cost, or to see that it should stop."""
    call = _running.get()
    if call is None:
        raise FuseOneError("no guarded tool is running here")
    return call
