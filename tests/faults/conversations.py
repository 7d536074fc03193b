"""An agent that knows only the model gateway's address, and the model behind that."""

import itertools
import json
import random
import threading
from typing import NamedTuple

from tests.faults.pack import POSTS
from tests.faults.record import OUTAGES, Answer, Line, attempts
from tests.support.provider import Call, Reply

TURNS = 4


class Model:
    """It proposes writes again and again, and calls that must not pass, alone and beside others."""

    def __init__(self):
        self._random = random.Random(0)
        self.asked = threading.Event()

    def __call__(self, request):
        self.asked.set()
        chance, order = self._random, request.body["metadata"]["order"]
        calls = [
            Call(chance.choice(POSTS)),
            Call("look", {"page": chance.random()}),
            Call("refund", {"order": order, "n": chance.random()}),
            Call("deploy"),  # it takes a person, and nobody answers
            Call("buy"),  # not this agent's
        ]
        chosen = chance.choices(calls, weights=[10, 4, 3, 1, 1], k=chance.choice([1, 1, 2]))
        return Reply(f"Thought {chance.random()}.", chosen)


class Message(NamedTuple):
    text: str
    calls: list
    whole: bool


class Agent:
    """Speaks Chat Completions. It runs the calls of each answer that arrives whole."""

    def __init__(self, workload, name, random, port):
        self.workload, self.record, self.random = workload, workload.record, random
        self._names = (f"{name}-{count}" for count in itertools.count())
        self._line = Line(port)
        self.close = self._line.close
        self._turns = iter(())

    def act(self):
        if not next(self._turns, None):
            self._turns = self._converse(next(self._names))
            next(self._turns, None)

    def _converse(self, name):
        """Half name their run, and the gateway finds the others' by their history."""
        headers = {"Authorization": "Bearer stand-in"}
        headers |= {"FuseOne-Run": name} if self.random.random() < 0.5 else {}
        history, ran = [{"role": "user", "content": f"Work on {name}."}], []
        for _ in range(TURNS):
            if not (message := self._ask(name, history, ran, headers)):
                return
            said = {"role": "assistant", "content": message.text}
            history.append(said | {"tool_calls": message.calls} if message.calls else said)
            results = [
                {"role": "tool", "tool_call_id": call["id"], "content": call["id"]}
                for call in message.calls
            ]
            history += results or [{"role": "user", "content": "Go on."}]
            ran = message.calls
            yield True

    def _ask(self, name, history, ran, headers):
        body = {"model": "stand-in", "messages": history, "stream": self.random.random() < 0.5}
        body["metadata"] = {"order": self.workload.shared_key(self.random)}
        for _ in attempts(self.random, self.workload.stopping):
            status, said, run = self._line.exchange("/v1/chat/completions", body, headers)
            status, message = _read(status, said)
            sent = {"conversation": name, "results": ran}
            self.record.answers.append(Answer("converse", run, sent, status, message or said))
            self.record.requests += 1
            self.record.outages += status in OUTAGES
            if status not in OUTAGES:
                return message if status == 200 else None
        return None


def _read(status, said):
    """The status, with a stream's error as the status that it stands for, and what came."""
    if isinstance(said, dict) and status == 200:
        message = said["choices"][0]["message"]
        return status, Message(message["content"], message.get("tool_calls") or [], True)
    if not (isinstance(said, str) and said.startswith(("data:", ":"))):
        return status, None
    events = [
        each.removeprefix("data: ") for each in said.split("\n\n")[:-1] if each[:5] == "data:"
    ]
    text, calls, whole = "", {}, "[DONE]" in events
    for event in [json.loads(each) for each in events if each != "[DONE]"]:
        if "error" in event:
            known = {"gate_unavailable": 424, "superseded": 403}
            return known.get(event["error"]["code"], 500), Message(said, [*calls.values()], False)
        for choice in event["choices"]:
            text += choice["delta"].get("content") or ""
            for piece in choice["delta"].get("tool_calls") or ():
                function = {"name": piece["function"].get("name"), "arguments": ""}
                begun = {"id": piece.get("id"), "type": "function", "function": function}
                call = calls.setdefault(piece["index"], begun)
                call["function"]["arguments"] += piece["function"].get("arguments") or ""
    return 200 if whole else 0, Message(text, [*calls.values()], whole)
