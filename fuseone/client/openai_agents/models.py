"""A model that asks the Gate before each request, and reports what it used."""

import dataclasses
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

from agents import AgentHooks, Model, ModelResponse, ModelSettings
from agents.items import TResponseInputItem, TResponseStreamEvent
from agents.usage import _extract_raw_usage_snapshot

from fuseone.client.adapting import Adapter, ModelTurn, PromptSizes, Used
from fuseone.client.asynchronous import AsyncTurn
from fuseone.client.openai_agents.tools import EarlyAnswers
from fuseone.client.threads import in_thread
from fuseone.client.values import recordable

Input = str | list[TResponseInputItem]
_LAST_EVENTS = ("response.completed", "response.incomplete")
_HOSTED = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")

_asked: ContextVar[list[bool]] = ContextVar("fuseone_asked")


def begin_turn() -> None:
    """For the turn's own task to call, so that the tasks which it starts share what is noted."""
    _asked.set([])


class GatedModel(Model):
    def __init__(self, wrapped: Model, adapter: Adapter, early: EarlyAnswers) -> None:
        self.wrapped, self._adapter, self._early = wrapped, adapter, early
        self.model = str(getattr(wrapped, "model", type(wrapped).__name__))

    async def get_response(
        self,
        system_instructions: str | None,
        input: Input,
        model_settings: ModelSettings,
        *args: Any,
        **kwargs: Any,
    ) -> ModelResponse:
        turn, settings = await self._turn(system_instructions, input, model_settings)
        async with AsyncTurn(turn.permit):
            response = await self.wrapped.get_response(
                turn.instruction(system_instructions), input, settings, *args, **kwargs
            )
            await in_thread(lambda: _report(turn, response))
            return response

    async def stream_response(
        self,
        system_instructions: str | None,
        input: Input,
        model_settings: ModelSettings,
        *args: Any,
        **kwargs: Any,
    ) -> AsyncIterator[TResponseStreamEvent]:
        turn, settings = await self._turn(system_instructions, input, model_settings)
        if settings.include_usage is None:  # only OpenAI's own address is asked by default
            settings = dataclasses.replace(settings, include_usage=True)
        async with AsyncTurn(turn.permit):
            async for event in self.wrapped.stream_response(
                turn.instruction(system_instructions), input, settings, *args, **kwargs
            ):
                turn.permit._answering = True
                response = getattr(event, "response", None)
                if event.type in _LAST_EVENTS:
                    await in_thread(partial(_report, turn, response))
                elif event.type in ("response.failed", "error"):
                    await in_thread(partial(_fail, turn, event, response))
                yield event
            await in_thread(partial(_fail, turn, "The stream ended before its answer.", None))

    async def _turn(
        self, instruction: str | None, input: Input, settings: ModelSettings
    ) -> tuple[ModelTurn, ModelSettings]:
        _asked.get([]).append(True)
        adapter, prompt = self._adapter, PromptSizes(instruction, _parts(input))
        # LiteLLM and its like name a model with its provider.
        provider, model = self.model.split("/", 1) if "/" in self.model else ("openai", self.model)
        name, retrying = self.model if adapter.provider else model, bool(settings.retry)

        def ask() -> ModelTurn:
            self._early.withdraw(adapter.blocking)
            again = adapter.retrying or retrying
            return adapter.ask_turn(provider, name, prompt, settings.max_tokens, retrying=again)

        turn = await in_thread(ask, ModelTurn.withdraw)
        most = turn.output_cap or settings.max_tokens
        return turn, dataclasses.replace(settings, max_tokens=most, preserve_raw_usage=True)

    def get_default_model_settings(self) -> ModelSettings | None:
        return self.wrapped.get_default_model_settings()

    def get_retry_advice(self, request: Any) -> Any:
        return self.wrapped.get_retry_advice(request)

    def _get_request_settings(self, settings: ModelSettings, **kwargs: Any) -> ModelSettings:
        return self.wrapped._get_request_settings(settings, **kwargs)

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self.wrapped._cleanup_on_run_end(owner)

    async def close(self) -> None:
        await self.wrapped.close()


class CountingHooks(AgentHooks[Any]):
    """`RunConfig(model=...)` puts another model in the agent's place, and only hooks hear of its
    turns. Each is put to the Gate once it is over, and before any of its tools runs."""

    def __init__(self, own: AgentHooks[Any] | None, adapter: Adapter) -> None:
        self.own, self._adapter = own, adapter
        for name in dir(own) if own else ():
            if name.startswith("on_") and name != "on_llm_end":
                setattr(self, name, getattr(own, name))

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        if _asked.get(None) == []:
            await in_thread(lambda: self._count(response))
        if self.own:
            await self.own.on_llm_end(context, agent, response)

    def _count(self, response: ModelResponse) -> None:
        _report(self._adapter.ask_turn("openai", "unknown", PromptSizes(None, ()), None), response)


def _parts(input: Any) -> Iterator[tuple[str | None, object]]:
    items = [input] if isinstance(input, str) else input
    tools: dict[object, str] = {}
    for item in items:
        fields = item if isinstance(item, dict) else {}
        if fields.get("type") == "function_call":
            tools[fields.get("call_id")] = fields["name"]
        if fields.get("type") == "function_call_output":
            yield tools.get(fields.get("call_id")), fields.get("output")
        else:
            yield None, item


def _report(turn: ModelTurn, response: Any) -> None:
    """`response` is the SDK's, or in a stream the API's own, which has the same fields and more."""
    hosted = list(_hosted_tools(response.output))
    turn.report(
        _used(response),
        response.output,
        calls_tools=any(
            item.type.endswith("_call") and not _is_hosted(item) for item in response.output
        ),
        provider_tools=hosted,
        partial=getattr(response, "status", None) == "incomplete",
    )


def _fail(turn: ModelTurn, message: object, response: Any) -> None:
    """Does nothing if the turn has been reported."""
    used, permit = _used(response), turn.permit
    permit.fail(
        "error",
        message,
        retrying=permit._retrying,
        usage=used.usage,
        usage_format=used.format,
        estimated=not used.usage,
    )


def _used(response: Any) -> Used:
    own = getattr(response, "raw_usage", None) or _extract_raw_usage_snapshot(response)
    if own:
        return Used(own, "openai-chat" if "prompt_tokens" in own else "openai-responses")
    counts = getattr(response, "usage", None)
    if not (counts and (counts.input_tokens or counts.output_tokens)):
        return Used(None)
    return Used(recordable(counts)[0], "openai-responses", is_whole=bool(counts.input_tokens))


def _is_hosted(item: Any) -> bool:
    return item.type.removesuffix("_call") in _HOSTED


def _hosted_tools(output: list[Any]) -> Iterator[str]:
    calls = [item.type.removesuffix("_call") for item in output if _is_hosted(item)]
    # The output of a hosted shell comes in the same answer as its call.
    yield from calls + ["shell" for item in output if item.type == "shell_call_output"]
    parts = (part for item in output if item.type == "message" for part in item.content)
    notes = (note for part in parts for note in getattr(part, "annotations", None) or ())
    # Chat Completions shows a search only by what it found.
    if not calls and any(note.type == "url_citation" for note in notes):
        yield "web_search"
