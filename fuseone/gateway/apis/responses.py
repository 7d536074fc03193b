"""OpenAI Responses."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from fuseone.gateway.apis.base import (
    OWN_ID,
    Api,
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

_FUNCTIONS = ("function_call", "custom_tool_call")
_APPROVAL = "mcp_approval_request"
# Any other kind of item that is not the agent's to run comes from a tool that the provider ran.
_MODELS_OWN = ("message", "reasoning", "compaction", "reasoning_deadline", "current_time_reminder")
# Tools that OpenAI defines and the agent runs, with the name that their calls are decided under.
_RUN_BY_AGENT = {name: name for name in ("apply_patch", "computer", "local_shell", "shell")}
_RUN_BY_AGENT["computer_use"] = "computer"
_AS_BEGUN: dict[str, Document] = {
    "message": {"content": []},
    "function_call": {"arguments": ""},
    "custom_tool_call": {"input": ""},
}
_ECHOED = ("tools", "instructions")  # an answer repeats these from its request


def _kind(item: Document) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def _may_be_call(item: Document) -> bool:
    kind = _kind(item)
    return kind in (*_FUNCTIONS, _APPROVAL) or (
        kind.endswith("_call") and bool(item.get("call_id"))
    )


def _is_result(item: Document) -> bool:
    kind = _kind(item)
    return kind == "mcp_approval_response" or (
        kind.endswith("_output") and bool(item.get("call_id"))
    )


def _call_items(output: list[Document]) -> list[Document]:
    """A built-in tool's call that comes with its result was run by the provider."""
    ran = {item.get("call_id") for item in output if _is_result(item)}
    return [
        item
        for item in output
        if _may_be_call(item) and (item["type"] in _FUNCTIONS or item.get("call_id", "") not in ran)
    ]


def _call(item: Document) -> Call:
    kind, id = item["type"], str(item.get("call_id") or item.get("id"))
    if kind not in (*_FUNCTIONS, _APPROVAL):
        arguments = without(item, "type", "id", "call_id", "status")
        return Call(id, kind.removesuffix("_call"), as_text(arguments))
    group = item.get("namespace") or item.get("server_label")
    name = f"{group}.{item['name']}" if group else str(item["name"])
    if kind == "custom_tool_call":
        return Call(id, name, as_text({"input": item.get("input")}))
    return Call(id, name, as_text(item.get("arguments") or "{}"))


def _input(body: Document) -> list[Document]:
    given = body.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def _conversation(body: Document) -> str | None:
    given = body.get("conversation")
    return given["id"] if isinstance(given, dict) else given


def _is_from_model(item: Document) -> bool:
    return not _is_result(item) and item.get("role", "assistant") == "assistant"


def _is_own(item: Document) -> bool:
    return str(item.get("id")).startswith(f"msg_{OWN_ID}")


def _result(item: Document, reason: str) -> Document:
    """A built-in tool's result has no room for words, so a message stands in for its call."""
    if item["type"] in _FUNCTIONS:
        return {"type": f"{item['type']}_output", "call_id": item["call_id"], "output": reason}
    return {"role": "developer", "content": f"{_call(item).name}: {reason}"}


