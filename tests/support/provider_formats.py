"""What the stand-in provider replies, and how each of the three APIs writes it."""

import json
import re
import threading
import uuid
from dataclasses import dataclass, field


def _new_id(prefix):
    return f"{prefix}{uuid.uuid4().hex[:24]}"


@dataclass
class Call:
    name: str
    args: dict | str = field(default_factory=dict)  # a string is sent as it is, JSON or not
    id: str | None = None  # None gives a new one each time

    @property
    def text(self):
        return self.args if isinstance(self.args, str) else json.dumps(self.args)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    tokens: tuple | None = (100, 20)  # input and output. None sends no usage
    usage: dict | None = None  # sent as it is, in place of `tokens`
    cumulative: bool = False  # an Anthropic stream's last usage repeats the input's counts
    model: str | None = None  # the model that served it. By default, the one asked for
    thinking: str = ""  # a thinking block, a reasoning item or `reasoning_content`
    search: str = ""  # the result of a web search that the provider ran first
    extra: dict = field(default_factory=dict)  # further top-level fields
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None  # closes after this many events, or in the middle of a body
    error_after: int | None = None  # a stream's error event, after this many others
    until: threading.Event | None = None  # waits for this, and then for `delay_s`,
    delay_s: float = 0  # before the body or in a stream after `pause_after` events
    pause_after: int = 0


def _words(text):
    return re.findall(r"\s*\S+\s*", text) or [text]


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _usage(reply, build):
    return reply.usage or (build(*reply.tokens) if reply.tokens else None)


class Chat:
    def error(self, status, message):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def error_event(self, message):
        return self.error(500, message)

    def whole(self, reply, body):
        message = {"role": "assistant", "content": reply.text or None, "refusal": None}
        if reply.thinking:
            message["reasoning_content"] = reply.thinking
        if reply.search:
            cited = {"url": "https://example.com", "title": reply.search}
            where = {"start_index": 0, "end_index": 1}
            message["annotations"] = [{"type": "url_citation", "url_citation": cited | where}]
        if reply.calls:
            message["tool_calls"] = [
                {
                    "id": call.id or _new_id("call_"),
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.text},
                }
                for call in reply.calls
            ]
        finish = "tool_calls" if reply.calls else "stop"
        usage = _usage(
            reply, lambda i, o: {"prompt_tokens": i, "completion_tokens": o, "total_tokens": i + o}
        )
        return {
            "id": _new_id("chatcmpl-"),
            "object": "chat.completion",
            "created": 1_700_000_000,
            "model": reply.model or body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            **({"usage": usage} if usage else {}),
            **reply.extra,
        }

    def events(self, reply, body):
        whole = self.whole(reply, body)
        (choice,), usage = whole.pop("choices"), whole.pop("usage", None)
        whole["object"] = "chat.completion.chunk"

        def chunk(delta, finish=None):
            return whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

        yield chunk({"role": "assistant", "content": ""})
        if reply.thinking:
            yield chunk({"reasoning_content": reply.thinking})
        for word in _words(reply.text) if reply.text else ():
            yield chunk({"content": word})
        if reply.search:
            yield chunk({"annotations": choice["message"]["annotations"]})
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
            yield chunk({"tool_calls": [opening]})
            for half in _halves(call["function"]["arguments"]):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
        yield chunk({}, choice["finish_reason"])
        if usage and (body.get("stream_options") or {}).get("include_usage"):
            yield whole | {"choices": [], "usage": usage}
        yield "[DONE]"


