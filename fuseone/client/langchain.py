"""The Gate as LangChain middleware, whose parts also fit a hand-built LangGraph graph."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, Unpack, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableLambda
from langchain_core.tracers.context import register_configure_hook
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from fuseone.client import adapting
from fuseone.client.adapting import Adapter, AdapterOptions, ModelTurn, PromptSizes, Used
from fuseone.client.asynchronous import AsyncCall, AsyncTurn
from fuseone.client.errors import (
    AbortedError,
    AlreadyDoneError,
    ApprovalPendingError,
    FuseOneError,
)
from fuseone.client.permits import Call, Permit, running
from fuseone.client.threads import in_thread

T = TypeVar("T")
_AN_HOUR = re.compile(r"'ttl': '1h'")
ToolOutput = ToolMessage | Command[Any]


class GateMiddleware(AgentMiddleware):
    """Put it last in `middleware=[...]`, so that it judges what the others have changed."""

    def __init__(self, **options: Unpack[AdapterOptions]) -> None:
        super().__init__()
        self._adapter = Adapter(**options)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolOutput]
    ) -> ToolOutput:
        try:
            call = self._permit(request)
        except FuseOneError as error:
            return _instead(request, error)
        try:
            with running(call), call:
                output = handler(request)
                _report_call(call, output)
                return output
        except AbortedError as error:
            return _instead(request, error)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolOutput]]
    ) -> ToolOutput:
        try:
            call = await in_thread(lambda: self._permit(request), Permit.withdraw)
        except FuseOneError as error:
            return _instead(request, error)
        try:
            with running(call):
                async with AsyncCall(call):
                    output = await handler(request)
                    await in_thread(lambda: _report_call(call, output))
                    return output
        except AbortedError as error:
            return _instead(request, error)

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        turn, sent = self._turn_for(request)
        with turn.permit, _watching(turn):
            response = handler(sent)
            _report_turn(turn, response.result, _prompt_of(request))
            return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        turn, sent = await in_thread(
            lambda: self._turn_for(request), lambda made: made[0].withdraw()
        )
        async with AsyncTurn(turn.permit):
            with _watching(turn):
                response = await handler(sent)
            await in_thread(lambda: _report_turn(turn, response.result, _prompt_of(request)))
            return response

    def guard_model(
        self, model: Runnable[LanguageModelInput, AIMessage]
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """For a graph's own model node. Bind the tools first."""
        model, settings = _asking_for_usage(model), getattr(model, "kwargs", {})

        def ask(given: LanguageModelInput) -> tuple[ModelTurn, dict[str, Any]]:
            return self._turn(getattr(model, "bound", model), None, _messages(given), settings)

        def invoke(given: LanguageModelInput, config: RunnableConfig) -> AIMessage:
            turn, cap = ask(given)
            with turn.permit, _watching(turn):
                answer = model.invoke(_told_too(given, turn), config, **cap)
                _report_turn(turn, [answer], (given, settings))
                return answer

        async def ainvoke(given: LanguageModelInput, config: RunnableConfig) -> AIMessage:
            turn, cap = await in_thread(lambda: ask(given), lambda made: made[0].withdraw())
            async with AsyncTurn(turn.permit):
                with _watching(turn):
                    answer = await model.ainvoke(_told_too(given, turn), config, **cap)
                await in_thread(lambda: _report_turn(turn, [answer], (given, settings)))
                return answer

        return RunnableLambda(invoke, ainvoke)

    def _permit(self, request: ToolCallRequest) -> Call:
        name, arguments = request.tool_call["name"], request.tool_call["args"]
        run, options = self._adapter.blocking, self._adapter.call_options
        return _pausing(
            lambda: run.permit(name, arguments, **options), {"tool": name, "arguments": arguments}
        )

    def _turn_for(self, request: ModelRequest) -> tuple[ModelTurn, ModelRequest]:
        settings = request.model_settings
        turn, cap = self._turn(request.model, request.system_prompt, request.messages, settings)
        if turn.told:
            request = request.override(system_message=_with_told(request.system_message, turn))
        return turn, request.override(
            model=_asking_for_usage(request.model), model_settings=settings | cap
        )

    def _turn(
        self,
        model: Any,
        instruction: str | None,
        messages: Sequence[BaseMessage],
        settings: Mapping[str, Any],
    ) -> tuple[ModelTurn, dict[str, Any]]:
        """The turn, and the settings that hold the model to the Gate's cap."""
        # The one place where every LangChain model states its provider and name.
        known = model._get_ls_params(**settings) if hasattr(model, "_get_ls_params") else {}
        kind = type(model).__name__
        provider, name = known.get("ls_provider", kind), known.get("ls_model_name", kind)
        parts = ((m.name if isinstance(m, ToolMessage) else None, m.content) for m in messages)
        most = known.get("ls_max_tokens")
        prompt = PromptSizes(instruction, parts)
        turn = _pausing(
            lambda: self._adapter.ask_turn(provider, name, prompt, most, may_wait=False), {}
        )
        setting = "max_output_tokens" if hasattr(model, "max_output_tokens") else "max_tokens"
        return turn, {setting: turn.output_cap} if turn.output_cap else {}


def _with_told(system: SystemMessage | None, turn: ModelTurn) -> SystemMessage:
    own = system.content if system else ""
    if isinstance(own, str):
        return SystemMessage(turn.instruction(own) or "")
    return SystemMessage([*own, {"type": "text", "text": turn.told}])


