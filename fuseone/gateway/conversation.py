"""One request's dealings with the Gate: finding its run, and asking about each turn and answer."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from fuseone.client.connection import RUN_ID
from fuseone.client.permits import model_name
from fuseone.gateway.apis.base import Api
from fuseone.gateway.documents import SHAPE_ERRORS, Document, decode, encode, without
from fuseone.gateway.gate import Gate
from fuseone.gateway.history import Call, History, digest, reference
from fuseone.gateway.problems import BAD_REQUEST, STOPPED, GatewayError, ProviderError
from fuseone.gateway.settings import Settings

BYTES_PER_TOKEN = 3  # fewer than most text has, so that a hold errs on the high side
MAX_RECORDED_BYTES = 4 * 2**20  # of one answer
_PROVIDER_ID = "fuseone_provider_id"


def fresh_id() -> str:
    """A first turn's id is also its run's, so it sorts by time as the Gate's own do."""
    return f"{int(time.time()):08x}{os.urandom(6).hex()}"


@dataclass(frozen=True)
class Proposal:
    """A turn's answer, as the agent would get it."""

    turn: str
    answer: Document
    calls: list[Call]
    provider_id: str | None = None  # of the turn's own answer, where a stream began under another

    def call_id(self) -> str:
        """A new one. It names the turn, so that erasing a call's arguments reaches the answer."""
        return f"{self.turn}.{os.urandom(4).hex()}"


