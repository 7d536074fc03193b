"""Recording a session's model turns from its transcripts, after they have happened."""

import re
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fuseone.client.answers import Body, read_decision
from fuseone.client.connection import Connection, route
from fuseone.client.decision import Decision
from fuseone.client.errors import RequestError
from fuseone.client.hook.journal import Journal, digest
from fuseone.client.hook.transcripts import blocks_of, message_of, origin_of, participant, rows

PROVIDER = "anthropic"
_NEVER_ADMITTED = ("model_not_allowed", "model_unpriced")
_CONFLICT = 409


class _Turn(NamedTuple):
    id: str
    model: str
    usage: Body
    calls: bool
    finished: bool
    end: int  # the offset past its last row


class Usage:
    """The journal's note says how far each transcript is recorded."""

    def __init__(self, connection: Connection, journal: Journal, run: str, session: str) -> None:
        self._connection, self._journal, self._run = connection, journal, run
        self._session = session

    def record(self, transcripts: Iterable[str], *, at_rest: bool) -> Decision | None:
        """Gives the Gate's refusal of a turn, if there is one. That turn is tried again later.

        Unless the session is `at_rest`, its last turn may still be streaming.
        """
        deadline = time.monotonic() + self._connection.timeout_s / 2
        with self._journal.alone("usage.lock"):
            note = {"offsets": {}, "refusals": {}, **(self._journal.recall("usage") or {})}
            try:
                for path in transcripts:
                    for turn in self._turns(path, note["offsets"].get(path, 0), at_rest):
                        if time.monotonic() > deadline:
                            return None
                        refusal = self._send(turn, path, note["refusals"].get(turn.id, 0))
                        if refusal and refusal.code not in _NEVER_ADMITTED:
                            note["refusals"][turn.id] = note["refusals"].get(turn.id, 0) + 1
                        else:
                            note["offsets"][path] = turn.end
                        if refusal:
                            return refusal
            finally:
                self._journal.note("usage", note)
        return None

    def _turns(self, path: str, offset: int, at_rest: bool) -> Iterator[_Turn]:
        """A turn has a row for each of its blocks, and the last has its final usage."""
        last: _Turn | None = None
        for row, end in rows(path, offset, b'"usage"'):
            message = message_of(row)
            id, model, usage = message.get("id"), message.get("model"), message.get("usage")
            billed = isinstance(id, str) and isinstance(usage, dict) and model != "<synthetic>"
            if row.get("type") != "assistant" or not billed or origin_of(row, self._session):
                continue
            calls = any(block.get("type") == "tool_use" for block in blocks_of(row))
            if last and last.id != id:
                yield last
            elif last:
                calls = calls or last.calls
            name = re.sub(r"[^\w.:/@+-]", "-", str(model), flags=re.ASCII)[:128]
            last = _Turn(
                str(id), name, message["usage"], calls, bool(message.get("stop_reason")), end
            )
        if last and (last.finished or at_rest):
            yield last

    def _send(self, turn: _Turn, path: str, refusals: int) -> Decision | None:
        # The id comes from the message's, so a turn that is met twice is counted once.
        id = f"turn-{digest(turn.id)[:20]}.{refusals}"
        question = {"id": id, "provider": PROVIDER, "model": turn.model}
        if subagent := re.search(r"/agent-([\w-]{1,100})\.jsonl$", path, re.ASCII):
            question["participant"] = participant(subagent[1])
        report = {"usage": turn.usage, "usage_format": "anthropic"}
        report["action"] = "call" if turn.calls else "reply"
        try:
            answer = self._connection.post(route("runs", self._run, "turns"), question)
            decision = read_decision(answer, id)
            if decision.tell:  # this turn is over, so the words wait for an event to carry them
                self._journal.note("told", [*(self._journal.recall("told") or ()), decision.tell])
            if decision.verdict not in ("allow", "skip"):
                return decision
            if decision.code != "already_done":
                self._connection.post(route("runs", self._run, "turns", id, "result"), report)
        except RequestError as error:
            if error.status != _CONFLICT:  # it is on record already
                raise
        return None
