"""One run, as its agent's code drives it."""

import inspect
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, Token
from datetime import datetime
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack, cast

from fuseone.client.answers import Body, RunView, need
from fuseone.client.connection import Connection, route
from fuseone.client.errors import (
    AlreadyDoneError,
    FuseOneError,
    GateUnavailableError,
    RequestError,
)
from fuseone.client.outbox import log
from fuseone.client.permits import Call, Exceptions, Money, Turn, running
from fuseone.client.questions import Approver, Ask, Questions, WaitOptions, poll
from fuseone.client.reports import beginning
from fuseone.client.values import exact, recordable

T = TypeVar("T")
_MAX_REASON_CHARACTERS = 10_000
_STOPPED_MEANWHILE = 409


class Ceilings(TypedDict, total=False):
    cost: Money
    tokens: int
    turns: int
    calls: int
    steps: int


class ClientOptions(TypedDict, total=False):
    """How this client treats a run. None of it is sent when the run starts."""

    wait_s: float
    on_wait: Callable[[Ask], object]
    approver: Approver
    keep_open: bool
    traceparent: str


class QuestionOptions(TypedDict, total=False):
    participant: str
    wait_s: float
    on_wait: Callable[[Ask], object]
    traceparent: str


class CallOptions(QuestionOptions, total=False):
    estimate: Money
    key: str
    subjects: Sequence[str]
    local: Mapping[str, Any]
    no_effect: Exceptions


class TurnOptions(QuestionOptions, total=False):
    estimate: Mapping[str, int]
    prompt: Mapping[str, Any]
    retrying: bool


