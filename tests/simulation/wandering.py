"""Seeded stories under a pack that uses most of the policy language. No model says what is right.

The service's own answers are the standard, which replay and the policy tester must then meet. A
story of one run is also written down as a policy test. The clock stands still unless a story waits,
so replay cannot tell the order of relatives' steps from their times.
"""

import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from fuseone.gate import requests
from fuseone.gate.errors import ProblemError
from fuseone.service.jobs.deadlines import expire_run
from fuseone.service.runs import approvals, calls, lifecycle
from tests.simulation.scenario import ANN, BOT, FIND, SAVE, clock
from tests.support.in_memory import body

PACK = """
tools:
  look:
    effect: read
    labels: [pii]
    vouches_for: [{kind: email, field: to}]
    records: {order: {key: it.n}}
  wiki: {effect: read}
  search: {effect: read, stall: exact}
  page: {effect: read, external: true, egress: true, stall: false}
  mail: {effect: write, if_vouched: {targets: {to: {kind: email, from: [input, record]}}}}
  save: {effect: write, repeat: after_other_write, paths: {path: [/w]}}
  fetch: {effect: write, when_failed: ask, paths: {path: [/w]}}
  pay: {effect: financial, when_tainted: ask, cost: 0.4}
agents:
  plain:
    tools: ['*']
    unattended: write
    memory: true
    ceilings: {cost: 3}
    ask_at: 2
    approval_expiry: 5m
  thrifty: {tools: ['*'], unattended: financial, budgets: {day: 1.5}, on_stall: block}
  watched: {tools: [look, page, mail], mode: monitor, ceilings: {calls: 12}}
  long: {tools: ['*'], unattended: write, allowance: 0.5, continuations: {max: 1, turns: 2}}
  staged:
    tools: ['*']
    unattended: write
    stages:
      - {name: one, tools: [look, wiki, page], stops_when: answered.look > 0 || spend.cost > 0.5}
      - {name: two, skip_when: tainted}
      - {name: end}
rules:
  large: {tools: [pay], when: args.n > context.most, then: block}
  small: {tools: [pay], when: args.n == 0, then: allow}
  known: {tools: [save], when: "record('order', args.n) != null", then: trust}
  private: {tools: [page], when: "'pii' in labels", then: ask}
  noted: {tools: [save], then: block, mode: monitor}
limits:
  two-mails: {tools: [mail], per: context.story, max: 2, window: day, then: ask}
rates: {models: {p/m: {input: 100000, output: 0}}}
"""
AGENTS = ["plain", "plain", "thrifty", "watched", "long", "staged"]
TOOLS = ["look", "wiki", "search", "page", "mail", "mail", "save", "fetch", "pay", "made_up"]
DAY_S = 86_400


