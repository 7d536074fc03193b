"""The Gate around an agent of the OpenAI Agents SDK."""

import copy
import dataclasses
import weakref
from typing import Any, Unpack

from agents import (
    Agent,
    CustomTool,
    FunctionTool,
    Handoff,
    Model,
    ModelProvider,
    MultiProvider,
    RunContextWrapper,
)

from fuseone.client.adapting import Adapter, AdapterOptions
from fuseone.client.errors import FuseOneError
from fuseone.client.openai_agents.models import CountingHooks, GatedModel, begin_turn
from fuseone.client.openai_agents.tools import EarlyAnswers, gated
from fuseone.client.outbox import log

__all__ = ["guard_agent", "guard_model"]

_SETTLED = "_fuseone_settled"  # marks a tool or handoff that is gated, or accepted as unseen


def guard_agent(
    agent: Agent[Any],
    *,
    allow_unseen: bool = False,
    model_provider: ModelProvider | None = None,
    **options: Unpack[AdapterOptions],
) -> Agent[Any]:
    """A copy of the agent, and of those it hands off to, whose tools and model ask the Gate.

    That holds for its clones too, and for what is added to it later or at run time. Tools that
    the Gate cannot see are an error, unless `allow_unseen` accepts them.
    """
    if not isinstance(agent, Agent):
        raise FuseOneError(f"the Gate cannot guard a {type(agent).__name__}, only an Agent")
    return _Guard(Adapter(**options), model_provider or MultiProvider(), allow_unseen).agent(agent)


def guard_model(model: Model, **options: Unpack[AdapterOptions]) -> Model:
    """The model with each of its turns gated, for `RunConfig(model=...)`."""
    return GatedModel(model, Adapter(**options), EarlyAnswers())


def _guarded_class(kind: type[Agent[Any]], guard: "_Guard") -> type[Agent[Any]]:
    """The guard is part of an agent's class, because that is what its clones keep."""

    class Guarded(kind):  # type: ignore[valid-type,misc]
        _fuseone_guarded = True

        async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Any]:
            """The SDK begins every turn with this, so it sees what was added since the last."""
            begin_turn()
            guard.refresh(self)
            return [guard.tool(tool, self) for tool in await super().get_all_tools(run_context)]

        async def get_mcp_tools(self, run_context: RunContextWrapper[Any]) -> list[Any]:
            # These were accepted as unseen. Behind `fuseone mcp`, they must not be gated twice.
            tools = await super().get_mcp_tools(run_context)
            return [_settled(tool) if self.mcp_servers else tool for tool in tools]

    Guarded.__name__, Guarded.__qualname__ = kind.__name__, kind.__qualname__
    Guarded.__module__ = kind.__module__  # a saved run knows its agents by these names
    return Guarded


def _is_guarded(agent: Agent[Any]) -> bool:
    return hasattr(agent, "_fuseone_guarded")


def _settled(thing: Any) -> Any:
    setattr(thing, _SETTLED, True)
    return thing


class _Guard:
    def __init__(self, adapter: Adapter, models: ModelProvider, allow_unseen: bool) -> None:
        self._adapter, self._models, self._allow_unseen = adapter, models, allow_unseen
        self._early = EarlyAnswers()
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}

    def agent(self, agent: Agent[Any]) -> Agent[Any]:
        if _is_guarded(agent):
            return agent
        if id(agent) not in self._copies:
            self._refuse_unseen(agent, [server.name for server in agent.mcp_servers])
            tools = [self._listed_tool(tool, agent) for tool in agent.tools]
            guarded = agent.clone(model=self._model(agent.model), tools=tools)
            guarded.__class__ = _guarded_class(type(agent), self)
            self._copies[id(agent)] = agent, guarded  # first, since handoffs may lead back here
            self.refresh(guarded)
        return self._copies[id(agent)][1]

    def refresh(self, guarded: Agent[Any]) -> None:
        self._refuse_unseen(guarded, [server.name for server in guarded.mcp_servers])
        guarded.model = self._model(guarded.model)
        guarded.handoffs = [self._handoff(handoff) for handoff in guarded.handoffs]
        if not isinstance(guarded.hooks, CountingHooks):
            guarded.hooks = CountingHooks(guarded.hooks, self._adapter)

    def tool(self, tool: Any, agent: Agent[Any]) -> Any:
        if getattr(tool, _SETTLED, False):
            return tool
        if not isinstance(tool, FunctionTool | CustomTool):
            self._refuse_unseen(agent, [tool.name])
            return tool
        inner = getattr(tool, "_agent_instance", None)
        if isinstance(inner, Agent) and not _is_guarded(inner):
            self._check_agent_as_tool(tool.name, inner)
        return _settled(gated(tool, self._adapter, self._early))

    def _listed_tool(self, tool: Any, agent: Agent[Any]) -> Any:
        if self._allow_unseen and isinstance(tool, CustomTool):
            return _settled(copy.copy(tool))  # as in release 1.0.0, whose packs do not declare it
        return self.tool(tool, agent)

    def _check_agent_as_tool(self, name: str, inner: Agent[Any]) -> None:
        advice = f"call guard_agent on the agent {inner.name!r} before as_tool"
        acts = inner.tools or inner.handoffs or inner.mcp_servers or type(inner) is not Agent
        if acts and not self._allow_unseen:
            raise FuseOneError(f"the Gate cannot see the tools inside {name}: {advice}")
        log.warning("FuseOne cannot count the turns inside %s: %s", name, advice)

    def _refuse_unseen(self, agent: Agent[Any], unseen: list[str]) -> None:
        if unseen and not self._allow_unseen:
            raise FuseOneError(
                f"the Gate cannot see {', '.join(unseen)} of the agent {agent.name!r}. Start MCP"
                " servers through `fuseone mcp`, and accept the rest with allow_unseen=True"
            )

    def _model(self, model: str | Model | None) -> Model:
        if isinstance(model, GatedModel):
            return model
        model = model if isinstance(model, Model) else self._models.get_model(model)
        return GatedModel(model, self._adapter, self._early)

    def _handoff(self, handoff: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(handoff, Agent):
            return self.agent(handoff)
        if getattr(handoff, _SETTLED, False):
            return handoff

        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return self.agent(await handoff.on_invoke_handoff(context, arguments))

        guarded = dataclasses.replace(handoff, on_invoke_handoff=invoke)
        # A saved run finds its agents again through this reference.
        if isinstance(target := handoff._agent_ref and handoff._agent_ref(), Agent):
            guarded._agent_ref = weakref.ref(self.agent(target))
        _settled(guarded)
        return guarded