class Responses(Api):
    path = "/responses"
    provider = "openai"
    usage_format = "openai-responses"
    cap_fields = ("max_output_tokens",)

    def history(self, body: Document) -> History:
        if body.get("background"):
            message = "`background` is not supported: its calls would be fetched past the Gate."
            raise GatewayError(BAD_REQUEST, "background", message)
        history = History()
        history.add_instruction(body.get("instructions"))
        if stored := body.get("previous_response_id") or _conversation(body):
            history.add_reference(stored)
        for from_model, items in groupby(_input(body), _is_from_model):
            (self._add_answer if from_model else self._add_input)(history, list(items))
        return history

    def _add_answer(self, history: History, items: list[Document]) -> None:
        for item in items:
            kind = _kind(item)
            if kind == "item_reference":
                history.add_reference(item["id"])
            elif not (_may_be_call(item) or kind in ("message", "reasoning")):
                history.add_provider_tool(kind, item.get("id"), item)
        text = "".join(text_of(item["content"]) for item in items if _kind(item) == "message")
        history.add_answer(text, map(_call, filter(_may_be_call, items)))

    def _add_input(self, history: History, items: list[Document]) -> None:
        for item in items:
            if _is_result(item):
                call = item.get("call_id") or item["approval_request_id"]
                output = item.get("output", without(item, "id", "call_id"))
                history.add_result(str(call), output, item.get("status") == "failed")
            elif item["role"] in ("system", "developer"):
                history.add_instruction(item.get("content"))
            else:
                history.add_message(item["content"])

    def tools(self, body: Document) -> Tools:
        tools = Tools([], [])
        added = [tool for item in _input(body) for tool in _added_tools(item)]
        for tool in (*(body.get("tools") or ()), *added):
            kind = unversioned(tool["type"])
            if kind in ("function", "custom"):
                tools.definitions.append(definition(tool["name"], tool, tool.get("parameters")))
            elif kind == "namespace":
                tools.definitions.extend(
                    definition(f"{tool['name']}.{each['name']}", each, each.get("parameters"))
                    for each in tool["tools"]
                )
            elif kind in _RUN_BY_AGENT and not _is_hosted_shell(tool):
                tools.definitions.append(definition(_RUN_BY_AGENT[kind], tool, None))
            else:
                tools.run_by_provider.append(kind)
        return tools

    def session(self, body: Document, headers: Mapping[str, str]) -> str | None:
        return _conversation(body)

    def continues_stored_answer(self, body: Document) -> bool:
        return bool(body.get("previous_response_id") or _conversation(body))

    def continuing(self, body: Document, id: str) -> Document:
        return body | {"previous_response_id": id} if body.get("previous_response_id") else body

    def forwarded(self, body: Document, cap: int | None) -> Document:
        """The provider does not know the ids of the gateway's own messages."""
        if any(map(_is_own, items := _input(body))):
            said = "A tool call was not allowed."
            own = (
                {"role": "assistant", "content": text_of(item.get("content")) or said}
                if _is_own(item)
                else item
                for item in items
            )
            body = body | {"input": list(own)}
        return super().forwarded(body, cap)

    def calls(self, answer: Document) -> list[Call]:
        return list(map(_call, _call_items(answer["output"])))

    def provider_tools(self, body: Document, answer: Document) -> list[Document]:
        calls = _call_items(answer["output"])
        return [i for i in answer["output"] if i["type"] not in _MODELS_OWN and i not in calls]

    def billed_tools(self, body: Document, answer: Document) -> dict[str, int]:
        kinds = (item["type"] for item in self.provider_tools(body, answer))
        return Counter(kind.removesuffix("_call") for kind in kinds if kind.endswith("_call"))

    def is_cut_short(self, answer: Document) -> bool:
        return answer.get("status") == "incomplete"

    def as_history(self, answer: Document) -> History:
        return self.history({"input": answer["output"]})

    def stored_ids(self, body: Document, answer: Document) -> list[str]:
        if body.get("store") is False:
            return []
        ids = (answer.get("id"), _conversation(body), *(i.get("id") for i in answer["output"]))
        return [id for id in ids if id]

    def to_store(self, answer: Document) -> Document:
        return without(answer, *_ECHOED)

    def from_store(self, answer: Document, body: Document) -> Document:
        return answer | {"tools": body.get("tools") or [], "instructions": body.get("instructions")}

    def with_refusals(self, body: Document, answer: Document, reasons: Sequence[str]) -> Document:
        calls = _call_items(answer["output"])
        results = [_result(item, reason) for item, reason in zip(calls, reasons, strict=True)]
        if _conversation(body):  # the provider has added the request and its answer to it
            return body | {"input": results}
        stateless = body.get("store") is False
        said = [
            item
            for item in answer["output"]
            if (item["type"] in _FUNCTIONS or item not in calls)
            and not (
                stateless and item["type"] == "reasoning" and not item.get("encrypted_content")
            )
        ]
        return body | {"input": [*_input(body), *said, *results]}

    def with_told(self, body: Document, words: str) -> Document:
        return body | {"input": [*_input(body), {"role": "user", "content": words}]}

    def with_reminder(self, body: Document, withheld: Document) -> Document:
        items, calls = _input(body), _call_items(withheld["output"])
        if self.continues_stored_answer(body):  # the provider waits for the calls' results
            closing = [_result(item, reminder([_call(item)]).strip()) for item in calls]
            return body | {"input": closing + items}
        after = 1 + max(n for n, item in enumerate(items) if _is_from_model(item))
        items.insert(after, {"role": "assistant", "content": reminder(map(_call, calls)).strip()})
        return body | {"input": items}

    def without_calls(self, answer: Document, notice: str) -> Document:
        calls = _call_items(answer["output"])
        message = {"type": "message", "id": own_id("msg_"), "role": "assistant"}
        content = [{"type": "output_text", "text": notice, "annotations": []}]
        kept = [item for item in answer["output"] if item not in calls]
        return answer | {"output": [*kept, message | {"status": "completed", "content": content}]}

    def empty_answer(self, body: Document) -> Document:
        return {
            "id": own_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "completed",
            "model": body["model"],
            "output": [],
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            "usage": {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0},
        }

    def relay(self, body: Document) -> Relay:
        return _ResponsesRelay()

    def error_event(self, problem: GatewayError) -> bytes:
        """The SDKs raise on the nested form, and the reference gives the flat one."""
        nested = self.error(problem)
        return event(nested["error"] | nested | {"type": "error", "sequence_number": 0})


