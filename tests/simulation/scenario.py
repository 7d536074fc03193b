"""One seeded story of a family of runs, told through two services and checked against the model."""

import asyncio
import random
from collections import Counter
from contextvars import ContextVar
from decimal import Decimal

from fuseone.gate import requests
from fuseone.service.callers import Caller
from fuseone.service.jobs.deadlines import expire_run
from fuseone.service.runs import approvals, calls, lifecycle, reading
from tests.simulation.model import Family, Run
from tests.support.in_memory import body

PACK = """
tools: {look: {effect: read, stall: false}, email: {effect: write}, pay: {effect: financial}}
agents: {a: {tools: ["*"], unattended: write, max_children: 50, max_depth: 20}}
"""
BOT = Caller("bot", "bot", frozenset({"integrator"}))
ANN = Caller("ann", "ann", frozenset({"approver"}))

clock = ContextVar("clock")  # a list of one time in nanoseconds, shared by a scenario's tasks


def money(hundredths):
    return str(Decimal(hundredths) / 100)


class Scenario:
    def __init__(self, seed, services):
        self.chance, self.seed, self.services = random.Random(seed), seed, services
        self.model, self.asked, self.pending = Family(), [], {}
        self.seen = Counter()

    @property
    def service(self):
        return self.chance.choice(self.services)

    def some(self, items):
        return self.chance.choice(list(items)) if items else None

    def runs(self, *statuses):
        return [id for id, run in self.model.runs.items() if run.status in statuses]

    async def play(self, moves):
        clock.set([1_800_000_000 * 10**9])
        await self.start(None)
        weights = {
            self.ask: 6,
            self.ask_at_once: 2,
            self.report: 4,
            self.retry: 1,
            self.answer: 3,
            self.resume: 2,
            self.start_child: 1,
            self.lose_results: 0.5,
            self.cancel: 0.2,
        }
        for move in self.chance.choices(list(weights), list(weights.values()), k=moves):
            await move()
        await self.compare_spend()
        await self.lose_results()
        return self.seen

    async def start(self, parent):
        id, ceiling = f"s{self.seed}-{len(self.model.runs)}", self.chance.randint(20, 100)
        request = body(
            requests.StartRun, agent="a", id=id, parent=parent, ceilings={"cost": money(ceiling)}
        )
        await lifecycle.start_run(self.service, BOT, request)
        self.model.runs[id] = Run(ceiling, parent)

    async def start_child(self):
        if parent := self.some(self.runs("running")):
            await self.start(parent)

    def question(self):
        tool, number = self.chance.choice(["look", "email", "pay"]), self.chance.randrange(2)
        question = (self.some(self.model.runs), f"c{len(self.asked)}", tool, number)
        self.asked.append((*question, self.chance.choice([0, 10, 20, 40])))
        return self.asked[-1]

    async def send(self, service, run, id, tool, number, hold):
        fields = {"id": id, "tool": tool, "arguments": [number], "estimate": {"cost": money(hold)}}
        return await calls.ask(service, BOT, run, body(requests.AskCall, **fields))

    def follow(self, question, decision):
        self.model.follow(*question, decision.verdict)
        self.seen[decision.code] += 1
        if decision.verdict == "ask":
            self.pending[decision.approval] = (question[0], question[3])

    async def ask(self):
        question = run, _, *call = self.question()
        decision = await self.send(self.service, *question)
        assert decision.verdict == self.model.verdict(run, *call), (self.seed, question, decision)
        self.follow(question, decision)

    async def ask_at_once(self):
        """Whatever order they were taken in, those that were allowed must fit one after another."""
        questions = [self.question() for _ in range(3)]
        decisions = await asyncio.gather(*[self.send(self.service, *each) for each in questions])
        answered = sorted(
            zip(questions, decisions, strict=True), key=lambda pair: pair[1].verdict != "allow"
        )
        for question, decision in answered:
            if decision.verdict == "allow":
                assert self.model.verdict(question[0], *question[2:]) == "allow", (
                    self.seed,
                    question,
                )
            self.follow(question, decision)

    async def retry(self):
        if question := self.some(self.asked):
            decision = await self.send(self.service, *question)
            call = self.model.calls.get(question[1])
            open = call and call.state == "open" and self.model.runs[call.run].status != "cancelled"
            assert decision.replayed
            assert (decision.verdict == "allow") == bool(open), (self.seed, question, decision)

    async def report(self):
        waiting = [id for id, call in self.model.calls.items() if call.state in ("open", "unknown")]
        if id := self.some(waiting):
            call = self.model.calls[id]
            self.seen["late"] += call.state == "unknown"
            call.state = self.chance.choice(["done", "done", "failed", "no_effect"])
            call.cost = self.chance.randint(0, call.hold + 5)
            error = {"error": {"no_effect": call.state == "no_effect"}}
            outcome = {"result": 1} if call.state == "done" else error
            request = body(requests.CallResult, cost=money(call.cost), **outcome)
            twice = self.chance.sample(self.services, self.chance.choice([1, 1, 2]))
            await asyncio.gather(
                *[calls.report_call(each, BOT, call.run, id, request) for each in twice]
            )

    async def answer(self):
        if approval := self.some(self.pending):
            run, number = self.pending.pop(approval)
            if self.model.runs[run].status != "cancelled":
                decision = self.chance.choice(["approve"] * 4 + ["refuse"])
                await approvals.answer_approval(
                    self.service, ANN, approval, requests.Answer(decision=decision)
                )
                self.model.runs[run].approvals[number] = decision

    async def resume(self):
        if id := self.some(self.runs("parked")):
            run = self.model.runs[id]
            run.status, run.ceiling = "running", run.ceiling + self.chance.choice([0, 50])
            request = body(requests.Resume, ceilings={"cost": money(run.ceiling)})
            await lifecycle.resume_run(self.service, ANN, id, request)

    async def cancel(self):
        if id := self.some(self.runs("running", "parked")):
            await lifecycle.cancel_run(self.service, ANN, id, requests.Stop())
            self.model.cancel(id)

    async def lose_results(self):
        clock.get()[0] += 301 * 10**9
        for id, call in self.model.calls.items():
            if call.state == "open":
                await expire_run(self.service, call.run, [f"q{id}"])
                call.state, call.cost = "unknown", call.hold

    async def compare_spend(self):
        id = self.some(self.model.runs)
        spend = (await reading.get_run(self.service, ANN, id, reading.Wait())).spend
        assert (Decimal(spend.cost) * 100, Decimal(spend.held) * 100) == self.model.figures(id), (
            self.seed
        )
