"""Each real framework with its offline model, behind one small interface.

A script is a list of turns: a text, an exception, or a list of `(tool, amount)` calls. Every turn
uses 1,000 input tokens, of which 800 are cached, and 100 output tokens.
"""

import asyncio
import uuid

import agents
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic_ai import messages as pydantic_messages
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from fuseone.client.langchain import GateMiddleware
from fuseone.client.openai_agents import guard_agent
from fuseone.client.pydantic_ai import GateCapability

PAUSED = "paused"


def numbered(script):
    """The script with each call as `(id, tool, arguments)`."""
    for step in script:
        if not isinstance(step, list):
            yield step
            continue
        yield [
            (uuid.uuid4().hex, tool, given if isinstance(given, dict) else {"amount": given})
            for tool, given in step
        ]


def openai_model(script):
    def step(turn):
        if isinstance(turn, Exception):
            return ModelStep.raise_error(turn)
        if isinstance(turn, str):
            output = [assistant_message(turn)]
        else:
            output = [function_call(tool, given, call_id=id) for id, tool, given in turn]
        usage = agents.Usage(requests=1, input_tokens=1000, output_tokens=100, total_tokens=1100)
        usage.input_tokens_details.cached_tokens = 800
        return ModelStep(output, usage)

    model = ScriptedModel(map(step, numbered(script)))
    model.model = "claude-sonnet-4-5"
    return model


class FakeChatModel(GenericFakeChatModel):
    model_name: str = "claude-sonnet-4-5"
    caps: list = []  # noqa: RUF012  Pydantic copies it
    prompts: list = []  # noqa: RUF012

    def bind_tools(self, tools, **settings):
        return self.bind(**settings)

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        self.caps.append(settings.get("max_tokens"))
        self.prompts.append(str(messages))
        return super()._generate(messages)


def langchain_model(script):
    def step(turn):
        if isinstance(turn, Exception):
            raise turn
        usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
        usage["input_token_details"] = {"cache_read": 800}
        if isinstance(turn, str):
            return AIMessage(turn, usage_metadata=usage)
        calls = [{"id": id, "name": tool, "args": given} for id, tool, given in turn]
        return AIMessage("", tool_calls=calls, usage_metadata=usage)

    return FakeChatModel(messages=map(step, numbered(script)))


def pydantic_model(script):
    turns = numbered(script)

    def respond(messages, info):
        model.caps.append((info.model_settings or {}).get("max_tokens"))
        model.prompts.append(str(messages))
        if isinstance(turn := next(turns), Exception):
            raise turn
        if isinstance(turn, str):
            parts = [pydantic_messages.TextPart(turn)]
        else:
            parts = [pydantic_messages.ToolCallPart(tool, given, id) for id, tool, given in turn]
        usage = RequestUsage(input_tokens=1000, cache_read_tokens=800, output_tokens=100)
        return pydantic_messages.ModelResponse(parts, usage=usage)

    model = FunctionModel(respond, model_name="claude-sonnet-4-5")
    model.caps, model.prompts = [], []
    return model


class Framework:
    """`start` and `resume` give the final text or PAUSED. `resume` approves in the framework."""

    def __init__(self, script):
        self.ran = []
        self.build(script, [self._tool(name) for name in ("lookup", "send", "pay")])

    def _tool(self, name):
        def tool(amount: int, currency: str = "EUR") -> str:
            """Does something."""
            self.ran.append((name, amount))
            if amount < 0:
                raise TimeoutError
            return f"{name} ran"

        tool.__name__ = name
        return tool


class OpenAIAgents(Framework):
    def build(self, script, tools):
        self.model = openai_model(script)
        tools = [agents.function_tool(tool) for tool in tools]
        agent = agents.Agent(name="a", model=self.model, tools=tools)
        self.agent = guard_agent(agent, provider="anthropic")

    async def _run(self, input):
        return await agents.Runner.run(self.agent, input)

    def start(self, input="Go"):
        self.result = asyncio.run(self._run(input))
        return PAUSED if self.result.interruptions else self.result.final_output

    def resume(self):
        state = self.result.to_state()
        for interruption in self.result.interruptions:
            state.approve(interruption)
        return self.start(state)

    def told(self):
        return [str(item["output"]) for item in self.result.to_input_list() if "output" in item]

    def caps(self):
        return [call.model_settings.max_tokens for call in self.model.calls]


class OpenAIAgentsStreamed(OpenAIAgents):
    async def _run(self, input):
        result = agents.Runner.run_streamed(self.agent, input)
        async for _ in result.stream_events():
            pass
        return result


class LangChain(Framework):
    def build(self, script, tools):
        self.model = langchain_model(script)
        middleware = [GateMiddleware(provider="anthropic")]
        self.agent = create_agent(
            self.model, tools, middleware=middleware, checkpointer=InMemorySaver()
        )

    def _invoke(self, *arguments):
        return self.agent.invoke(*arguments)

    def start(self, input=None):
        thread = {"configurable": {"thread_id": "1"}}
        self.state = self._invoke(input or {"messages": ["Go"]}, thread)
        return PAUSED if "__interrupt__" in self.state else self.state["messages"][-1].content

    def resume(self):
        return self.start(Command(resume={each.id: True for each in self.state["__interrupt__"]}))

    def told(self):
        return [each.content for each in self.state["messages"] if isinstance(each, ToolMessage)]

    def caps(self):
        return self.model.caps


class LangChainAsync(LangChain):
    def _invoke(self, *arguments):
        return asyncio.run(self.agent.ainvoke(*arguments))


class PydanticAI(Framework):
    def build(self, script, tools):
        self.model = pydantic_model(script)
        self.agent = pydantic_ai.Agent(
            self.model,
            tools=tools,
            capabilities=[GateCapability(provider="anthropic")],
            output_type=[str, pydantic_ai.DeferredToolRequests],
        )

    def start(self, prompt="Go", **history):
        self.result = asyncio.run(self.agent.run(prompt, **history))
        return self.result.output if isinstance(self.result.output, str) else PAUSED

    def resume(self):
        answers = self.result.output.build_results(approve_all=True)
        history = self.result.all_messages()
        return self.start(None, message_history=history, deferred_tool_results=answers)

    def told(self):
        parts = (part for message in self.result.all_messages() for part in message.parts)
        return [str(p.content) for p in parts if isinstance(p, pydantic_messages.ToolReturnPart)]

    def caps(self):
        return self.model.caps
