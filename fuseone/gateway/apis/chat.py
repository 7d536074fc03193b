"""OpenAI Chat Completions."""

import time
from collections.abc import Sequence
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
from fuseone.gateway.problems import BAD_REQUEST, GatewayError

_CALL_FIELDS = ("tool_calls", "function_call")


def _calls_in(message: Document) -> list[Call]:
    """The older `function_call` has no id, so its result names its function."""
    calls = [_call(each) for each in message.get("tool_calls") or ()]
    if older := message.get("function_call"):
        calls.append(_call({"id": older["name"], "function": older}))
    return calls


def _call(given: Document) -> Call:
    id = str(given.get("id") or "")
    if given.get("type") == "custom":
        custom = given["custom"]
        return Call(id, str(custom["name"]), as_text({"input": custom.get("input")}))
    function = given["function"]
    return Call(id, str(function["name"]), as_text(function.get("arguments") or "{}"))


def _message(answer: Document) -> Document:
    message: Document = answer["choices"][0]["message"]
    return message


def _with_message(answer: Document, message: Document, **more: object) -> Document:
    first, *others = answer["choices"]
    return answer | {"choices": [first | {"message": message} | more, *others]}


class ChatCompletions(Api):
    path = "/chat/completions"
    provider = "openai"
    usage_format = "openai-chat"
    cap_fields = ("max_completion_tokens", "max_tokens")

    def history(self, body: Document) -> History:
        if body.get("n") not in (None, 1) and (body.get("tools") or body.get("functions")):
            message = "with tools, `n` must be 1: the Gate cannot know which choice will be run."
            raise GatewayError(BAD_REQUEST, "several_choices", message)
        history = History()
        for each in body["messages"]:
            role, content = each["role"], each.get("content")
            if role == "assistant":
                history.add_answer(text_of(content), _calls_in(each))
            elif role in ("tool", "function"):
                history.add_result(str(each.get("tool_call_id", each.get("name"))), content)
            elif role in ("system", "developer"):
                history.add_instruction(content)
            else:
                history.add_message(content)
        return history

    def tools(self, body: Document) -> Tools:
        tools = Tools([], ["web_search"] * (body.get("web_search_options") is not None))
        older = [{"function": each} for each in body.get("functions") or ()]
        for tool in (*(body.get("tools") or ()), *older):
            kind = tool.get("type", "function")
            if kind in ("function", "custom"):
                own = tool[kind]
                tools.definitions.append(definition(own["name"], own, own.get("parameters")))
            else:
                tools.run_by_provider.append(unversioned(kind))
        return tools

    def forwarded(self, body: Document, cap: int | None) -> Document:
        if body.get("stream"):
            options = body.get("stream_options") or {}
            body = body | {"stream_options": options | {"include_usage": True}}
        return super().forwarded(body, cap)

    def checked(self, answer: Document) -> Document:
        """Only the first choice is decided, so no other may keep a call."""
        first, *others = super().checked(answer)["choices"]
        others = [each | {"message": without(each["message"], *_CALL_FIELDS)} for each in others]
        return answer | {"choices": [first, *others]}

    def calls(self, answer: Document) -> list[Call]:
        return _calls_in(_message(answer))

    def provider_tools(self, body: Document, answer: Document) -> list[Document]:
        """This API does not say when the provider ran a tool, so offering one counts too."""
        cited = _message(answer).get("annotations") or answer.get("citations")
        offered = self.tools(body).run_by_provider
        return [{"offered": offered, "citations": cited}] if cited or offered else []

    def billed_tools(self, body: Document, answer: Document) -> dict[str, int]:
        return {"web_search": 1} if body.get("web_search_options") is not None else {}

    def is_cut_short(self, answer: Document) -> bool:
        return bool(answer["choices"][0].get("finish_reason") == "length")

    def as_history(self, answer: Document) -> History:
        return self.history({"messages": [_message(answer) | {"role": "assistant"}]})

    def with_refusals(self, body: Document, answer: Document, reasons: Sequence[str]) -> Document:
        message = _message(answer)
        said = {name: value for name, value in message.items() if value} | {"role": "assistant"}
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": reason}
            if message.get("tool_calls")
            else {"role": "function", "name": call.name, "content": reason}
            for call, reason in zip(_calls_in(message), reasons, strict=True)
        ]
        return body | {"messages": [*body["messages"], without(said, "annotations"), *results]}

    def with_reminder(self, body: Document, withheld: Document) -> Document:
        messages = list(body["messages"])
        last = max(n for n, each in enumerate(messages) if each["role"] == "assistant")
        text = text_of(messages[last].get("content")) + reminder(self.calls(withheld))
        messages[last] = messages[last] | {"content": text}
        return body | {"messages": messages}

    def without_calls(self, answer: Document, notice: str) -> Document:
        message = without(_message(answer), *_CALL_FIELDS)
        message["content"] = "\n\n".join(filter(None, (text_of(message.get("content")), notice)))
        finish = "length" if self.is_cut_short(answer) else "stop"
        return _with_message(answer, message, finish_reason=finish)

    def empty_answer(self, body: Document) -> Document:
        return {
            "id": own_id("chatcmpl-"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": body["model"],
            "choices": [{"index": 0, "message": {"role": "assistant"}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def relay(self, body: Document) -> Relay:
        return _ChatRelay(bool((body.get("stream_options") or {}).get("include_usage")))


class _ChatRelay(Relay):
    def __init__(self, wants_usage: bool) -> None:
        super().__init__()
        self._wants_usage = wants_usage
        self._earlier_text = ""  # of turns whose calls were refused
        self._message: Document = {}
        self._pieces = Pieces()

    def begin_turn(self) -> None:
        super().begin_turn()
        self._earlier_text += self._message.get("content") or ""
        self._message = {"role": "assistant", "content": None}
        self._envelope: Document = {}
        self._closing: Document = {}  # the choice that had the reason for finishing
        self._calls: dict[object, Document] = {}  # the latest under each index

    def feed(self, data: bytes) -> bytes:
        if data == b"[DONE]":
            self.complete = bool(self._envelope)
            return b""
        chunk = decode(data)
        if chunk.get("error"):
            raise stream_failed(chunk, named=False)
        self.usage = chunk.get("usage") or self.usage
        self._envelope |= chunk
        self.first_id = self.first_id or id_of(chunk)
        given = chunk.get("choices") or ()
        visible = [each for choice in given if (each := self._take(choice))]
        if not visible and (given or chunk.get("usage")):
            return b""
        return event(chunk | self.first_id | {"choices": visible}, named=False)

    def _take(self, choice: Document) -> Document | None:
        delta = choice.get("delta") or {}
        shown = without(delta, *_CALL_FIELDS)
        choice = without(choice, "message") | {"delta": shown}
        if choice.get("index"):
            return choice
        for fragment in delta.get("tool_calls") or ():
            self._take_call(fragment)
        if older := delta.get("function_call"):
            self._merge(self._message.setdefault("function_call", {}), older)
        shown.pop("role", None)  # SDKs would join two turns' roles into one word
        for name, value in shown.items():
            self._pieces.add(self._message, name, value)
        if choice.get("finish_reason"):
            self._closing, self.complete = without(choice, "delta", "logprobs"), True
        if not self.opened:
            self.opened, shown["role"] = True, "assistant"
        return choice | {"finish_reason": None} if any(shown.values()) else None

    def _take_call(self, fragment: Document) -> None:
        index = fragment.get("index")
        call = self._calls.get(index)
        # Some providers give every call the same index, or none.
        if call is None or fragment.get("id") not in (None, "", call.get("id")):
            call = self._calls[index] = {}
            self._message.setdefault("tool_calls", []).append(call)
        self._merge(call, without(fragment, "index"))

    def _merge(self, target: Document, fragment: Document) -> None:
        for name, value in fragment.items():
            if name in ("function", "custom") and value:
                self._merge(target.setdefault(name, {}), value)
            elif name in ("arguments", "input"):
                self._pieces.add(target, name, value)
            elif name == "name" and value and value != target.get(name):
                target[name] = target.get(name, "") + value
            elif value:
                target[name] = value

    def answer(self) -> Document:
        self._pieces.join()
        choice = {"index": 0, "finish_reason": "stop", **self._closing, "message": self._message}
        whole = {"object": "chat.completion", "choices": [choice], "usage": self.usage}
        return self._envelope | whole

    def as_streamed(self, answer: Document) -> Document:
        message = _message(answer)
        if not self._earlier_text:
            return answer | self.first_id
        text = self._earlier_text + (message.get("content") or "")
        return _with_message(answer | self.first_id, message | {"content": text})

    def finish(self, answer: Document) -> bytes:
        envelope = without(answer, "usage") | {"object": "chat.completion.chunk"}
        choice, message = answer["choices"][0], _message(answer)
        streamed = len(self._earlier_text) + len(self._message.get("content") or "")

        def chunk(delta: Document, **more: Any) -> bytes:
            one = {"index": 0, "delta": delta, "finish_reason": None, **more}
            return event(envelope | {"choices": [one]}, named=False)

        events = []
        if not self.opened:
            events.append(chunk(without(message, "content", *_CALL_FIELDS) | {"role": "assistant"}))
        if rest := text_of(message.get("content"))[streamed:]:
            events.append(chunk({"content": rest}))
        for index, call in enumerate(message.get("tool_calls") or ()):
            events.append(chunk({"tool_calls": [call | {"index": index}]}))
        if older := message.get("function_call"):
            events.append(chunk({"function_call": older}))
        events.append(chunk({}, **without(choice, "message", "delta")))
        if self._wants_usage and answer.get("usage"):
            events.append(event(envelope | {"choices": [], "usage": answer["usage"]}, named=False))
        return b"".join([*events, b"data: [DONE]\n\n"])