class Conversation:
    def __init__(
        self, gate: Gate, settings: Settings, api: Api, request: web.BaseRequest, body: Document
    ) -> None:
        """Raises GatewayError for a request that cannot be read."""
        self._gate, self._api, self._body = gate, api, body
        try:
            self._history, self._tools = api.history(body), api.tools(body)
            session = api.session(body, request.headers)
            session = digest(session) if session else None
            api.forwarded(body, 1)
        except SHAPE_ERRORS:
            message = f"the request's messages or tools are not in the shape that {api.path} takes."
            raise GatewayError(BAD_REQUEST, "invalid_request", message) from None
        if not (model := model_name(body.get("model"))):
            raise GatewayError(BAD_REQUEST, "invalid_request", "the request names no `model`.")
        self.run = request.headers.get("FuseOne-Run", "").strip() or None
        if self.run and not re.fullmatch(RUN_ID, self.run):
            message = "FuseOne-Run takes up to 128 letters, digits and `._:-`."
            raise GatewayError(BAD_REQUEST, "invalid_request", message)
        definitions = encode(self._tools.definitions)
        self._history.instruction_bytes += len(definitions)
        self._names = self._history.names
        self._asking: Document = {
            "agent": settings.agent,
            "provider": settings.providers[api.provider].name,
            "model": model,
            "prompt": self._history.prompt_sizes(),
            "provider_tools": sorted({model_name(t) or "" for t in self._tools.run_by_provider}),
        }
        self._about = _given_in_headers(request)
        self._finding = {
            **self._about,
            "history": self._names,
            "session": session,
            "tools": digest(definitions.decode()) if self._tools.definitions else None,
            "retry": request.headers.get("x-stainless-retry-count", "0") != "0",
            "from_person": settings.trust_user_messages,
        }
        self._position: int | None = None  # the step under which the Gate keeps this request
        self._wants_tools = False
        self.console = ""  # the address that people reach the Gate at

    async def ask_turn(self, added_bytes: int = 0) -> Document:
        """The first time, this also finds the run and reports what is new in the history."""
        history = self._history
        size = history.instruction_bytes + history.sizes.total() + added_bytes
        estimate = {
            "input_tokens": size // BYTES_PER_TOKEN + 1,
            "output_tokens": self._api.output_limit(self._body),
        }
        request = self._asking | {"id": fresh_id(), "run": self.run, "estimate": estimate}
        if self._position is not None:
            return await self._gate.post("/v1/conversations/turns", request)
        opened: Document = {"send_from": history.answered}
        while "send_from" in opened:
            request |= self._finding | {"contents": history.contents(opened["send_from"])}
            opened = await self._gate.post("/v1/conversations/turns", request)
        self.run, self.console = opened["run"], opened["console"]
        self._position, self._wants_tools = opened.get("position"), "wants_tools" in opened
        return opened

    def stored_answer(self, opened: Document) -> Document:
        return self._api.from_store(without(opened["stored"], _PROVIDER_ID), self._body)

    def to_forward(self, opened: Document) -> Document:
        """The request, mended where the agent's last answer was not the provider's own, and with
        what people wrote for the model about that answer's calls."""
        api, body, recalled = self._api, self._body, opened.get("recalled")
        with suppress(*SHAPE_ERRORS):  # it may have been another API's answer
            if recalled and _PROVIDER_ID in recalled:
                body = api.continuing(body, recalled[_PROVIDER_ID])
            if recalled and opened.get("was_notice") and api.calls(recalled):
                body = api.with_reminder(body, recalled)
        return api.with_told(body, opened["tell"]) if "tell" in opened else body

    def turn_result(self, answer: Document, proposal: Proposal) -> Document:
        """`answer` is the provider's own, without what earlier turns streamed."""
        api, body = self._api, self._body
        ran = api.provider_tools(body, answer)
        renamed = {_PROVIDER_ID: proposal.provider_id} if proposal.provider_id else {}
        result = {
            "action": "call" if proposal.calls else "reply",
            "usage": answer.get("usage"),
            "usage_format": api.usage_format,
            "served_model": model_name(answer.get("model")),
            "partial": api.is_cut_short(answer),
            "provider_tools": api.billed_tools(body, answer),
        }
        return {
            "result": result,
            "output": _within_limit(api.to_store(proposal.answer) | renamed),
            "outside": _within_limit(ran) if ran else None,
            "tools": self._tools.definitions if self._wants_tools else None,
            "tools_digest": self._finding["tools"] if self._wants_tools else None,
        }

    async def decide(self, proposal: Proposal, ids: list[str], result: Document) -> list[Document]:
        """Reports the turn and asks about its calls. A call that was not asked about gives {}."""
        calls = [
            {"id": id, "name": digest(call.id), "tool": call.name, "arguments": call.arguments}
            for id, call in zip(ids, proposal.calls, strict=True)
        ]
        self._wants_tools = False
        body = result | self._placed(proposal.answer) | {"calls": calls}
        body["recall"] = bool(proposal.provider_id and body["aliases"])
        found = await self._answer(proposal.turn, body)
        if found.get("superseded"):
            message = "the same request was sent again, and only the later one gets its calls."
            raise GatewayError(STOPPED, "superseded", message)
        decisions = [decision or {} for decision in found["decisions"]]
        for position, reason in found.get("malformed", {}).items():
            decisions[int(position)] = {"verdict": "block", "reason": reason}
        return decisions

    async def withhold(
        self,
        turn: str,
        released: list[str],
        notice: Document | None = None,
        awaits_approval: bool = False,
    ) -> None:
        """Takes back calls that the agent will not get. `notice` is what it gets instead."""
        body: Document = {"withheld": released}
        if notice:
            body |= self._placed(notice) | {"notice": True}
            body["recall"] = awaits_approval or bool(body["aliases"])
        if released or notice:
            await self._answer(turn, body)

    def _placed(self, answer: Document) -> Document:
        added: History = self._api.as_history(answer)
        return {
            "position": self._position,
            **self._about,
            "history": self._names,
            "answer": added.names,
            "aliases": list(map(reference, self._api.stored_ids(self._body, answer))),
        }

    async def _answer(self, turn: str, body: Document) -> Document:
        return await self._gate.post(f"/v1/runs/{self.run}/turns/{turn}/answer", body)

    async def report_failure(self, turn: str, failure: ProviderError, usage: object) -> None:
        """The run stays open, since SDKs send the request again."""
        message = failure.body[:10_000].decode(errors="replace") or None
        result = {
            "error": {"code": failure.code, "message": message, "retrying": True},
            "estimated": failure.billed,
            "usage": usage,
            "usage_format": self._api.usage_format,
        }
        await self._gate.post(f"/v1/runs/{self.run}/turns/{turn}/result", result)

    async def heartbeat(self, turn: str) -> str | None:
        """Why the turn must stop, if it must."""
        beat = await self._gate.post(f"/v1/runs/{self.run}/turns/{turn}/heartbeat", {})
        return beat.get("code")


def _within_limit(value: object) -> object:
    size = len(encode(value))
    return value if size <= MAX_RECORDED_BYTES else f"[{size} bytes, too large to keep]"


def _given_in_headers(request: web.BaseRequest) -> Document:
    given: Document = {}
    for name, kind, what in (("context", dict, "object"), ("subjects", list, "list of texts")):
        if text := request.headers.get(f"FuseOne-{name}", "").strip():
            try:
                given[name] = decode(text)
            except SHAPE_ERRORS:
                given[name] = None
            if not isinstance(given[name], kind):
                message = f"the header FuseOne-{name.title()} must be a JSON {what}."
                raise GatewayError(BAD_REQUEST, "invalid_request", message)
    return given
