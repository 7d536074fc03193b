"""Asking the Gate about a call or turn, and waiting for its approval if it needs one."""

import inspect
import json
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Literal, NamedTuple, TypeVar

from fuseone.client.answers import Approval, Body, read_decision
from fuseone.client.connection import MAX_WAIT_S, Connection, fresh_id, route
from fuseone.client.decision import Decision
from fuseone.client.errors import (
    ApprovalPendingError,
    GateUnavailableError,
    RequestError,
    refusal,
)
from fuseone.client.outbox import Outbox, log
from fuseone.client.permits import Permit
from fuseone.client.threads import abandoned, awaited

P = TypeVar("P", bound=Permit)
T = TypeVar("T")
_ALREADY_ANSWERED = 409
_LEFT_TO_OTHERS = ("not_an_approver", "already_answered")
_OUTAGE_S = 60  # a long wait outlives a restart of the Gate, but not its loss


class Ask(NamedTuple):
    """A call that needs approval. `tool` is None where a model turn does."""

    run: str
    tool: str | None
    arguments: Mapping[str, Any]
    decision: Decision
    link: str


@dataclass(frozen=True)
class Approver:
    """Answers approvals from code, under a token of its own, and is recorded like any approver.

    `decide` returns True to approve, False to refuse, or None to leave the call to a person.
    """

    token: str = field(repr=False)
    decide: Callable[[Ask], Awaitable[bool | None] | bool | None]
    scope: Literal["call", "tool"] = "call"


class WaitOptions(NamedTuple):
    wait_s: float
    on_wait: Callable[[Ask], object] | None = None


class Questions:
    """The questions of one run."""

    def __init__(self, connection: Connection, run: str, approver: Approver | None) -> None:
        self._connection, self._run, self._approver = connection, run, approver
        self.outbox = Outbox(connection, run)
        self.awaiting: set[bytes] = set()
        """The questions whose last answer was `ask`."""
        self.told: list[str] = []

    def release(
        self, kind: type[P], question: Body, waiting: WaitOptions, traceparent: str | None
    ) -> P:
        until = time.monotonic() + waiting.wait_s
        while True:
            decision = self._ask(kind, question, traceparent)
            if decision.releases:
                return kind(decision, self._connection, self.outbox)
            refused = refusal(decision, self._connection.url, self._run)
            if not isinstance(refused, ApprovalPendingError):
                raise refused
            tool, arguments = question.get("tool"), question.get("arguments", {})
            ask = Ask(self._run, tool, arguments, decision, refused.link)
            if not (self._ask_approver(ask) or self._wait(ask, until, waiting)) or abandoned():
                raise refused

    def _ask(self, kind: type[Permit], question: Body, traceparent: str | None) -> Decision:
        asked, outbox = fresh_id(), self.outbox
        outbox.prepare()
        try:
            answer = outbox.ask(kind._route, {**question, "id": asked}, traceparent)
            decision = read_decision(answer, asked)
        except (GateUnavailableError, KeyboardInterrupt):
            # The lost answer may have been `allow`, and nothing will use it.
            outbox.keep((kind._route, asked), kind._unused)
            raise
        self._note(question, decision)
        return decision

    def _note(self, question: Body, decision: Decision) -> None:
        tool = question.get("tool")
        # A refused call's reason takes the place of its result, so the model reads it there.
        if decision.tell and (decision.verdict in ("allow", "ask") or tool is None):
            about = f"On approving a call to {tool}: " if decision.code == "approved" else ""
            self.told.append(about + decision.tell)
        if decision.verdict == "ask":
            self.awaiting.add(_subject(question))
        elif self.awaiting:
            self.awaiting.discard(_subject(question))

    def _ask_approver(self, ask: Ask) -> bool:
        """Whether the approver's callback has settled the approval."""
        if self._approver is None:
            return False
        said = self._approver.decide(ask)
        approves = awaited(said) if inspect.isawaitable(said) else said
        if approves is None:
            return False
        if not isinstance(approves, bool):
            raise TypeError("an approver's callback must return True, False or None")
        return self._answer(self._approver, ask, approves)

    def _answer(self, approver: Approver, ask: Ask, approves: bool) -> bool:
        """It settles nothing if a quorum needs more, or if the token is in the wrong groups."""
        theirs = Connection(self._connection.url, approver.token, self._connection.timeout_s)
        target = route("approvals", str(ask.decision.approval))
        answer = {"decision": "approve" if approves else "refuse"}
        try:
            if approves and approver.scope in Approval.read(theirs.get(target)).scopes:
                answer["scope"] = approver.scope
            return _is_answered(Approval.read(theirs.post(target, answer)))
        except RequestError as error:
            if error.code in _LEFT_TO_OTHERS:
                return False
            if error.status != _ALREADY_ANSWERED or self._approval(ask, 0).status == "pending":
                raise
            return True
        finally:
            theirs.close()

    def _wait(self, ask: Ask, until: float, waiting: WaitOptions) -> bool:
        """Whether the approval stopped being pending in time."""
        if time.monotonic() >= until:
            return False
        log.warning("FuseOne waits for a person to answer %s", ask.link)
        if waiting.on_wait:
            waiting.on_wait(ask)
        approval = poll(lambda wait_s: self._approval(ask, wait_s), _is_answered, until)
        return _is_answered(approval)

    def _approval(self, ask: Ask, wait_s: int) -> Approval:
        target = route("approvals", str(ask.decision.approval))
        return Approval.read(self._connection.get(target, wait_s=wait_s))


def _subject(question: Body) -> bytes:
    asked_about = [question.get("tool"), question.get("arguments")]
    return sha256(json.dumps(asked_about, sort_keys=True).encode()).digest()


def _is_answered(approval: Approval) -> bool:
    return approval.status != "pending"


def poll(fetch: Callable[[int], T], done: Callable[[T], bool], until: float) -> T:
    """Long-polls until what is fetched is `done` or the time is up, and returns the last of it."""
    heard = time.monotonic()
    while True:
        began = time.monotonic()
        try:
            latest = fetch(math.ceil(min(max(until - began, 0), MAX_WAIT_S)))
        except GateUnavailableError:
            if time.monotonic() >= min(until, heard + _OUTAGE_S) or abandoned():
                raise
        else:
            heard = time.monotonic()
            if done(latest) or heard >= until or abandoned():
                return latest
        time.sleep(max(began + 0.2 - time.monotonic(), 0))