def _told_too(given: LanguageModelInput, turn: ModelTurn) -> LanguageModelInput:
    if not turn.told:
        return given
    messages = list(_messages(given))
    system = messages[0] if messages and isinstance(messages[0], SystemMessage) else None
    return [_with_told(system, turn), *messages[bool(system) :]]


def _pausing(ask: Callable[[], T], about: Mapping[str, object]) -> T:
    """The value that the graph is resumed with is ignored: only the Gate's answer counts."""
    while True:
        try:
            return ask()
        except ApprovalPendingError as pending:
            interrupt({**adapting.pause(pending), **about})


def _instead(request: ToolCallRequest, error: FuseOneError) -> ToolMessage:
    return ToolMessage(
        error.for_model,
        name=request.tool_call["name"],
        tool_call_id=request.tool_call["id"],
        status="success" if isinstance(error, AlreadyDoneError) else "error",
    )


def _report_call(call: Call, output: ToolOutput) -> None:
    if not isinstance(output, ToolMessage):
        call.report(output)
    elif output.status == "error":
        call.fail("tool_error", output.content)
    else:
        call.report(output.content)


class _FirstChunk(BaseCallbackHandler):
    """LangChain raises an error in mid-stream as it does one that came before any was billed."""

    run_inline = True

    def __init__(self, turn: ModelTurn) -> None:
        self._turn = turn

    def on_llm_new_token(self, *_: Any, **__: Any) -> None:
        self._turn.permit._answering = True


_first_chunk: ContextVar[BaseCallbackHandler | None] = ContextVar("fuseone_chunk", default=None)
register_configure_hook(_first_chunk, inheritable=True)


@contextmanager
def _watching(turn: ModelTurn) -> Iterator[None]:
    token = _first_chunk.set(_FirstChunk(turn))
    try:
        yield
    finally:
        _first_chunk.reset(token)


def _asking_for_usage(model: T) -> T:
    """An OpenAI-compatible model at another address streams no usage unless it is asked to."""
    if isinstance(model, RunnableBinding):
        return cast(T, model.model_copy(update={"bound": _asking_for_usage(model.bound)}))
    if isinstance(model, BaseChatModel) and getattr(model, "stream_usage", True) is None:
        return cast(T, model.model_copy(update={"stream_usage": True}))
    return model


def _prompt_of(request: ModelRequest) -> object:
    return request.system_message, request.messages, request.tools, request.model_settings


def _report_turn(turn: ModelTurn, messages: Sequence[BaseMessage], prompt: object) -> None:
    answer = next(message for message in messages if isinstance(message, AIMessage))
    metadata = answer.response_metadata
    turn.report(
        _used(answer, prompt),
        {"content": answer.content, "tool_calls": answer.tool_calls},
        calls_tools=bool(answer.tool_calls),
        provider_tools=_provider_tools(answer),
        served_model=metadata.get("model_name"),
        partial=metadata.get("finish_reason") == "length",
    )


def _used(answer: AIMessage, prompt: object) -> Used:
    metadata = answer.response_metadata
    # The provider's own object, where it is kept, says more than LangChain's summary of it.
    if metadata.get("model_provider") == "anthropic" and metadata.get("usage"):
        return Used(metadata["usage"], "anthropic")
    if isinstance(own := metadata.get("token_usage"), dict) and own.get("prompt_tokens"):
        return Used(own, "openai-chat")
    counts: Mapping[str, Any] = answer.usage_metadata or {}
    details = counts.get("input_token_details") or {}

    def count(name: str) -> int:
        """A service tier goes before the name, as in `priority_cache_read`."""
        return sum(tokens or 0 for key, tokens in details.items() if key.endswith(name))

    short, long = count("ephemeral_5m_input_tokens"), count("ephemeral_1h_input_tokens")
    written = max(count("cache_creation"), short + long)
    if written and not (short or long) and _AN_HOUR.search(repr(prompt)):
        long = written  # a stream loses how long they last, but the request says
    input, output = counts.get("input_tokens", 0), counts.get("output_tokens", 0)
    output = max(output, counts.get("total_tokens", 0) - input)
    used = adapting.split_usage(
        input, output, read=count("cache_read"), written=written, written_for_an_hour=long
    )
    # A stream also loses the tokens of work on the side.
    blocks = [each.get("type") for each in answer.content if isinstance(each, dict)]
    if "compaction" in blocks or "advisor_tool_result" in blocks:
        return used._replace(is_whole=False)
    return used


def _provider_tools(answer: AIMessage) -> Iterator[str]:
    blocks: list[Any] = answer.content_blocks
    calls = [block for block in blocks if block["type"].startswith("server_tool_call")]
    yield from (call.get("name") or "other" for call in calls)
    if not calls:  # some providers show a search only by what it found
        notes = [note for block in blocks for note in block.get("annotations") or ()]
        notes += answer.additional_kwargs.get("annotations") or ()
        metadata = answer.response_metadata
        grounded = metadata.get("grounding_metadata") or answer.additional_kwargs.get("citations")
        if grounded or any("url" in note or "url_citation" in note for note in notes):
            yield "web_search"


def _messages(given: LanguageModelInput) -> Sequence[BaseMessage]:
    if isinstance(given, PromptValue):
        return given.to_messages()
    return convert_to_messages([given] if isinstance(given, str) else given)
