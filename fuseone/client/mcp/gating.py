"""The requests that the Gate has a say in: tool calls, resources, prompts and the tool list."""

import asyncio
import json
from collections.abc import Callable
from typing import NamedTuple

from fuseone.client.answers import AgentView
from fuseone.client.asynchronous import AsyncCall, AsyncRun
from fuseone.client.errors import AlreadyDoneError, FuseOneError
from fuseone.client.local import locate
from fuseone.client.mcp import messages, pins
from fuseone.client.mcp.messages import Message, ProtocolError, Undelivered, member
from fuseone.client.mcp.released import Released
from fuseone.client.mcp.sharing import SharedRun
from fuseone.client.mcp.upstream import Upstream
from fuseone.client.questions import Ask
from fuseone.client.reports import beginning
from fuseone.client.run import CallOptions
from fuseone.client.threads import in_thread

READ_RESOURCE = "mcp.read_resource"
GET_PROMPT = "mcp.get_prompt"
_KEPT_CHARACTERS = 2**20
_LISTING_TIMEOUT_S = 30


class ProxySettings(NamedTuple):
    """How a proxy puts its server's calls to the Gate."""

    run: SharedRun
    prefix: str
    wait_s: float
    base: str | None
    local: bool  # whether the server sees this machine's files


class Gating:
    def __init__(
        self, settings: ProxySettings, upstream: Upstream, to_client: Callable[[Message], None]
    ) -> None:
        self._settings, self._upstream, self._to_client = settings, upstream, to_client
        self._definitions: dict[str, Message] = {}
        self._pinned: dict[str, bool] = {}  # whether each of those matches its pin
        self._tasks: set[str] = set()  # those that a released call started
        self._unfinished: dict[str, list[Released]] = {}
        self.waiting: set[str] = set()
        """The ids of the requests that wait for a person."""

    async def answer(self, request: Message) -> Message:
        handlers = {
            "tools/list": self._list_tools,
            "tools/call": self._call_tool,
            "resources/read": self._read_resource,
            "prompts/get": self._get_prompt,
            "tasks/get": self._follow_task,
            "tasks/result": self._follow_task,
            "tasks/cancel": self._follow_task,
        }
        try:
            return await handlers.get(request["method"], self._upstream.request)(request)
        except FuseOneError as error:
            if request["method"] == "tools/call":
                return messages.tool_result(request, _refusal(error))
            return messages.error(request["id"], messages.INTERNAL_ERROR, error.for_model)

    def forget_definitions(self) -> None:
        self._definitions.clear()
        self._pinned.clear()

    async def close(self) -> None:
        for group in self._unfinished.values():
            for released in group:
                await released.abandon()

    async def _list_tools(self, request: Message) -> Message:
        _, agent = await self._settings.run.join()
        answer = await self._upstream.request(request)
        if "result" not in answer:
            return answer
        result = member(answer, "result")
        tools = messages.tools_of(result)
        self._define(tools)
        result["tools"] = [tool for tool in tools if await self._is_shown(tool, agent)]
        if "cacheScope" in result:
            result["cacheScope"] = "private"
        return answer

    def _define(self, tools: list[Message]) -> None:
        for tool in tools:
            if self._definitions.get(tool["name"]) != tool:
                self._definitions[tool["name"]] = tool
                self._pinned.pop(tool["name"], None)

    async def _is_shown(self, tool: Message, agent: AgentView) -> bool:
        known = agent.tool(self._settings.prefix + tool["name"])
        if agent.monitor or known is None:
            return agent.monitor
        # A changed description is the attack that a pin is for, so the model must not read it.
        return known.pin is None or await self._matches(tool, known.pin)

    async def _matches(self, tool: Message, pin: str) -> bool:
        name = tool["name"]
        if name in self._pinned and self._definitions.get(name) == tool:
            return self._pinned[name]
        holds = await in_thread(lambda: pins.matches(tool, pin))
        if self._definitions.get(name) == tool:
            self._pinned[name] = holds
        return holds

    async def _call_tool(self, request: Message) -> Message:
        params = member(request, "params")
        name, arguments = params.get("name"), params.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            text = "`name` is a string and `arguments` an object."
            raise ProtocolError(messages.INVALID_PARAMS, text, request["id"])
        run, agent = await self._settings.run.join()
        tool, arguments = self._settings.prefix + name, arguments or {}
        local: Message = {}
        if self._settings.local and (paths := agent.path_arguments(tool)):
            base, workspace = self._settings.base, self._settings.run.workspace
            local = await in_thread(lambda: locate(arguments, paths, base, workspace))
        pin = known.pin if (known := agent.tool(tool)) else None
        if pin and (definition := await self._definition(name, request)):
            holds = await self._matches(definition, pin)
            local["definition"] = pin if holds else pins.definition_digest(definition)
        return await self._gated(request, run, tool, arguments, {"local": local})

    async def _definition(self, name: str, request: Message) -> Message | None:
        if name not in self._definitions:
            meta = {k: v for k, v in messages.meta(request).items() if k != "progressToken"}
            try:
                async with asyncio.timeout(_LISTING_TIMEOUT_S):
                    self._define(await self._upstream.list_tools(meta))
            except TimeoutError:
                raise FuseOneError("the MCP server did not list its tools in time") from None
        return self._definitions.get(name)

    async def _read_resource(self, request: Message) -> Message:
        arguments = {"uri": member(request, "params").get("uri")}
        return await self._read(request, READ_RESOURCE, arguments)

    async def _get_prompt(self, request: Message) -> Message:
        params = member(request, "params")
        arguments = {"name": params.get("name"), "arguments": params.get("arguments") or {}}
        return await self._read(request, GET_PROMPT, arguments)

    async def _read(self, request: Message, tool: str, arguments: Message) -> Message:
        """Text that a server gives for the model without a tool call."""
        run, agent = await self._settings.run.join()
        if tool in agent.tools:
            return await self._gated(request, run, tool, arguments, {})
        # The policy says nothing of it. The read still taints the run, before it is made.
        view = await run.message({tool: arguments}, external=True)
        if view.status == "parked":
            raise FuseOneError(f"the run is parked (see {run.link})")
        answer = await self._upstream.request(request)
        read = beginning(answer.get("result", answer.get("error")), _KEPT_CHARACTERS)
        await run.message({tool: arguments, "result": read}, external=True)
        return answer

    async def _gated(
        self, request: Message, run: AsyncRun, tool: str, arguments: Message, options: CallOptions
    ) -> Message:
        params = member(request, "params")
        subject = json.dumps([tool, arguments], sort_keys=True)
        continues = "requestState" in params or "inputResponses" in params
        continuation = f"{subject} {params.get('requestState')}"
        continued = self._take(continuation) if continues else None
        if released := continued:
            await released.confirm()
        else:
            call = await self._release(request, run, tool, arguments, options)
            released = Released(call, external=tool == READ_RESOURCE)
        answer = await released.relay(self._upstream.request(request))
        result = member(answer, "result")
        # In these cases the server has not finished, and later requests belong to this release.
        if continued and isinstance(answer, Undelivered):
            self._keep(continuation, released)
        elif result.get("resultType") == "input_required":
            self._keep(f"{subject} {result.get('requestState')}", released)
        elif (task := _started_task(request, result)) is not None:
            self._keep(f"task {task}", released)
            self._tasks.add(f"task {task}")
        else:
            await released.report(answer, run)
            _pass_on_told(run, result)
        return answer

    async def _release(
        self, request: Message, run: AsyncRun, tool: str, arguments: Message, options: CallOptions
    ) -> AsyncCall:
        loop, key = asyncio.get_running_loop(), str(request["id"])
        options["wait_s"] = self._settings.wait_s
        options["on_wait"] = lambda ask: loop.call_soon_threadsafe(self._announce, request, ask)
        if isinstance(traceparent := messages.meta(request).get("traceparent"), str):
            options["traceparent"] = traceparent
        try:
            return await run.permit(tool, arguments, **options)
        finally:
            self.waiting.discard(key)

    def _announce(self, request: Message, ask: Ask) -> None:
        self.waiting.add(str(request["id"]))
        if (token := messages.meta(request).get("progressToken")) is not None:
            text = f"Waiting for a person to answer {ask.link}"
            params = {"progressToken": token, "progress": 0, "message": text}
            self._to_client(messages.notification("notifications/progress", params))

    async def _follow_task(self, request: Message) -> Message:
        answer = await self._upstream.request(request)
        ending = _task_ending(request["method"], answer)
        key = f"task {member(request, 'params').get('taskId')}"
        if ending and (released := self._take(key)):
            run, _ = await self._settings.run.join()
            await released.report(ending, run)
            _pass_on_told(run, member(ending, "result"))
        elif ending and "result" in ending and key not in self._tasks:
            # Another proxy or client started it, so nothing says what it read.
            run, _ = await self._settings.run.join()
            read = beginning(ending["result"], _KEPT_CHARACTERS)
            await run.message({request["method"]: key, "result": read}, external=True)
        return answer

    def _keep(self, key: str, released: Released) -> None:
        self._unfinished.setdefault(key, []).append(released)

    def _take(self, key: str) -> Released | None:
        group = self._unfinished.pop(key, [])
        if len(group) > 1:
            self._unfinished[key] = group[1:]
        return group[0] if group else None


