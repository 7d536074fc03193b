"""Runs in memory, driven through the Gate's commands with the bodies that HTTP would carry."""

import json
from textwrap import dedent

import msgspec

from fuseone.api.bodies import read_body
from fuseone.gate import requests
from fuseone.gate.commands import approving, asking, ending, reporting, stages, starting, steering
from fuseone.gate.describe import describe_ruling, describe_run
from fuseone.gate.draft import Draft, World
from fuseone.gate.state import FACT_KINDS, Facts, RunState
from fuseone.policy.loading import compile_pack
from fuseone.trail.digests import Digests

TOOLS = """
tools:
  lookup: {effect: read}
  search: {effect: read}
  status: {effect: read, stall: false}
  fetch: {effect: read, external: true, egress: true}
  email: {effect: write}
  edit: {effect: write, repeat: after_other_write}
  test: {effect: write, repeat: always}
  delete: {effect: destructive}
  pay: {effect: financial, cost: 0.02}
  refund: {effect: financial, when_tainted: ask}
rates:
  currency: EUR
  models:
    acme/large: {input: 3, output: 15, cache_read: 0.30, cache_write: 3.75, cache_write_1h: 6}
    acme/small: {input: 1, output: 1}
"""


def policy_with(more="", **agent):
    agents = {"agents": {"a": {"tools": ["*"], "unattended": "financial", **agent}}}
    return compile_pack({"t.yaml": TOOLS, "a.yaml": json.dumps(agents), "m.yaml": dedent(more)})


def body(kind, **fields):
    return read_body(json.dumps(fields).encode(), kind)


def a_run(more="", start=None, **agent):
    """A run of an agent that may do anything unattended, but for what `agent` says."""
    return DecisionContext(World({}, policy_with(more, **agent))).started(**start or {})


class DecisionContext:
    def __init__(self, world, now_ms=10**12):
        self.world = world
        id = f"r{len(world.runs)}"
        digests = Digests(id.encode().ljust(32))
        self.draft = Draft(RunState(id), Facts(), digests, world.latest, "bot", now_ms)
        self.id, self.state = id, self.draft.state

    def started(self, **fields):
        starting.start(self.draft, body(requests.StartRun, **{"agent": "a", **fields}), self.world)
        self.world.runs[self.id] = self.draft
        return self

    def child(self, **fields):
        return DecisionContext(self.world, self.draft.now_ms).started(parent=self.id, **fields)

    def successor(self, actor="bot", drives=True, **fields):
        new = DecisionContext(self.world, self.draft.now_ms)
        new.draft.actor = actor
        starting.succeed(
            self.draft, new.draft, body(requests.Succeed, **fields), self.world, drives
        )
        return new

    @property
    def view(self):
        return describe_run(self.draft, self.world)

    def steps(self, kind=None):
        return [step for step in self.draft.steps if kind in (None, step.data.kind)]

    def asks(self, tool, arguments=None, cost=None, **fields):
        estimate = {} if cost is None else {"estimate": {"cost": cost}}
        request = body(requests.AskCall, tool=tool, arguments=arguments, **estimate, **fields)
        ruling = asking.ask_call(self.draft, request, self.world)
        return describe_ruling(ruling, self.draft, self.world.latest)

    def reports(self, decision, **fields):
        request = body(requests.CallResult, **fields or {"result": f"fresh {self.state.seq}"})
        reporting.report_call(self.draft, decision.id, request, self.world)
        return self

    def calls(self, tool, arguments=None, **report):
        decision = self.asks(tool, arguments)
        assert decision.verdict == "allow", decision
        return self.reports(decision, **report)

    def spent(self, cost):
        return self.calls("status", result=1, cost=cost)

    def holding(self, cost):
        assert self.asks("status", cost=cost).verdict == "allow"
        return self

    def tainted(self):
        return self.calls("fetch")

    def asks_turn(self, model="large", **fields):
        request = body(requests.AskTurn, **{"provider": "acme", "model": model, **fields})
        return describe_ruling(asking.ask_turn(self.draft, request, self.world), self.draft)

    def reports_turn(self, decision, **fields):
        usual = {} if "error" in fields else {"action": "call", "usage": {}}
        request = body(requests.TurnResult, **usual | fields)
        reporting.report_turn(self.draft, decision.id, request, self.world)
        return self

    def turns(self, model="large", **report):
        decision = self.asks_turn(model)
        assert decision.verdict == "allow", decision
        return self.reports_turn(decision, **report)

    def by(self, actor, verb, *arguments, **options):
        self.draft.actor = actor
        try:
            verb(self.draft, *arguments, **options)
        finally:
            self.draft.actor = "bot"
        return self

    def answers(self, asked, decision="approve", actor="ann", **fields):
        step = int(asked.approval.rpartition(".")[2])
        return self.by(
            actor, approving.answer, step, body(requests.Answer, decision=decision, **fields)
        )

    def resumed(self, actor="ann", new_attempt=False, **fields):
        return self.by(
            actor, steering.resume, body(requests.Resume, **fields), new_attempt=new_attempt
        )

    def messaged(self, **fields):
        steering.add_message(self.draft, body(requests.Message, content="hi", **fields), self.world)
        return self

    def ends_stage(self, name, status="done"):
        stages.end_stage(self.draft, name, requests.EndStage(status=status), self.world)
        return self

    def finished(self):
        return self.by("bot", ending.finish, None, self.world)

    def cancelled(self):
        return self.by("ann", ending.cancel, "cancelled", self.world)

    def after(self, seconds):
        """Lets time pass, and acts on what has come due as the service would."""
        self.draft.now_ms += int(seconds * 1000)
        for key in list(self.draft.facts.changed):
            approving.expire(self.draft, FACT_KINDS[key[0]], key[1:])
        return self


def plain(value):
    return msgspec.to_builtins(value)
