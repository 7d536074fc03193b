"""The Gate as a Pydantic AI capability."""

from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Unpack

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, ToolFailed
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    NativeToolCallPart,
    SystemPromptPart,
    ToolReturnPart,
)
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from fuseone.client import adapting
from fuseone.client.adapting import Adapter, AdapterOptions, ModelTurn, PromptSizes
from fuseone.client.asynchronous import AsyncTurn
from fuseone.client.errors import (
    AbortedError,
    AlreadyDoneError,
    ApprovalPendingError,
    FuseOneError,
)
from fuseone.client.threads import in_thread


class GateCapability(AbstractCapability[Any]):
    """It wraps the toolset and the model themselves, so it judges what other hooks have changed
    and sees each attempt of a fallback."""

    def __init__(self, **options: Unpack[AdapterOptions]) -> None:
        super().__init__()
        self._adapter = Adapter(**options)

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _GatedToolset(toolset, self._adapter)

    def get_wrapper_model(self, model: Model) -> Model:
        return _GatedModel(model, self._adapter)


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    adapter: Adapter

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        # `ctx.tool_call_approved` is never read: on a resume the Gate is simply asked again.
        try:
            call = await self.adapter.awaitable.permit(name, tool_args, **self.adapter.call_options)
        except ApprovalPendingError as pending:
            raise ApprovalRequired(adapting.pause(pending)) from None
        except AlreadyDoneError as done:
            return done.for_model
        except FuseOneError as error:
            raise ToolFailed(error.for_model) from error
        try:
            return await call._perform(lambda: self.wrapped.call_tool(name, tool_args, ctx, tool))
        except AbortedError as error:
            raise ToolFailed(error.for_model) from error


class _GatedModel(WrapperModel):
    def __init__(self, wrapped: Model, adapter: Adapter) -> None:
        super().__init__(wrapped)
        self._adapter = adapter

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        turn, settings = await self._turn(messages, model_settings)
        async with AsyncTurn(turn.permit):
            response = await self.wrapped.request(
                _told_too(messages, turn), settings, model_request_parameters
            )
            await in_thread(lambda: _report(turn, response))
            return response

    async def compact_messages(
        self, request_context: ModelRequestContext, *, instructions: str | None = None
    ) -> ModelResponse:
        turn, _ = await self._turn(request_context.messages, request_context.model_settings)
        async with AsyncTurn(turn.permit):
            response = await self.wrapped.compact_messages(
                request_context, instructions=instructions
            )
            await in_thread(lambda: _report(turn, response))
            return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        turn, settings = await self._turn(messages, model_settings)
        streaming = self.wrapped.request_stream(
            _told_too(messages, turn), settings, model_request_parameters, run_context
        )
        async with AsyncTurn(turn.permit):
            async with streaming as stream:
                turn.permit._answering = True
                yield stream
            await in_thread(lambda: _report(turn, stream.get()))

    async def _turn(
        self, messages: list[ModelMessage], settings: ModelSettings | None
    ) -> tuple[ModelTurn, ModelSettings | None]:
        most = {**(self.settings or {}), **(settings or {})}.get("max_tokens")
        asked = most if isinstance(most, int) else None
        instruction = getattr(messages[-1], "instructions", None) if messages else None
        prompt = PromptSizes(instruction, _parts(messages))
        turn = await in_thread(
            lambda: self._adapter.ask_turn(self.system, self.model_name, prompt, asked),
            ModelTurn.withdraw,
        )
        if turn.output_cap:
            settings = {**(settings or {}), "max_tokens": turn.output_cap}
        return turn, settings


def _told_too(messages: list[ModelMessage], turn: ModelTurn) -> list[ModelMessage]:
    """A copy, so that the conversation which the application keeps stays as it is."""
    first = messages[0] if turn.told and messages else None
    if not isinstance(first, ModelRequest):
        return messages
    return [replace(first, parts=[SystemPromptPart(turn.told), *first.parts]), *messages[1:]]


def _parts(messages: list[ModelMessage]) -> Iterator[tuple[str | None, object]]:
    for message in messages:
        for part in message.parts:
            tool = part.tool_name if isinstance(part, ToolReturnPart) else None
            yield tool, getattr(part, "content", getattr(part, "args", None))


def _report(turn: ModelTurn, response: ModelResponse) -> None:
    counts = response.usage
    used = adapting.split_usage(
        counts.input_tokens,
        counts.output_tokens,
        read=counts.cache_read_tokens,
        written=counts.cache_write_tokens,
        written_for_an_hour=counts.cache_write_1h_tokens,
    )
    was_cut = response.state in ("incomplete", "interrupted")
    if was_cut or counts.unmeasured_requests or counts.details.get("advisor_iterations"):
        used = used._replace(is_whole=False)
    uses = Counter(p.tool_name for p in response.parts if isinstance(p, NativeToolCallPart))
    uses |= Counter(web_search=counts.details.get("web_search_requests", 0))
    turn.report(
        used,
        response.parts,
        calls_tools=bool(response.tool_calls),
        provider_tools=uses.elements(),
        served_model=response.model_name,
        partial=was_cut or response.finish_reason == "length",
    )