def _pass_on_told(run: AsyncRun, result: Message) -> None:
    """People's words follow the next tool result. That is reported first, so they are no part of
    it on record, and can vouch for nothing."""
    told = run.blocking.told
    while told and isinstance(result.get("content"), list):
        result["content"] = [*result["content"], messages.text_block(f"FuseOne: {told.pop(0)}")]


def _started_task(request: Message, result: Message) -> object:
    if result.get("resultType") == "task":
        return result.get("taskId")
    return member(result, "task").get("taskId") if "task" in request["params"] else None


def _task_ending(method: str, answer: Message) -> Message | None:
    """The answer that the call would have had, once its task has one."""
    result = member(answer, "result")
    if isinstance(answer, Undelivered):
        return None
    if method == "tasks/result":
        return answer
    if result.get("status") == "cancelled":
        return {"error": {"message": "The task was cancelled."}}
    return result if "result" in result or "error" in result else None


def _refusal(error: FuseOneError) -> Message:
    earlier = error.result if isinstance(error, AlreadyDoneError) else None
    if not (isinstance(earlier, dict) and isinstance(earlier.get("content"), list)):
        return {"content": [messages.text_block(error.for_model)], "isError": True}
    note = f"FuseOne did not run this call again, and the above is its earlier result: {error}"
    content, structured = earlier["content"], earlier.get("structuredContent")
    if structured is None:
        return {**earlier, "content": [*content, messages.text_block(note)]}
    # Some clients show the model only `structuredContent`, whose schema has no room for the note.
    # Only an error may leave it out.
    content = content or [messages.text_block(json.dumps(structured))]
    return {"content": [*content, messages.text_block(note)], "isError": True}