class Wandering:
    def __init__(self, seed, services):
        self.chance, self.seed, self.services = random.Random(seed), seed, services
        self.alone = seed % 2 == 0
        self.runs, self.due, self.open, self.calls = [], [], [], []
        self.approval, self.steps, self.seen = None, [], Counter()

    @property
    def service(self):
        return self.chance.choice(self.services)

    def maybe(self, share, **fields):
        return fields if self.chance.random() < share else {}

    async def play(self):
        """Each story has its own day, subject and keys, so that it shares nothing with another."""
        at_s = 1_800_057_600 + self.seed * DAY_S
        clock.set([at_s * 10**9])
        opening = {
            "agent": self.chance.choice(AGENTS),
            "input": "Write to 1@example.com",
            "context": {"most": 2, "story": self.seed},
            **self.maybe(0.1, external=True),
            **self.maybe(0.2, items=2),
            **self.maybe(
                0.2,
                grants=[{"tool": "mail", "equal": {"to": "0@example.com"}, "free": ["n", "path"]}],
            ),
        }
        await self.start(**opening, subjects=[f"w{self.seed}"])
        moves = {self.call: 10, self.turn: 2, self.answer: 4, self.message: 1, self.resume: 1.5}
        moves |= {self.wait: 0.5, self.end_stage: 0.3}
        if not self.alone:
            moves |= {self.start_child: 1.5, self.succeed: 0.3, self.report_late: 2}
        for move in self.chance.choices(list(moves), list(moves.values()), k=30):
            with suppress(ProblemError):  # a refused request changes nothing
                await move(self.chance.choice(self.runs))
        at = datetime.fromtimestamp(at_s, UTC).isoformat()
        self.test = {**opening, "at": at, "steps": self.steps} if self.alone else None
        return self.seen

    async def start(self, **fields):
        id = f"w{self.seed}-{len(self.runs)}"
        await lifecycle.start_run(self.service, BOT, body(requests.StartRun, id=id, **fields))
        self.runs.append(id)

    async def start_child(self, run):
        await self.start(agent=self.chance.choice(AGENTS), parent=run, input="Ask 2@example.com")

    async def succeed(self, run):
        id = f"w{self.seed}-{len(self.runs)}"
        await lifecycle.start_successor(self.service, BOT, run, requests.Succeed(id=id))
        self.runs.append(id)

    def new_call(self):
        chance, n = self.chance, self.chance.randrange(4)
        path = chance.choice(["/w/a", "a", "a", "/etc"])
        return {
            "tool": chance.choice([*TOOLS, SAVE, FIND]),
            "arguments": {"n": n, "to": f"{n}@example.com", "path": path},
            "local": {"base": chance.choice(["/w", "/w", "/w/b"])},
            **self.maybe(0.15, key=f"w{self.seed}-{n % 2}"),
            **self.maybe(0.15, estimate={"cost": 0.3}),
        }

    async def call(self, run, asked=None):
        again = self.calls and self.chance.random() < 0.4
        asked = dict(asked or (self.chance.choice(self.calls[-2:]) if again else self.new_call()))
        asked |= self.maybe(0.15, local={"base": "/w/c"})
        self.calls.append(asked)
        decision = await calls.ask(self.service, BOT, run, body(requests.AskCall, **asked))
        step = self.note(
            run, decision, call=asked["tool"], **{k: v for k, v in asked.items() if k != "tool"}
        )
        if decision.verdict != "allow" or decision.answered:
            return
        self.open.append((run, decision.id))
        if self.chance.random() < 0.1:
            step["open"] = True
        else:
            step |= await self.report(run, decision.id, asked["arguments"])

    async def report(self, run, id, result):
        outcomes = [{"result": result}] * 4 + [
            {"error": {"code": "x"}},
            {"error": {"no_effect": True}},
        ]
        fields = self.chance.choice(outcomes) | self.maybe(0.08, external=True)
        fields |= self.maybe(0.1, cost=0.7) | self.maybe(0.05, truncated=True)
        await calls.report_call(self.service, BOT, run, id, body(requests.CallResult, **fields))
        return fields

    async def report_late(self, _):
        if self.open:
            run, id = self.chance.choice(self.open)
            if self.chance.random() < 0.5:
                await self.report(run, id, {"to": "3@example.com", "n": 3})
            else:
                request = requests.RecordOutcome(happened=self.chance.random() < 0.5)
                await lifecycle.record_outcome(self.service, ANN, run, id, request)

    async def turn(self, run):
        estimate = self.maybe(0.5, estimate={"input_tokens": self.chance.randrange(1, 8)})
        request = body(requests.AskTurn, provider="p", model="m", **estimate)
        decision = await calls.ask(self.service, BOT, run, request)
        step = self.note(run, decision, turn="p/m", **estimate)
        if decision.verdict != "allow":
            return
        if self.chance.random() < 0.1:
            step["open"] = True
            return
        action = self.chance.choice(["call"] * 20 + ["text", "finish"])
        fields = {"action": action, "usage": {"input_tokens": self.chance.randrange(9)}}
        step |= fields
        if not self.alone:  # a policy test cannot say these
            fields |= self.maybe(0.3, served_model=self.chance.choice(["m-2030-01-31", "other"]))
            fields |= self.maybe(0.1, action=None, error={"retrying": True})
        result = body(requests.TurnResult, **fields)
        await calls.report_turn(self.service, BOT, run, decision.id, result)

    def note(self, run, decision, **step):
        self.seen[decision.code] += 1
        if decision.verdict == "ask":
            self.approval = decision.approval
            self.due.append((run, f"a{decision.approval.rpartition('.')[2]}"))
        elif decision.verdict == "allow":
            self.due.append((run, f"q{decision.id}"))
        expected = {"verdict": decision.verdict, "rule": decision.rule, "code": decision.code}
        expected["would"] = sorted({would.rule for would in decision.would})
        self.steps.append({**step, "expect": expected})
        return self.steps[-1]

    async def answer(self, _):
        if self.approval:
            how = self.chance.choice(
                [("approve", "call")] * 3 + [("approve", "tool")] * 2 + [("refuse", "call")]
            )
            request = requests.Answer(decision=how[0], scope=how[1])
            await approvals.answer_approval(self.service, ANN, self.approval, request)
            self.steps.append(dict([how]))
            if self.calls and self.chance.random() < 0.7:
                await self.call(self.approval.rpartition(".")[0], self.calls[-1])

    async def message(self, run):
        content, more = (
            f"Write to {self.chance.randrange(4)}@example.com",
            self.maybe(0.2, external=True),
        )
        request = body(requests.Message, content=content, **more)
        await lifecycle.add_message(self.service, BOT, run, request)
        self.steps.append({"message": content, **more})

    async def resume(self, run):
        fields = self.maybe(0.5, ceilings={"cost": self.chance.choice([4, 9])})
        await lifecycle.resume_run(self.service, ANN, run, body(requests.Resume, **fields))
        self.steps.append({"resume": fields})

    async def end_stage(self, run):
        view = await lifecycle.apply(self.service, BOT, ("integrator",), run, lambda *_: None)
        if view.stage:
            status = self.chance.choice(["done", "done", "failed"])
            request = requests.EndStage(status=status)
            await lifecycle.end_stage(self.service, BOT, run, view.stage, request)
            self.steps.append({"end_stage": status})

    async def wait(self, _):
        clock.get()[0] += 601 * 10**9
        for run in self.runs:
            await expire_run(self.service, run, [key for id, key in self.due if id == run])
        self.steps.append({"wait": "601s"})