def _added_tools(item: Document) -> list[Document]:
    return item.get("tools") or [] if item.get("type") == "additional_tools" else []


def _is_hosted_shell(tool: Document) -> bool:
    kind = (tool.get("environment") or {}).get("type", "local")
    return bool(tool["type"] == "shell" and kind != "local")


class _ResponsesRelay(Relay):
    def __init__(self) -> None:
        super().__init__()
        self._sequence = -1
        self._earlier: list[Document] = []  # the client's items from turns that were refused
        self._items: dict[int, Document] = {}
        self._places: dict[int, int] = {}  # a streamed item's index for the client

    def begin_turn(self) -> None:
        super().begin_turn()
        self._earlier += [self._items[index] for index in self._places]
        self._items, self._places = {}, {}
        self._response: Document = {}

    def _event(self, data: Document) -> bytes:
        self._sequence += 1
        return event(data | {"sequence_number": self._sequence})

    def feed(self, data: bytes) -> bytes:
        if data == b"[DONE]":
            return b""
        given = decode(data)
        if "output_index" in given:
            return self._take_item_event(given)
        if given["type"] == "error":
            raise stream_failed(given)
        if "response" not in given:
            return self._event(given)
        self._response = given["response"]
        self.usage = self._response.get("usage")
        self.first_id = self.first_id or id_of(self._response)
        emptied = given | {"response": self._response | self.first_id | {"output": []}}
        if given["type"] == "response.failed":
            raise stream_failed(emptied)
        self.complete = given["type"] in ("response.completed", "response.incomplete")
        if self.complete or self._response.get("id") != self.first_id.get("id"):
            return b""
        self.opened = True
        return self._event(emptied)

    def _take_item_event(self, given: Document) -> bytes:
        index = given["output_index"]
        if item := given.get("item"):
            waits = _may_be_call(item) or _is_result(item)
            if waits and index in self._places:
                raise ValueError("an item has become a call")
            if not waits and index not in self._items:
                self._places[index] = len(self._earlier) + len(self._places)
            self._items[index] = item
        if index not in self._places:
            return b""
        return self._event(given | {"output_index": self._places[index]})

    def answer(self) -> Document:
        for index, item in enumerate(self._response.get("output") or ()):
            if _may_be_call(item) and index in self._places:
                raise ValueError("an item has become a call")
            self._items[index] = item
        return self._response | {"output": list(self._items.values())}

    def as_streamed(self, answer: Document) -> Document:
        streamed = [self._items[index] for index in self._places]
        rest = [item for item in answer["output"] if item not in streamed]
        return answer | self.first_id | {"output": self._earlier + streamed + rest}

    def finish(self, answer: Document) -> bytes:
        events: list[Document] = []
        if not self.opened:
            begun: Document = answer | {"status": "in_progress", "output": [], "usage": None}
            events.append({"type": "response.created", "response": begun})
        start = len(self._earlier) + len(self._places)
        for index, item in enumerate(answer["output"][start:], start):
            events += [
                {"type": f"response.{kind}", "output_index": index, **fields}
                for kind, fields in _item_events(item)
            ]
        ending = "incomplete" if answer.get("status") == "incomplete" else "completed"
        events.append({"type": f"response.{ending}", "response": answer})
        return b"".join(map(self._event, events))


def _item_events(item: Document) -> Iterator[tuple[str, Document]]:
    at, kind = {"item_id": item.get("id")}, item["type"]
    yield "output_item.added", {"item": item | _AS_BEGUN.get(kind, {})}
    if kind == "function_call":
        yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
        whole = {"name": item["name"], "arguments": item["arguments"]}
        yield "function_call_arguments.done", at | whole
    elif kind == "custom_tool_call":
        yield "custom_tool_call_input.delta", at | {"delta": item["input"]}
        yield "custom_tool_call_input.done", at | {"input": item["input"]}
    elif kind == "message":
        for number, part in enumerate(item["content"]):
            within = at | {"content_index": number}
            text = part.get("text")
            yield "content_part.added", within | {"part": part | {"text": ""} if text else part}
            if text:
                yield "output_text.delta", within | {"delta": text, "logprobs": []}
                yield "output_text.done", within | {"text": text, "logprobs": []}
            yield "content_part.done", within | {"part": part}
    yield "output_item.done", {"item": item}
