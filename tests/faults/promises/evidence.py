"""All that a round leaves to be judged by."""

import json
from collections import defaultdict

import psycopg
from blake3 import blake3


class Evidence:
    def __init__(self, url, record, principals, agent_of):
        self.record, self.principals, self.agent_of = record, principals, agent_of
        self._by_verb = defaultdict(list)
        for answer in record.answers:
            self._by_verb[answer.verb].append(answer)
        self.trails = defaultdict(list)
        with psycopg.connect(url) as connection:
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            query = "SELECT run_id, body, seal FROM steps ORDER BY run_id, seq"
            for run, body, seal in connection.cursor().stream(query):
                sealed = blake3(b"fuseone.step.v1\n" + body).digest() == seal
                self.trails[run].append(json.loads(body) | {"seal": seal.hex(), "sealed": sealed})
            self.counters = dict(connection.execute("SELECT counter, total FROM limit_counters"))
            shares = "SELECT counter, sum(amount) FROM limit_shares GROUP BY counter"
            self.shares = dict(connection.execute(shares))
        self.asked = {(ask.run, ask.sent["id"]): ask.sent for ask in self.sent("ask")}

    def sent(self, verb):
        return self._by_verb[verb]

    def answered(self, verb):
        return [answer for answer in self.sent(verb) if 200 <= answer.status < 300]

    def steps(self, run, *kinds):
        return [step for step in self.trails.get(run, ()) if step["kind"] in kinds]

    def data(self, run, kind):
        return [step["data"] for step in self.steps(run, kind)]

    def released(self, tool):
        """The run and request of each call that a client or the trail says was allowed."""
        called = {
            (run, each["id"]) for run in self.trails for each in self.data(run, "tool_called")
        }
        asks = self.answered("ask")
        called |= {(ask.run, ask.sent["id"]) for ask in asks if ask.body["verdict"] == "allow"}
        calls = [(run, self.asked[run, id]) for run, id in called if (run, id) in self.asked]
        return [(run, call) for run, call in calls if call["tool"] == tool]

    def without_effect(self, run):
        """The ids of the calls that the trail says did nothing."""
        answers = self.data(run, "tool_answered")
        return {each["id"] for each in answers if each.get("error", {}).get("no_effect")}

    def received(self):
        """Each call that reached an agent from the gateway, with the answer that it came in."""
        answers = [each for each in self.sent("converse") if hasattr(each.body, "calls")]
        return [(answer, call) for answer in answers for call in answer.body.calls]
