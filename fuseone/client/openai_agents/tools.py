"""A tool that asks the Gate before it runs."""

import copy
import inspect
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from agents import CustomTool, FunctionTool, RunContextWrapper
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from fuseone.client.adapting import Adapter
from fuseone.client.asynchronous import AsyncCall
from fuseone.client.errors import AbortedError, ApprovalPendingError, FuseOneError
from fuseone.client.run import Run

Arguments = dict[str, Any]


class EarlyAnswers:
    """The SDK can pause only before it invokes a tool, so the Gate is asked then, and its answer
    kept for the invocation. A release that no invocation takes is given back."""

    def __init__(self) -> None:
        self._by_run: dict[Run, dict[str, AsyncCall | FuseOneError]] = {}

    def put(self, run: Run, key: str, answer: AsyncCall | FuseOneError) -> None:
        if run not in self._by_run:
            run._closing.callback(self.forget, run)
        self._by_run.setdefault(run, {})[key] = answer

    def take(self, run: Run, key: str) -> AsyncCall | FuseOneError | None:
        return self._by_run.get(run, {}).pop(key, None)

    def withdraw(self, run: Run) -> None:
        for key in list(self._by_run.get(run, ())):
            if isinstance(answer := self.take(run, key), AsyncCall):
                answer.blocking.withdraw()

    def forget(self, run: Run) -> None:
        self.withdraw(run)
        self._by_run.pop(run, None)


def gated(tool: FunctionTool | CustomTool, adapter: Adapter, early: EarlyAnswers) -> Any:
    """A copy of the tool that runs nothing without a release, whatever the SDK has approved."""
    guarded: Any = copy.copy(tool)
    if isinstance(tool, FunctionTool):
        function = _GatedFunction(tool, _Asker(tool.qualified_name, adapter, early))
        guarded.on_invoke_tool, guarded.needs_approval = function.invoke, function.needs_approval
    else:
        custom = _GatedCustomTool(tool, _Asker(tool.name, adapter, early))
        guarded.on_invoke_tool = custom.invoke
        guarded.runtime_needs_approval = lambda: custom.needs_approval
    return guarded


async def _value(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result


class _Asker:
    def __init__(self, tool: str, adapter: Adapter, early: EarlyAnswers) -> None:
        self._tool, self._adapter, self._early = tool, adapter, early

    async def must_pause(self, call_id: str, arguments: Arguments) -> bool:
        answer = await self._answer(call_id, arguments)
        if isinstance(answer, ApprovalPendingError):
            return True
        self._early.put(self._adapter.blocking, self._key(call_id, arguments), answer)
        return False

    async def perform(
        self, call_id: str, arguments: Arguments, work: Callable[[], Awaitable[Any]]
    ) -> Any:
        """The work's result, or what the model is told instead."""
        answer = await self._answer(call_id, arguments)
        if isinstance(answer, FuseOneError):
            return answer.for_model
        try:
            return await answer._perform(work)
        except AbortedError as error:
            return error.for_model

    async def _answer(self, call_id: str, arguments: Arguments) -> AsyncCall | FuseOneError:
        run = self._adapter.awaitable
        if early := self._early.take(run.blocking, self._key(call_id, arguments)):
            return early
        try:
            return await run.permit(self._tool, arguments, **self._adapter.call_options)
        except FuseOneError as error:
            return error

    def _key(self, call_id: str, arguments: Arguments) -> str:
        return json.dumps([call_id, self._tool, arguments], sort_keys=True)


class _GatedFunction:
    def __init__(self, tool: FunctionTool, asker: _Asker) -> None:
        self._tool, self._asker = tool, asker
        # The SDK turns a tool's exception into text, which would be recorded as a success.
        self._raising = set_function_tool_failure_error_function(copy.copy(tool), None)

    async def needs_approval(
        self, context: RunContextWrapper[Any], arguments: Arguments, call_id: str
    ) -> bool:
        own = self._tool.needs_approval
        wanted = await _value(own(context, arguments, call_id) if callable(own) else own)
        return bool(wanted) or await self._asker.must_pause(call_id, arguments)

    async def invoke(self, context: ToolContext[Any], written: str) -> Any:
        try:
            arguments = json.loads(written or "{}")
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            return FuseOneError("its arguments are not a JSON object.").for_model
        judged = json.dumps(arguments)  # written out again, so the tool reads what the Gate judged
        try:
            return await self._asker.perform(
                context.tool_call_id,
                arguments,
                lambda: self._raising.on_invoke_tool(context, judged),
            )
        except Exception as error:
            said = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self._tool, context=context, error=error
            )
            if said is None:
                raise
            return said


class _GatedCustomTool:
    """Such a tool takes one text, which the Gate sees as the argument `input`."""

    def __init__(self, tool: CustomTool, asker: _Asker) -> None:
        self._tool, self._asker = tool, asker

    async def needs_approval(
        self, context: RunContextWrapper[Any], text: str, call_id: str
    ) -> bool:
        own = self._tool.runtime_needs_approval()
        wanted = await _value(own(context, text, call_id) if callable(own) else own)
        return bool(wanted) or await self._asker.must_pause(call_id, self._arguments(text))

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        return await self._asker.perform(
            context.tool_call_id,
            self._arguments(text),
            lambda: _value(self._tool.on_invoke_tool(context, text)),
        )

    def _arguments(self, text: str) -> Arguments:
        """A sandbox's patch also gives its `paths`, so that a fence can judge them."""
        if parse := getattr(self._tool, "parse_custom_input", None):
            with suppress(ValueError):  # the tool refuses it in the same way
                paths = [path for each in parse(text) for path in (each.path, each.move_to) if path]
                return {"input": text, "paths": paths}
        return {"input": text}
