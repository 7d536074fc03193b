"""Anthropic Messages."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from fuseone.gateway.apis.base import (
    Api,
    Pieces,
    Relay,
    Tools,
    definition,
    id_of,
    own_id,
    reminder,
    stream_failed,
    unversioned,
)
from fuseone.gateway.documents import Document, as_text, decode, event, without
from fuseone.gateway.history import Call, History, text_of
from fuseone.gateway.problems import GatewayError

# Any other kind of block is taken to come from a tool that the provider ran.
_MODELS_OWN = ("text", "thinking", "redacted_thinking", "tool_use", "fallback", "compaction")
# Tools that Anthropic defines and the agent runs.
_RUN_BY_AGENT = ("custom", "bash", "text_editor", "computer", "memory", "browser", "wait")
_MIN_THINKING_TOKENS = 1024


def _is_call(block: Document) -> bool:
    return bool(block["type"] == "tool_use")


def _call(block: Document) -> Call:
    return Call(str(block["id"]), str(block["name"]), as_text(block.get("input", {})))


def _blocks(content: Any) -> list[Document]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _previous_id(body: Document) -> str | None:
    return (body.get("thread") or {}).get("previous_message_id")


def _results(calls: Sequence[Call], reasons: Sequence[str]) -> Document:
    blocks = [
        {"type": "tool_result", "tool_use_id": call.id, "content": reason, "is_error": True}
        for call, reason in zip(calls, reasons, strict=True)
    ]
    return {"role": "user", "content": blocks}


class Messages(Api):
    path = "/v1/messages"
    provider = "anthropic"
    usage_format = "anthropic"
    cap_fields = ("max_tokens",)

    def history(self, body: Document) -> History:
        history = History()
        history.add_instruction(body.get("system"))
        if previous := _previous_id(body):
            history.add_reference(previous)
        for message in body["messages"]:
            if message["role"] == "system":
                history.add_instruction(message["content"])
            elif message["role"] == "assistant":
                self._add_answer(history, _blocks(message["content"]))
            else:
                self._add_input(history, _blocks(message["content"]))
        return history

    def _add_answer(self, history: History, blocks: list[Document]) -> None:
        for block in blocks:
            if block["type"] == "compaction":
                history.add_provider_tool("compaction", block.get("content"), block)
            elif block["type"] not in _MODELS_OWN:
                id = block.get("id") or block.get("tool_use_id")
                history.add_provider_tool(block["type"], id, block)
        history.add_answer(text_of(blocks), map(_call, filter(_is_call, blocks)))

    def _add_input(self, history: History, blocks: list[Document]) -> None:
        for block in blocks:
            if block["type"] == "tool_result":
                failed = bool(block.get("is_error"))
                history.add_result(str(block["tool_use_id"]), block.get("content"), failed)
            else:
                history.add_message([block])

    def tools(self, body: Document) -> Tools:
        tools = Tools([], ["mcp"] * bool(body.get("mcp_servers")))
        for tool in body.get("tools") or ():
            kind = unversioned(tool.get("type") or "custom").removesuffix("_toolset")
            if kind in _RUN_BY_AGENT:
                name, schema = tool.get("name", kind), tool.get("input_schema")
                tools.definitions.append(definition(name, tool, schema))
            else:
                tools.run_by_provider.append(kind)
        return tools

    def session(self, body: Document, headers: Mapping[str, str]) -> str | None:
        """A subagent, or a summary of the session so far, must not begin a clean run."""
        return headers.get("x-claude-code-session-id")

    def continues_stored_answer(self, body: Document) -> bool:
        return bool(_previous_id(body))

    def continuing(self, body: Document, id: str) -> Document:
        if not _previous_id(body):
            return body
        return body | {"thread": body["thread"] | {"previous_message_id": id}}

    def forwarded(self, body: Document, cap: int | None) -> Document:
        """The provider refuses a budget for thinking that is not below the cap."""
        body = super().forwarded(body, cap)
        thinking = body.get("thinking") or {}
        if cap is None or body["max_tokens"] != cap or (thinking.get("budget_tokens") or 0) < cap:
            return body
        if cap <= _MIN_THINKING_TOKENS:
            return without(body, "thinking")
        return body | {"thinking": thinking | {"budget_tokens": cap - 1}}

    def calls(self, answer: Document) -> list[Call]:
        return [_call(block) for block in answer["content"] if _is_call(block)]

    def provider_tools(self, body: Document, answer: Document) -> list[Document]:
        return [block for block in answer["content"] if block["type"] not in _MODELS_OWN]

    def is_cut_short(self, answer: Document) -> bool:
        return answer.get("stop_reason") in ("max_tokens", "model_context_window_exceeded")

    def as_history(self, answer: Document) -> History:
        return self.history({"messages": [{"role": "assistant", "content": answer["content"]}]})

    def stored_ids(self, body: Document, answer: Document) -> list[str]:
        return [answer["id"]] if body.get("thread") else []

    def with_refusals(self, body: Document, answer: Document, reasons: Sequence[str]) -> Document:
        content = [
            block | {"input": {}} if isinstance(block.get("input"), str) else block
            for block in answer["content"]
            if block.get("text") != ""
        ]
        said = {"role": "assistant", "content": content}
        return body | {"messages": [*body["messages"], said, _results(self.calls(answer), reasons)]}

    def with_reminder(self, body: Document, withheld: Document) -> Document:
        messages, calls = list(body["messages"]), self.calls(withheld)
        if _previous_id(body):  # the provider still holds the calls, and waits for their results
            closing = [_results(calls, [reminder([call]).strip() for call in calls])]
            return body | {"messages": closing + messages}
        last = max(n for n, each in enumerate(messages) if each["role"] == "assistant")
        content = _blocks(messages[last]["content"]) + _blocks(reminder(calls).strip())
        messages[last] = messages[last] | {"content": content}
        return body | {"messages": messages}

    def without_calls(self, answer: Document, notice: str) -> Document:
        kept = [block for block in answer["content"] if not _is_call(block)]
        stop = answer["stop_reason"] if self.is_cut_short(answer) else "end_turn"
        return answer | {"content": kept + _blocks(notice), "stop_reason": stop}

    def empty_answer(self, body: Document) -> Document:
        return {
            "id": own_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def relay(self, body: Document) -> Relay:
        return _MessagesRelay()

    def error(self, problem: GatewayError) -> Document:
        kinds = {404: "not_found_error", 413: "request_too_large"}
        error = without(super().error(problem)["error"], "param")
        error["type"] = kinds.get(problem.status, error["type"])
        return {"type": "error", "error": error}

    def error_event(self, problem: GatewayError) -> bytes:
        return event(self.error(problem))


class _MessagesRelay(Relay):
    keep_alive = event({"type": "ping"})

    def __init__(self) -> None:
        super().__init__()
        self._streamed: list[Document] = []  # the client's blocks, of every turn so far
        self._pieces = Pieces()
        self.begin_turn()

    def begin_turn(self) -> None:
        super().begin_turn()
        self._message: Document = {}
        self._blocks: dict[int, Document] = {}
        self._places: dict[int, int] = {}  # a streamed block's index for the client
        self._closing: Document = {"type": "message_delta", "delta": {}}

    def feed(self, data: bytes) -> bytes:
        given = decode(data)
        kind = given["type"]
        if "index" in given:
            return self._take_block_event(given)
        if kind == "message_start":
            return self._start(given)
        if kind == "message_delta":
            self._closing = given | {"delta": self._closing["delta"] | given["delta"]}
            counted = {k: v for k, v in (given.get("usage") or {}).items() if v is not None}
            self.usage = (self.usage or {}) | counted or None
        elif kind == "message_stop":
            self.complete = bool(self._message)
        elif kind == "error":
            raise stream_failed(given)
        else:
            return event(given)
        return b""

    def _start(self, given: Document) -> bytes:
        """A message may start with whole blocks, calls among them."""
        self._message, self.usage = given["message"], given["message"].get("usage")
        events = (
            [] if self.opened else [event(given | {"message": self._message | {"content": []}})]
        )
        self.opened, self.first_id = True, self.first_id or id_of(self._message)
        for index, block in enumerate(self._message.get("content") or ()):
            self._blocks[index] = block
            if not _is_call(block):
                events.append(self._whole_block(block))
        return b"".join(events)

    def _take_block_event(self, given: Document) -> bytes:
        index = given["index"]
        if given["type"] == "content_block_start":
            if index in self._blocks:
                raise ValueError("a block starts twice")
            block = self._blocks[index] = dict(given["content_block"])
            if not _is_call(block):
                self._places[index] = len(self._streamed)
                self._streamed.append(block)
        for name, value in without(given.get("delta") or {}, "type").items():
            part = ("citations", [value]) if name == "citation" else (name, value)
            self._pieces.add(self._blocks[index], *part)
        return event(given | {"index": self._places[index]}) if index in self._places else b""

    def answer(self) -> Document:
        self._pieces.join()
        for block in self._blocks.values():
            if text := block.pop("partial_json", ""):
                block["input"] = text
                with suppress(ValueError, RecursionError):
                    block["input"] = value if isinstance(value := decode(text), dict) else text
        whole = {"content": list(self._blocks.values()), "usage": self.usage}
        return {**self._message, **self._closing["delta"], **whole}

    def as_streamed(self, answer: Document) -> Document:
        sent = set(map(id, self._streamed))
        rest = [block for block in answer["content"] if id(block) not in sent]
        return answer | self.first_id | {"content": self._streamed + rest}

    def finish(self, answer: Document) -> bytes:
        events = []
        if not self.opened:
            begun: Document = answer | {"content": [], "stop_reason": None}
            events.append(event({"type": "message_start", "message": begun}))
        events += map(self._whole_block, answer["content"][len(self._streamed) :])
        delta = {name: answer.get(name) for name in ("stop_reason", "stop_sequence")}
        usage = answer.get("usage") or {"output_tokens": 0}
        closing = self._closing | {"delta": self._closing["delta"] | delta, "usage": usage}
        return b"".join([*events, event(closing), event({"type": "message_stop"})])

    def _whole_block(self, block: Document) -> bytes:
        at, empty, deltas = {"index": len(self._streamed)}, dict(block), []
        self._streamed.append(block)
        for name in ("text", "thinking", "signature"):
            if block["type"] in ("text", "thinking") and name in block:
                empty[name] = ""
                deltas.append({"type": f"{name}_delta", name: block[name]})
        if "input" in block:
            empty["input"] = {}
            deltas.append({"type": "input_json_delta", "partial_json": as_text(block["input"])})
        return b"".join(
            [
                event({"type": "content_block_start", **at, "content_block": empty}),
                *(event({"type": "content_block_delta", **at, "delta": each}) for each in deltas),
                event({"type": "content_block_stop", **at}),
            ]
        )
