"""A client of the API. It competes with the others for the same writes, approvals and money."""

import itertools

from tests.faults.pack import PRICE
from tests.faults.record import OUTAGES, Answer, Line, attempts

VOTERS = {"ada": 3, "ada-again": 2, "bo": 4, "sam": 2}
# The parts of a batch, each with the verb that it is recorded under.
_ITEMS = {"turn_results": "report_turn", "call_results": "report", "calls": "ask", "turn": "turn"}


class Client:
    def __init__(self, workload, name, random, port, timeout_s=60):
        self.workload, self.record, self.random = workload, workload.record, random
        self.ids = (f"{name}-{count}" for count in itertools.count())
        self.line = Line(port, timeout_s)
        self.close = self.line.close

    def act(self):
        acts = {self.one_call: 10, self.batches: 3, self.deploy: 4, self.wire: 3, self.credit: 3}
        acts[self.read_back] = 1
        run = self.workload.open_run(self.random)
        if run in self.workload.started or self.start(run):
            self.random.choices(list(acts), list(acts.values()))[0](run)

    def start(self, run):
        if self.request(
            "start", run, "/v1/runs", {"id": run, "agent": self.workload.agent_of(run)}
        ):
            self.workload.started.add(run)
        return run in self.workload.started

    def any_call(self):
        id, chance = next(self.ids), self.random
        calls = [
            {"tool": "look", "arguments": {}},
            {"tool": "send", "arguments": {"to": chance.randrange(2)}},
            # One idempotency key across all of an agent's runs, whatever the arguments.
            {"tool": "send", "arguments": {"n": id}, "key": f"invoice-{chance.randrange(3)}"},
            {"tool": "buy", "arguments": {"n": id}, "estimate": {"cost": str(PRICE)}},
            {"tool": "refund", "arguments": {"n": id, "order": self.workload.shared_key(chance)}},
        ]
        return chance.choices(calls, weights=[1, 3, 1, 3, 3])[0] | {"id": id}

    def one_call(self, run):
        self.call(run, **self.any_call())

    def batches(self, run):
        """Each request has the results of what the one before it was allowed."""
        results = {}
        for _ in range(2):
            turn = {"id": next(self.ids), "provider": "openai", "model": "stand-in"}
            batch = results | {"calls": [self.any_call(), self.any_call()], "turn": turn}
            if not (answer := self.request("batch", run, f"/v1/runs/{run}/batch", batch)):
                return
            allowed = [each["decision"]["id"] for each in answer["answers"] if _allows(each)]
            results = {
                "call_results": {
                    c["id"]: self.result(c) for c in batch["calls"] if c["id"] in allowed
                }
            }
            if turn["id"] in allowed:
                usage = {"input_tokens": 10, "output_tokens": 1}
                results["turn_results"] = {turn["id"]: {"action": "call", "usage": usage}}

    def deploy(self, run):
        if approval := self.approval_for(run, tool="deploy", arguments={}):
            self.vote(run, approval, "sam", "approve")

    def credit(self, run):
        """Past its limit, which a person now and then allows."""
        customer, amount = self.workload.shared_key(self.random), self.random.choice([35, 60])
        arguments = {"n": next(self.ids), "customer": customer, "amount": amount}
        if approval := self.approval_for(run, tool="credit", arguments=arguments):
            if self.random.random() < 0.5:
                self.vote(run, approval, "sam", "approve")
            self.call(run, tool="credit", arguments=arguments)

    def wire(self, run):
        """Anyone may try to answer, and it is asked for again whatever they said."""
        call = {"tool": "wire", "arguments": {"to": self.random.randrange(3)}}
        if approval := self.approval_for(run, **call):
            for voter in self.random.choices(list(VOTERS), list(VOTERS.values()), k=3):
                self.vote(
                    run, approval, voter, "refuse" if self.random.random() < 0.1 else "approve"
                )
            self.call(run, **call)

    def read_back(self, run):
        path = f"/v1/runs/{run}/steps?after={self.random.randrange(40)}&limit=5"
        self.request("steps", run, path, by="auditor")
        self.request("checkpoint", run, "/v1/checkpoint", by="auditor")

    def approval_for(self, run, **call):
        decision = self.call(run, **call)
        return decision["approval"] if decision and decision["verdict"] == "ask" else None

    def vote(self, run, approval, by, decision):
        self.request("vote", run, f"/v1/approvals/{approval}", {"decision": decision}, approval, by)

    def call(self, run, **call):
        call.setdefault("id", next(self.ids))
        decision = self.request("ask", run, f"/v1/runs/{run}/calls", call)
        # Some workers die between the verdict and the report.
        if decision and decision["verdict"] == "allow" and self.random.random() < 0.8:
            path = f"/v1/runs/{run}/calls/{call['id']}/result"
            self.request("report", run, path, self.result(call), call["id"])
        return decision

    def result(self, call):
        """A call that had no effect gives its share of a limit back."""
        fails = call["tool"] in ("refund", "credit") and self.random.random() < 0.2
        return (
            {"error": {"code": "declined", "no_effect": True}} if fails else {"result": call["id"]}
        )

    def request(self, verb, run, path, body=None, about=None, by="integrator"):
        """Sends it until there is an answer. Gives that, unless it is a refusal."""
        for _ in attempts(self.random, self.workload.stopping):
            answer = self.once(verb, run, path, body, about, by)
            if answer.status not in OUTAGES:
                return answer.body if answer.status < 300 else None
        return None

    def once(self, verb, run, path, body=None, about=None, by="integrator"):
        headers = {"Authorization": f"Bearer {self.workload.tokens[by]}"}
        status, said, _ = self.line.exchange(path, body, headers)
        answer = Answer(verb, run, body | {"id": about} if about else body, status, said, by)
        answers = [answer, *(_items_of(answer) if verb == "batch" else ())]
        self.record.answers += answers
        self.record.requests += 1
        self.record.outages += status in OUTAGES
        self.record.decided += sum(each.verb == "ask" and each.status == 200 for each in answers)
        return answer


def _allows(item):
    return item.get("decision", {}).get("verdict") == "allow"


def _items_of(batch):
    """As if each had been sent alone, so that every promise holds for them too."""
    items = []
    for part, verb in _ITEMS.items():
        given = batch.sent.get(part, {})
        if part.endswith("results"):
            items += [(verb, result | {"id": id}) for id, result in given.items()]
        else:
            items += [(verb, each) for each in (given if part == "calls" else [given])]
    said = batch.body["answers"] if batch.status == 200 else [{"status": 0}] * len(items)
    for (verb, sent), item in zip(items, said, strict=True):
        yield Answer(verb, batch.run, sent, item["status"], item.get("decision", item))