class Run:
    """Inside `with run:`, guarded functions and framework adapters ask on this run's behalf."""

    def __init__(
        self, connection: Connection, view: RunView, client_options: ClientOptions
    ) -> None:
        self.id = view.id
        self.link = f"{connection.url}/runs/{view.id}"
        self.view = view
        """The run as the Gate last showed it to this object."""
        self._closing = ExitStack()
        """Callbacks for when the `with` block is left, before the run is ended."""
        self._connection, self._client_options = connection, client_options
        self._questions = Questions(connection, view.id, client_options.get("approver"))
        self.told = self._questions.told
        """What people wrote for the model, where no refusal carried it. Adapters pass it on."""
        self._entered: list[Token[Run | None]] = []

    def permit(
        self, tool: str, arguments: Mapping[str, object], **options: Unpack[CallOptions]
    ) -> Call:
        """Asks whether the tool may run, and raises a `RefusedError` if it may not."""
        question = {"tool": tool, "arguments": arguments}
        question |= _picked(options, "key", "subjects", "participant", "local")
        if "estimate" in options:
            question["estimate"] = {"cost": options["estimate"]}
        call = self._questions.release(Call, exact(question), *self._wait_and_trace(options))
        call._no_effect = options.get("no_effect", ())
        return call

    def call(
        self,
        tool: str,
        arguments: Mapping[str, object],
        work: Callable[[], T],
        **options: Unpack[CallOptions],
    ) -> T:
        """Asks, does the work and reports it. For a repeat, gives the earlier result as JSON."""
        try:
            call = self.permit(tool, arguments, **options)
        except AlreadyDoneError as done:
            return cast(T, earlier_result(done))
        with running(call), call:
            result = work()
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError("async work would run after its report: use an AsyncRun for it")
            call.report(result)
            return result

    def turn(self, provider: str, model: str, **options: Unpack[TurnOptions]) -> Turn:
        """Asks whether a model request may be sent, and raises a `RefusedError` if it may not."""
        question = {"provider": provider, "model": model}
        asked = question | _picked(options, "estimate", "prompt", "participant")
        turn = self._questions.release(Turn, exact(asked), *self._wait_and_trace(options))
        turn._retrying = options.get("retrying", False)
        return turn

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Inside the block, a report returns at once and is sent with the run's next question.

        If none comes, it is sent after a tenth of a second, or when the block is left.
        """
        outbox = self._questions.outbox
        try:
            with outbox.holding():
                yield
        finally:
            outbox.settle()

    def message(
        self, content: object, *, external: bool = False, subjects: Sequence[str] = ()
    ) -> RunView:
        """Records a person's next message, or with `external` a stranger's."""
        body = {"content": recordable(content)[0], "external": external, "subjects": subjects}
        return self._act("messages", body)

    def remember(self, note: Mapping[str, object], **options: Unpack[CallOptions]) -> None:
        """Saves a note for the agent's later runs. The agent needs `memory: true`."""
        self._use_memory("save", note, options)

    def recall(self, query: str, **options: Unpack[CallOptions]) -> list[Body]:
        """The notes that match, each as `{run, step, note}`. A tainted note taints this run."""
        return need(self._use_memory("find", {"query": query}, options), "notes", list)

    def declare_grants(self, grants: Sequence[Mapping[str, object]]) -> RunView:
        return self._act("grants", {"grants": grants})

    def end_stage(
        self, stage: str, status: Literal["done", "failed"] = "done", note: str | None = None
    ) -> RunView:
        return self._act("stages", {"status": status, "note": note}, stage)

    def sleep(self, *, until: datetime | None = None, child: str | None = None) -> RunView:
        """Puts the run to sleep and returns at once; `wait` returns when it wakes."""
        return self._act("sleep", {"until": until, "child": child})

    def resume(
        self, *, ceilings: Ceilings | None = None, note: str | None = None, tell: str | None = None
    ) -> RunView:
        """`note` is for the record, and `tell` for the model."""
        return self._act(
            "resume", {"ceilings": ceilings, "note": note} | ({"tell": tell} if tell else {})
        )

    def finish(self, answer: object = None) -> RunView:
        return self._act("finish", {"answer": recordable(answer)[0]}, repeatable=True)

    def fail(self, reason: str | None = None) -> RunView:
        return self._act("fail", {"reason": reason})

    def cancel(self, reason: str | None = None) -> RunView:
        return self._act("cancel", {"reason": reason})

    def refresh(self) -> RunView:
        return self._fetch(0)

    def wait(self, timeout_s: float = math.inf) -> RunView:
        """Returns once the run is neither waiting nor parked, or the time is up."""
        until = time.monotonic() + timeout_s
        return poll(self._fetch, lambda view: view.status not in ("waiting", "parked"), until)

    def flush(self) -> None:
        """Sends the reports that an outage or a `batch` held back, and raises if it cannot."""
        self._questions.outbox.flush()

    def close(self, error: BaseException | None = None) -> None:
        """Ends the run as leaving its `with` block does, unless it waits for somebody."""
        try:
            self._closing.close()
            self.flush()
            if not (self._client_options.get("keep_open") or self._questions.awaiting):
                self._end(error)
        except FuseOneError as failure:
            if error is None:
                raise
            log.warning("FuseOne could not close run %s: %s", self.id, failure)

    def _end(self, error: BaseException | None) -> None:
        if isinstance(error, SystemExit) and not error.code:
            error = None
        if isinstance(error, GateUnavailableError) or self.refresh().status != "running":
            return
        try:
            if error is None:
                self.finish()
            else:
                end = self.fail if isinstance(error, Exception) else self.cancel
                end(beginning(repr(error), _MAX_REASON_CHARACTERS))
        except RequestError as refused:
            if refused.status != _STOPPED_MEANWHILE:
                raise

    def _use_memory(
        self, verb: str, arguments: Mapping[str, object], options: CallOptions
    ) -> object:
        try:
            self.permit(f"$fuseone.memory.{verb}", arguments, **options).withdraw()
        except AlreadyDoneError as done:
            return earlier_result(done)
        raise GateUnavailableError("the Gate released a memory call instead of answering it")

    def _wait_and_trace(self, options: QuestionOptions) -> tuple[WaitOptions, str | None]:
        wait_s = options.get("wait_s", self._client_options.get("wait_s", math.inf))
        on_wait = options.get("on_wait", self._client_options.get("on_wait"))
        traceparent = options.get("traceparent", self._client_options.get("traceparent"))
        return WaitOptions(wait_s, on_wait), traceparent

    def _fetch(self, wait_s: int) -> RunView:
        self._questions.outbox.send_held()
        self.view = RunView._read(self._connection.get(route("runs", self.id), wait_s=wait_s))
        return self.view

    def _act(self, verb: str, body: Body, *rest: str, repeatable: bool = False) -> RunView:
        self.flush()
        given = exact({name: value for name, value in body.items() if value is not None})
        target = route("runs", self.id, verb, *rest)
        traceparent = self._client_options.get("traceparent")
        answer = self._connection.post(
            target, given, repeatable=repeatable, traceparent=traceparent
        )
        self.view = RunView._read(answer)
        return self.view

    def __enter__(self) -> Self:
        self._entered.append(open_run.set(self))
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        open_run.reset(self._entered.pop())
        self.close(error)


def _picked(options: Mapping[str, object], *names: str) -> Body:
    return {name: options[name] for name in names if name in options}


def earlier_result(done: AlreadyDoneError) -> Any:
    if not done.decision.has_result:
        raise done
    return done.result


open_run: ContextVar[Run | None] = ContextVar("fuseone_run", default=None)


def current_run() -> Run:
    """The run of the innermost `with` block. A new thread has none."""
    run = open_run.get()
    if run is None:
        raise FuseOneError("no run is open here: call this inside `with gate.run(AGENT):`")
    return run
