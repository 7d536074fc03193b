"""A conversation in raw HTTP, for tests that need to see or change every byte of it."""

import copy
import json
import uuid

import httpx

from tests.gateway.site import KEY

APIS = ("chat", "responses", "messages")
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
HTTP = httpx.Client(trust_env=False, timeout=30, verify=False)


def unique(text="Hello"):
    return f"{text}, this is case {uuid.uuid4().hex}."


def events_of(text):
    lines = (line[6:] for line in text.splitlines() if line.startswith("data: "))
    return [json.loads(line) for line in lines if line != "[DONE]"]


class Talk:
    def __init__(self, url, api="chat", opening=None, headers=None, **fields):
        self.url, self.api, self.fields = url + PATHS[api], api, fields
        self.headers = {"authorization": f"Bearer {KEY}"} | (headers or {})
        self.history, self.calls, self.text, self.run = [], [], "", None
        self.say(opening or unique())

    def fork(self):
        return copy.deepcopy(self)

    def say(self, text, role="user"):
        self.history.append({"role": role, "content": text})
        return self

    def body(self, **more):
        history = {"input" if self.api == "responses" else "messages": self.history}
        cap = {"max_tokens": 500} if self.api == "messages" else {}
        return {"model": "m", **history, **cap, **self.fields, **more}

    def post(self, **more):
        """Sends the history, and adds nothing to it."""
        return HTTP.post(self.url, content=json.dumps(self.body(**more)), headers=self.headers)

    def streaming(self, **more):
        body = self.body(stream=True, **more)
        return HTTP.stream("POST", self.url, json=body, headers=self.headers)

    def send(self):
        return self.take(self.post())

    def take(self, response):
        """Adds an answer to the history. `calls` then has the id and name of each of its calls."""
        assert response.status_code == 200, response.text
        self.run, answer = response.headers["FuseOne-Run"], response.json()
        if self.api == "chat":
            message = answer["choices"][0]["message"]
            self.history.append(message)
            self.calls = [(c["id"], c["function"]["name"]) for c in message.get("tool_calls", ())]
            self.text = message["content"] or ""
        elif self.api == "responses":
            self.history += (items := answer["output"])
            self.calls = [(i["call_id"], i["name"]) for i in items if i["type"] == "function_call"]
            self.text = "".join(i["content"][0]["text"] for i in items if i["type"] == "message")
        else:
            self.history.append({"role": "assistant", "content": (blocks := answer["content"])})
            self.calls = [(b["id"], b["name"]) for b in blocks if b["type"] == "tool_use"]
            self.text = "".join(b["text"] for b in blocks if b["type"] == "text")
        return self

    def results(self, *texts, is_error=False):
        """Answers the last calls, each with a new result unless it is given."""
        assert self.calls, self.text
        texts = texts or [unique("Done") for _ in self.calls]
        for (id, _), text in zip(self.calls, texts, strict=True):
            block = {
                "type": "tool_result",
                "tool_use_id": id,
                "content": text,
                "is_error": is_error,
            }
            item = {
                "chat": {"role": "tool", "tool_call_id": id, "content": text},
                "responses": {"type": "function_call_output", "call_id": id, "output": text},
                "messages": {"role": "user", "content": [block]},
            }
            self.history.append(item[self.api])
        return self

    @property
    def tools(self):
        return [name for _, name in self.calls]