class Responses(Chat):
    def error_event(self, message):
        return {"type": "error", "code": "server_error", "message": message, "param": None}

    def whole(self, reply, body):
        output, done = [], {"status": "completed"}
        if reply.thinking:
            summary = [{"type": "summary_text", "text": reply.thinking}]
            output.append({"type": "reasoning", "id": _new_id("rs_"), "summary": summary})
        if reply.search:
            action = {"type": "search", "query": reply.search}
            output.append(
                {"type": "web_search_call", "id": _new_id("ws_"), "action": action} | done
            )
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            message = {"type": "message", "id": _new_id("msg_"), "role": "assistant"}
            output.append(message | {"content": content} | done)
        for call in reply.calls:
            ids = {"id": _new_id("fc_"), "call_id": call.id or _new_id("call_")}
            made = {"type": "function_call", "name": call.name, "arguments": call.text}
            output.append(made | ids | done)
        details = {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        usage = _usage(
            reply,
            lambda i, o: {"input_tokens": i, "output_tokens": o, "total_tokens": i + o, **details},
        )
        return {
            "id": _new_id("resp_"),
            "object": "response",
            "created_at": 1_700_000_000,
            "status": "completed",
            "error": None,
            "model": reply.model or body["model"],
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": usage,
            **reply.extra,
        }

    def events(self, reply, body):
        for number, (kind, fields) in enumerate(self._events(self.whole(reply, body))):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def _events(self, whole):
        begun = whole | {"status": "in_progress", "output": [], "usage": None}
        yield "created", {"response": begun}
        yield "in_progress", {"response": begun}
        for index, item in enumerate(whole["output"]):
            at = {"item_id": item["id"], "output_index": index}
            empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
            yield "output_item.added", {"output_index": index, "item": item | empty}
            if item["type"] == "message":
                (part,), at = item["content"], at | {"content_index": 0}
                yield "content_part.added", at | {"part": part | {"text": ""}}
                for word in _words(part["text"]):
                    yield "output_text.delta", at | {"delta": word, "logprobs": []}
                yield "output_text.done", at | {"text": part["text"], "logprobs": []}
                yield "content_part.done", at | {"part": part}
            elif item["type"] == "function_call":
                for half in _halves(item["arguments"]):
                    yield "function_call_arguments.delta", at | {"delta": half}
                made = {"name": item["name"], "arguments": item["arguments"]}
                yield "function_call_arguments.done", at | made
            yield "output_item.done", {"output_index": index, "item": item}
        yield "completed", {"response": whole}


class Messages:
    def error(self, status, message):
        kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
        kind = kinds.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_event(self, message):
        return self.error(529, message)

    def whole(self, reply, body):
        content = []
        if reply.thinking:
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": "c2ln"})
        if reply.search:
            use = {"id": _new_id("srvtoolu_"), "name": "web_search", "input": {"query": "news"}}
            found = {"type": "web_search_result", "url": "https://example.com"}
            found |= {"title": reply.search, "encrypted_content": "c2VhcmNo", "page_age": None}
            content.append({"type": "server_tool_use", **use})
            content.append(
                {"type": "web_search_tool_result", "tool_use_id": use["id"], "content": [found]}
            )
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        for call in reply.calls:
            use = {"id": call.id or _new_id("toolu_"), "name": call.name, "input": call.args}
            content.append({"type": "tool_use", **use})
        usage = _usage(reply, lambda i, o: {"input_tokens": i, "output_tokens": o})
        return {
            "id": _new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": reply.model or body["model"],
            "content": content,
            "stop_reason": "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
            **({"usage": usage} if usage else {}),
            **reply.extra,
        }

    def events(self, reply, body):
        whole = self.whole(reply, body)
        usage = whole.pop("usage", None)
        first = {"usage": usage | {"output_tokens": 1}} if usage else {}
        last = {"usage": {"output_tokens": usage["output_tokens"]}} if usage else {}
        if usage and reply.cumulative:
            last = {"usage": {name: n for name, n in usage.items() if name != "cache_creation"}}
        begun = whole | {"content": [], "stop_reason": None} | first
        yield {"type": "message_start", "message": begun}
        for index, block in enumerate(whole["content"]):
            empty, deltas = self._pieces(block)
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        ended = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ended, **last}
        yield {"type": "message_stop"}

    def _pieces(self, block):
        if block["type"] == "text":
            return {"text": ""}, [{"type": "text_delta", "text": w} for w in _words(block["text"])]
        if block["type"] == "thinking":
            return {"thinking": "", "signature": ""}, [
                {"type": "thinking_delta", "thinking": block["thinking"]},
                {"type": "signature_delta", "signature": block["signature"]},
            ]
        if "input" in block:
            halves = _halves(Call("", block["input"]).text)
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": h} for h in halves]
        return {}, []


FORMATS = {"chat": Chat(), "responses": Responses(), "messages": Messages()}
