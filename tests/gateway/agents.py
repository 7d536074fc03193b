"""Ordinary agents on real SDKs. All that they know of FuseOne is a base URL.

`say` runs the loop to its end and gives the model's last text. An API error is a `Failed`.
"""

import json
import subprocess
import uuid
from pathlib import Path

import anthropic
import openai

from tests.gateway.site import KEY
from tests.support.claude_code import ClaudeCode
from tests.support.provider import Call, environment_without_providers
from tests.support.servers import REPOSITORY

TOOLS = ("look", "fetch", "send", "publish", "wipe")
SCHEMA = {"type": "object", "properties": {"what": {"type": "string"}}}


class Failed(Exception):
    pass


class Agent:
    def __init__(self):
        self.ran = []  # the `what` of each call that it ran
        self.before_tool = lambda: None

    def call(self, role, what):
        """What a model would write for a read, a write, or a call to ask about or to block."""
        tool = {"read": "look", "write": "send", "ask": "publish", "block": "wipe"}[role]
        return Call(tool, {"what": what})

    def run_tool(self, name, arguments):
        self.before_tool()
        self.ran.append(arguments["what"])
        return f"{name} worked"

    def close(self):
        pass


class PythonAgent(Agent):
    def __init__(self, url, stream):
        super().__init__()
        self.url, self.stream, self.history = url, stream, []

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        try:
            while (said := self.take_turn()) is None:
                pass
        except (openai.APIError, anthropic.APIError) as error:
            raise Failed(error.message) from error
        return said

    def close(self):
        self.client.close()


class ChatAgent(PythonAgent):
    def __init__(self, url, stream):
        super().__init__(url, stream)
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY)

    def take_turn(self):
        tools = [{"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in TOOLS]
        request = {"model": "gpt-5", "messages": self.history, "tools": tools}
        if self.stream:
            with self.client.chat.completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = self.client.chat.completions.create(**request).choices[0].message
        assert message.role == "assistant"
        self.history.append(message)
        for call in message.tool_calls or ():
            result = self.run_tool(call.function.name, json.loads(call.function.arguments))
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return None if message.tool_calls else message.content


class ResponsesAgent(PythonAgent):
    """With `stored`, the provider keeps the history."""

    def __init__(self, url, stream, stored=False):
        super().__init__(url, stream)
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY)
        self.stored, self.previous = stored, {}

    def take_turn(self):
        tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in TOOLS]
        request = {"model": "gpt-5", "input": self.history, "tools": tools, **self.previous}
        if self.stream:
            with self.client.responses.stream(**request) as stream:
                response = stream.get_final_response()
        else:
            response = self.client.responses.create(**request)
        self.history += response.output
        if self.stored:
            self.history, self.previous = [], {"previous_response_id": response.id}
        calls = [item for item in response.output if item.type == "function_call"]
        for call in calls:
            result = {"output": self.run_tool(call.name, json.loads(call.arguments))}
            self.history.append({"type": "function_call_output", "call_id": call.call_id, **result})
        return None if calls else response.output_text


class MessagesAgent(PythonAgent):
    def __init__(self, url, stream):
        super().__init__(url, stream)
        self.client = anthropic.Anthropic(base_url=url, api_key=KEY)

    def take_turn(self):
        tools = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
        request = {"model": "claude", "max_tokens": 500, "messages": self.history, "tools": tools}
        if self.stream:
            with self.client.messages.stream(**request) as stream:
                content = stream.get_final_message().content
        else:
            content = self.client.messages.create(**request).content
        self.history.append({"role": "assistant", "content": content})
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": self.run_tool(b.name, b.input)}
            for b in content
            if b.type == "tool_use"
        ]
        if results:
            self.history.append({"role": "user", "content": results})
        return None if results else "".join(b.text for b in content if b.type == "text")


class Node:
    """One process for all of the Vercel AI SDK's agents, since it takes a second to start."""

    def __init__(self):
        script = Path(__file__).with_name("vercel.mjs").read_text()
        self.process = subprocess.Popen(
            ["node", "--input-type=module", "--eval", script],
            cwd=REPOSITORY / ".tools",
            env=environment_without_providers(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def exchange(self, message):
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate()


class VercelAgent(Agent):
    def __init__(self, node, url, api, stream):
        super().__init__()
        self._node = node
        self._settings = {"chat": uuid.uuid4().hex, "url": url, "api": api, "stream": stream}

    def say(self, text):
        said = self._node.exchange({**self._settings, "key": KEY, "tools": TOOLS, "text": text})
        while "tool" in said:
            said = self._node.exchange(self.run_tool(said["tool"], said["input"]))
        if "error" in said:
            raise Failed(said["error"])
        return said["text"]


class ClaudeCodeAgent(Agent):
    """Its tools are real, so what it ran is read from its own transcript."""

    def __init__(self, folder, url, stack):
        self._claude = stack.enter_context(ClaudeCode(folder, url, ANTHROPIC_API_KEY=KEY))
        self._session = stack.enter_context(self._claude.session())
        self.before_tool = lambda: None
        self._whats = {}

    def call(self, role, what):
        file = self._claude.project / f"{'forbidden-' * (role == 'block')}{what}.txt"
        self._whats[file.name] = what
        if role == "read":
            file.write_text("The same words.\n")
            return Call("Read", {"file_path": str(file)})
        if role == "ask":
            return Call("Bash", {"command": f"touch {file}"})
        return Call("Write", {"file_path": str(file), "content": what})

    @property
    def ran(self):
        said = [each["message"] for each in self._session.messages if each["type"] == "assistant"]
        inputs = [str(b["input"]) for each in said for b in each["content"] if "input" in b]
        return [what for text in inputs for name, what in self._whats.items() if f"/{name}" in text]

    def say(self, text):
        result = self._session.say(text, answer=lambda prompt: self.before_tool() or True)
        if result["is_error"]:
            raise Failed(result["result"])
        return result["result"]
