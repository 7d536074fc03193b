"""Runs in memory, driven through the Gate's commands with the bodies that HTTP would carry.

`a_run()` starts one under the tools below, and `run_under(policy)` under any pack.
"""

import json
from textwrap import dedent

import msgspec

from fuseone.api.bodies import read_body
from fuseone.gate import requests
from fuseone.gate.commands import approving, asking, ending, reporting, stages, starting, steering
from fuseone.gate.describe import describe_ruling, describe_run
from fuseone.gate.draft import Draft, World
from fuseone.gate.limits import CountsInMemory
from fuseone.gate.replay.history import History
from fuseone.gate.replay.replay import Replay
from fuseone.gate.state import FACT_KINDS, Facts, RunState
from fuseone.policy.loading import check_pack, compile_pack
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


def _with_an_agent(tools):
    ceilings = {"calls": 100_000, "steps": 1_000_000}
    agent = {"tools": ["*"], "unattended": "financial", "ceilings": ceilings}
    return {"agents.yaml": json.dumps({"agents": {"a": agent}}), "tools.yaml": dedent(tools)}


def policy_of(tools):
    """A pack with these tools, and an agent `a` that may call them all unattended."""
    return compile_pack(_with_an_agent(tools))


def problems_of(tools):
    return [str(problem) for problem in check_pack(_with_an_agent(tools))]


def body(kind, **fields):
    return read_body(json.dumps(fields).encode(), kind)


def a_run(more="", start=None, **agent):
    """A run of an agent that may do anything unattended, but for what `agent` says."""
    return run_under(policy_with(more, **agent), **start or {})


def run_under(policy, key=None, **start):
    """A run of agent `a`, unless `start` names another. `key` is the key of its digests."""
    return Run(World({}, policy), key=key).started(**start)


class Run:
    def __init__(self, world, now_ms=10**12, key=None):
        self.world = world
        id = f"r{len(world.runs)}"
        digests = Digests(key or id.encode().ljust(32))
        self.draft = Draft(RunState(id), Facts(), digests, world.latest, "bot", now_ms)
        self.id, self.state = id, self.draft.state

    def started(self, **fields):
        starting.start(self.draft, body(requests.StartRun, **{"agent": "a", **fields}), self.world)
        self.world.runs[self.id] = self.draft
        return self

    def child(self, **fields):
        return Run(self.world, self.draft.now_ms).started(parent=self.id, **fields)

    def successor(self, actor="bot", drives=True, **fields):
        new = Run(self.world, self.draft.now_ms)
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
        self._look_up(request.key)
        self.world.counts = CountsInMemory.of(self.world.runs.values())
        ruling = asking.ask_call(self.draft, request, self.world)
        return describe_ruling(ruling, self.draft, self.world.latest)

    def _look_up(self, key):
        """Finds the releases under an idempotency key, as the service does in its table."""
        world = self.world
        world.key = key and f"{self.state.agent}/{key}"
        world.claims = tuple(
            (id, step.data.id)
            for id, run in (reversed(world.runs.items()) if key else ())
            for step in reversed(run.steps)
            if step.data.kind == "gate_decided" and step.data.key == world.key
            if asking.claims_its_key(run, asking.Ruling(step.data, step.seq))
        )

    def reports(self, decision, **fields):
        request = body(requests.CallResult, **fields or {"result": f"fresh {self.state.seq}"})
        reporting.report_call(self.draft, decision.id, request, self.world)
        return self

    def calls(self, tool, arguments=None, **report):
        decision = self.asks(tool, arguments)
        assert decision.verdict == "allow", decision
        return self.reports(decision, **report)

    def reads(self, tool, result, error=False):
        """Calls a tool with no arguments. With `error`, `result` is the error's message."""
        return self.calls(tool, **outcome(result, error))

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
        usual = {} if "error" in fields else {"action": "call", "usage": {"input_tokens": 0}}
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
        """`asked` is a decision that asked, or the step of its approval."""
        step = asked if isinstance(asked, int) else int(asked.approval.rpartition(".")[2])
        return self.by(
            actor, approving.answer, step, body(requests.Answer, decision=decision, **fields)
        )

    def resumed(self, actor="ann", new_attempt=False, **fields):
        return self.by(
            actor,
            steering.resume,
            body(requests.Resume, **fields),
            self.world,
            new_attempt=new_attempt,
        )

    def messaged(self, content="hi", **fields):
        message = body(requests.Message, content=content, **fields)
        steering.add_message(self.draft, message, self.world)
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

    def tick(self, ms=1):
        """Moves the clock of every run in this one's world, and lets nothing come due."""
        now_ms = max(run.now_ms for run in self.world.runs.values()) + ms
        for run in self.world.runs.values():
            run.now_ms = now_ms
        return self

    def histories(self, replay, erased=""):
        """Of every run in its world, with only the content that the replay says it needs."""
        for id, run in self.world.runs.items():
            kept = {
                f"{id}.{seq}.{field}": raw for seq, field, raw in run.contents if field != erased
            }
            needed = {content.ref for content in replay.needs(run.steps)}
            yield History(run.steps, run.digests, {ref: kept[ref] for ref in needed & kept.keys()})

    def replayed(self, draft=None, erased="", since_ms=0):
        """The report of a replay under `draft`, or of an audit. `erased` names a content field."""
        replay = Replay(draft, since_ms)
        policies = (*(run.policy for run in self.world.runs.values()), self.world.latest)
        versions = {policy.digest: policy for policy in policies}
        list(replay.following(list(self.histories(replay, erased)), versions))
        return replay.report


def outcome(result, error=False):
    """The fields that report a result, or with `error` a failure whose message it is."""
    return {"error": {"message": result}} if error else {"result": result}


def plain(value):
    return msgspec.to_builtins(value)
