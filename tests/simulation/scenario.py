"""One seeded story of a few families of runs, told through two services and held to the model."""

import asyncio
import random
from collections import Counter
from contextvars import ContextVar
from decimal import Decimal

from msgspec import UNSET

from fuseone.gate import requests
from fuseone.gate.errors import InvalidError
from fuseone.service.callers import Caller
from fuseone.service.jobs.deadlines import expire_run
from fuseone.service.runs import approvals, calls, lifecycle, reading
from tests.simulation.model import WRITES, Installation, Question, Run
from tests.support.in_memory import body

PACK = """
tools:
  look: {effect: read, stall: false}
  page: {effect: read, stall: false, external: true}
  email: {effect: write, if_vouched: {targets: {to: email}}}
  pay: {effect: financial}
agents:
  a:
    tools: ["*"]
    unattended: write
    memory: true
    ceilings: {cost: 1}
    approval_expiry: 5m
    max_children: 50
    max_depth: 20
  watched:
    tools: ["*"]
    mode: monitor
    memory: true
    ceilings: {cost: 1}
    max_children: 50
    max_depth: 20
"""
BOT = Caller("bot", "bot", frozenset({"integrator"}))
ANN = Caller("ann", "ann", frozenset({"approver"}))
SAVE, FIND = "$fuseone.memory.save", "$fuseone.memory.find"

clock = ContextVar("clock")  # a list of one time in nanoseconds, shared by a scenario's tasks


def money(hundredths):
    return str(Decimal(hundredths) / 100)


class Scenario:
    def __init__(self, seed, services):
        self.chance, self.seed, self.services = random.Random(seed), seed, services
        self.model, self.asked, self.seen = Installation(), [], Counter()

    @property
    def service(self):
        return self.chance.choice(self.services)

    def some(self, items):
        items = list(items)
        return self.chance.choice(items) if items else None

    def runs(self, *statuses):
        return [id for id, run in self.model.runs.items() if run.status in statuses]

    async def play(self):
        clock.set([1_800_000_000 * 10**9])
        await self.start()
        weights = {
            self.ask: 6,
            self.ask_at_once: 1.5,
            self.report: 4,
            self.retry: 0.5,
            self.answer: 3,
            self.record_outcome: 3,
            self.try_again: 2,
            self.resume: 2,
            self.message: 1.5,
            self.remember: 1,
            self.start: 0.3,
            self.start_child: 1,
            self.succeed: 0.3,
            self.come_back_later: 1,
            self.cancel: 0.1,
        }
        # Each story leaves some kinds of move out, so that the others reach further.
        for move in self.chance.sample(list(weights)[1:], 4):
            del weights[move]
        for move in self.chance.choices(list(weights), list(weights.values()), k=25):
            await move()
        for id in self.chance.sample(list(self.model.runs), min(2, len(self.model.runs))):
            await self.compare(id)
        await self.let_time_pass()
        return self.seen

    def new_id(self):
        return f"s{self.seed}-{len(self.model.runs)}"

    async def start(self, parent=None):
        id, ceiling = self.new_id(), self.chance.randint(20, 150)
        agent = self.chance.choice(["a"] * 5 + ["watched"])
        fields = {"ceilings": {"cost": money(ceiling)}, "subjects": [f"s{self.seed}"]}
        request = body(requests.StartRun, agent=agent, id=id, parent=parent, **fields)
        await lifecycle.start_run(self.service, BOT, request)
        self.model.start(id, Run(agent, ceiling, parent))

    async def start_child(self):
        if parent := self.some(self.runs("running")):
            await self.start(parent)

    async def succeed(self):
        going = [None, *self.runs("running", "parked")]
        runs = self.model.runs
        if old := self.some(
            id for id in runs if runs[id].parent in going and not runs[id].successor
        ):
            id = self.new_id()
            await lifecycle.start_successor(self.service, BOT, old, requests.Succeed(id=id))
            self.model.cancel(old)
            self.model.start(id, Run(runs[old].agent, 100, runs[old].parent, predecessor=old))
            self.seen["successor"] += 1

    def question(self, *more_tools):
        """Often a recent one again, as an agent would ask it."""
        chance, id = self.chance, f"c{len(self.asked)}"
        run = self.some(self.runs("running") if chance.random() < 0.8 else ()) or self.some(
            self.model.runs
        )
        tool = chance.choice(["look", *more_tools, *["email", "pay"] * 2])
        key = chance.choice([None, None, None, f"s{self.seed}"])
        terms = [tool, chance.randrange(3), chance.choice([0, 0, 10, 20, 40]), key]
        before = self.some(each for each in self.asked[-3:] if each.tool in WRITES)
        if before and chance.random() < 0.4:
            terms, run = before.terms, before.run if chance.random() < 0.8 else run
        self.asked.append(Question(run, id, *terms))
        return self.asked[-1]

    async def send(self, service, asked):
        request = body(
            requests.AskCall,
            id=asked.id,
            tool=asked.tool,
            arguments={"to": f"{asked.number}@example.com"},
            estimate={"cost": money(asked.hold)},
            key=asked.key,
        )
        return await calls.ask(service, BOT, asked.run, request)

    def follow(self, asked, decision):
        if decision.verdict == "skip":
            sources = {call.question.run for call in self.model.repeated(asked)}
            assert decision.earlier.run in sources, (self.seed, asked, decision)
            if decision.result is not UNSET and self.model.runs[decision.earlier.run].tainted:
                self.model.taint(asked.run)
            self.seen["skipped by key"] += bool(asked.key)
        self.model.follow(asked, decision)
        self.seen.update([decision.code, *("monitored" for _ in decision.would[:1])])

    async def ask(self, asked=None):
        asked = asked or self.question("page")
        decision = await self.send(self.service, asked)
        assert decision.verdict == self.model.verdict(asked), (self.seed, asked, decision)
        self.follow(asked, decision)

    async def ask_at_once(self):
        """Whatever order they were taken in, those that were allowed must fit one after another."""
        questions = [self.question() for _ in range(3)]
        runs = self.model.runs.values()
        if any(each.status == "expired" for run in runs for each in run.approvals.values()):
            del self.asked[-3:]  # of two equal ones, the first is told, and the order is not known
            return
        decisions = await asyncio.gather(*[self.send(self.service, each) for each in questions])
        answered = zip(questions, decisions, strict=True)
        # A call with a key may follow an equal one without, and not the other way round.
        in_order = sorted(answered, key=lambda it: (it[1].verdict != "allow", bool(it[0].key)))
        for asked, decision in in_order:
            if decision.verdict == "allow":
                assert self.model.verdict(asked) == "allow", (self.seed, asked)
            self.follow(asked, decision)

    async def retry(self):
        if asked := self.some(self.asked):
            decision = await self.send(self.service, asked)
            call = self.model.calls.get(asked.id)
            open = (
                call and call.state == "open" and self.model.runs[asked.run].status != "cancelled"
            )
            assert decision.replayed
            assert (decision.verdict == "allow") == bool(open), (self.seed, asked, decision)

    async def report(self, call=None):
        """On any call with no result, so also late, and after an error or a person's word."""
        waiting = (each for each in self.model.calls.values() if not each.has_result)
        if call := call or self.some(waiting):
            self.seen[f"reported when {call.state}"] += 1
            asked, external = call.question, self.chance.random() < 0.05
            state = self.chance.choice(["done", "failed", "no_effect", "no_effect"])
            cost = self.chance.choice([0, self.chance.randint(0, asked.hold + 5)])
            error = {"no_effect": state == "no_effect", "message": self.chance.random()}
            outcome = {"result": 1} if state == "done" else {"error": error}
            request = body(requests.CallResult, cost=money(cost), external=external, **outcome)
            twice = self.chance.sample(self.services, self.chance.choice([1, 1, 2]))
            await asyncio.gather(
                *[calls.report_call(each, BOT, asked.run, asked.id, request) for each in twice]
            )
            self.model.report(call, state, cost, external)

    async def record_outcome(self):
        writes = (each for each in self.model.calls.values() if each.question.tool in WRITES)
        if call := self.some(each for each in writes if each.state in ("failed", "unknown")):
            call.state = self.chance.choice(["done", "no_effect", "no_effect"])
            request, asked = requests.RecordOutcome(happened=call.state == "done"), call.question
            await lifecycle.record_outcome(self.service, ANN, asked.run, asked.id, request)
            if self.chance.random() < 0.5:
                await self.report(call)

    async def try_again(self):
        """Repeats a write that came to nothing. Both are then reported, and it is asked again."""
        writes = (each for each in self.model.calls.values() if each.question.tool == "email")
        if first := self.some(each for each in writes if each.state == "no_effect"):
            asked = first.question
            await self.ask_on(asked.run, asked.terms)
            if second := self.model.calls.get(self.asked[-1].id):
                for call in self.chance.sample([first, second], 2):
                    await self.report(call)
                await self.ask_on(asked.run, asked.terms)

    def pending(self):
        for id in self.runs("running", "parked"):
            run = self.model.runs[id]
            yield from ((run, *it) for it in run.approvals.items() if it[1].status == "pending")

    async def answer(self):
        if found := self.some(self.pending()):
            run, terms, approval = found
            approval.status = self.chance.choice(["approve"] * 5 + ["refuse"])
            request = requests.Answer(decision=approval.status)
            await approvals.answer_approval(self.service, ANN, approval.id, request)
            if approval.status == "refuse":
                run.refused.add(terms[:2])
            await self.ask_again(approval.id.rpartition(".")[0], terms)

    async def ask_again(self, run, terms):
        """Mostly on these very terms, and sometimes with another estimate."""
        tool, number, hold, key = terms
        for hold_now in self.chance.choice([[], [hold], [hold], [hold + 10, hold]]):
            await self.ask_on(run, (tool, number, hold_now, key))

    async def ask_on(self, run, terms):
        self.asked.append(Question(run, f"c{len(self.asked)}", *terms))
        await self.ask(self.asked[-1])

    async def message(self):
        if id := self.some(self.runs("running", "parked")):
            number, external = self.chance.randrange(2), self.chance.random() < 0.2
            content = f"Write to {number}@example.com"
            request = body(requests.Message, content=content, external=external)
            await lifecycle.add_message(self.service, BOT, id, request)
            self.model.message(id, number, external)
            await self.ask_again(id, ("email", number, 0, None))

    async def remember(self):
        await self.use_memory(SAVE)
        await self.use_memory(FIND)

    async def use_memory(self, tool):
        """A lookup finds all the notes of this story and agent, of which it can return ten."""
        if (id := self.some(self.runs("running"))) and len(self.model.notes) < 10:
            run = self.model.runs[id]
            request = body(requests.AskCall, tool=tool, arguments=["note", self.chance.random()])
            assert (await calls.ask(self.service, BOT, id, request)).answered, self.seed
            if tool == SAVE:
                self.model.notes.append((run.agent, run.tainted))
            elif (run.agent, True) in self.model.notes:
                self.seen["found a tainted note"] += 1
                self.model.taint(id)

    async def resume(self):
        if id := self.some(self.runs("parked")):
            run = self.model.runs[id]
            ceiling = run.ceiling + self.chance.choice([0, 50])
            request = body(requests.Resume, ceilings={"cost": money(ceiling)})
            try:
                await lifecycle.resume_run(self.service, ANN, id, request)
            except InvalidError as error:
                if error.code != "ceiling_still_reached":
                    raise
            else:
                run.status, run.ceiling = "running", ceiling
                run.move_on()

    async def cancel(self):
        if id := self.some(self.runs("running", "parked")):
            await lifecycle.cancel_run(self.service, ANN, id, requests.Stop())
            self.model.cancel(id)

    async def let_time_pass(self):
        clock.get()[0] += 301 * 10**9
        for id, call in self.model.calls.items():
            if call.state == "open":
                await expire_run(self.service, call.question.run, [f"q{id}"])
                call.state, call.cost = "unknown", call.question.hold
        expired = list(self.pending())
        for _, _, approval in expired:
            id, _, step = approval.id.rpartition(".")
            await expire_run(self.service, id, [f"a{step}"])
            approval.status = "expired"
        return expired

    async def come_back_later(self):
        if found := self.some(await self.let_time_pass()):
            _, terms, approval = found
            await self.ask_again(approval.id.rpartition(".")[0], terms)

    async def compare(self, id):
        run = await reading.get_run(self.service, ANN, id, reading.Wait())
        figures = Decimal(run.spend.cost) * 100, Decimal(run.spend.held) * 100
        expected = self.model.figures(id), self.model.runs[id].tainted
        assert (figures, run.tainted) == expected, (self.seed, id)
