import random
from contextlib import suppress
from dataclasses import replace
from functools import cache

import pytest
from msgspec import structs

from fuseone.gate import requests
from fuseone.gate.commands import approving, asking, reporting, stages, starting, steering
from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import ProblemError
from fuseone.gate.replay.history import History
from fuseone.gate.replay.replay import Replay
from fuseone.gate.state import Facts, RunState
from fuseone.policy.loading import compile_pack
from fuseone.trail.acts import HaltSet
from fuseone.trail.digests import Digests
from fuseone.trail.parts import Limit
from fuseone.trail.values import Json

PACK = """
tools:
  look: {effect: read, labels: [pii], vouches_for: [{kind: email, field: email}]}
  wiki: {effect: read}
  poll: {effect: read, stall: false}
  page: {effect: read, external: true, egress: true}
  mail: {effect: write, if_vouched: {targets: {to: {kind: email, from: [input, record]}}}}
  save: {effect: write, repeat: after_other_write, paths: {path: [/w]}}
  pay: {effect: financial, when_tainted: ask, cost: 0.4}
agents:
  a: {tools: ['*'], unattended: write, ceilings: {cost: 3}, ask_at: 2, budgets: {day: 10}}
  staged:
    tools: ['*']
    stages:
      - {name: one, tools: [look, wiki], stops_when: answered.look > 0}
      - {name: two}
      - {name: end}
rules:
  large: {tools: [pay], when: args.n > 2, then: block}
  small: {tools: [pay], when: args.n == 0, then: allow}
  private: {tools: [page], when: "'pii' in labels", then: ask}
  watched: {tools: [save], then: block, mode: monitor}
rates: {models: {p/m: {input: 100000, output: 0}}}
"""
EDITS = {
    "a tool becomes external": ("wiki: {effect: read}", "wiki: {effect: read, external: true}"),
    "a tool stops being external": ("external: true, ", ""),
    "a label moves": ("wiki: {effect: read}", "wiki: {effect: read, labels: [pii]}"),
    "a label goes": ("labels: [pii], ", ""),
    "a result stops vouching": (", vouches_for: [{kind: email, field: email}]", ""),
    "a result starts vouching": (
        "wiki: {effect: read}",
        "wiki: {effect: read, vouches_for: [{kind: email, field: email}]}",
    ),
    "the input stops vouching": ("[input, record]", "[record]"),
    "a tool is declared": ("tools:\n", "tools:\n  made_up: {effect: read}\n"),
    "a tool is removed": ("  poll: {effect: read, stall: false}\n", ""),
    "a read becomes a write": ("wiki: {effect: read}", "wiki: {effect: write}"),
    "polling stalls": (", stall: false", ""),
    "a read stops stalling": ("wiki: {effect: read}", "wiki: {effect: read, stall: false}"),
    "a ceiling falls": ("cost: 3", "cost: 1"),
    "a tool costs more": ("cost: 0.4", "cost: 1.5"),
    "a rate falls": ("input: 100000", "input: 1000"),
    "a stage lasts longer": ("answered.look > 0", "answered.look > 1"),
    "a rule tightens": ("args.n > 2", "args.n > 1"),
    "a rule is enforced": (", mode: monitor", ""),
}


@cache
def policy(old="", new="# a comment\n"):
    assert old in PACK
    return compile_pack({"p.yaml": PACK.replace(old, new, 1)})


LIVE = policy("", "")


class Family:
    """Runs in memory, driven through the live Gate's commands."""

    def __init__(self, pack=LIVE, agent="a"):
        self.world = World({}, pack)
        self.pack, self.now_ms, self.decisions = pack, 10**12, []
        self.root = self.start(agent, input=Json.of("Write to 1@example.com"))

    def start(self, agent="a", **request):
        id = f"r{len(self.world.runs)}"
        run = Draft(RunState(id), Facts(), Digests(id.encode()), self.pack, "app", self.now_ms)
        self.world.runs[id] = run
        starting.start(run, requests.StartRun(agent=agent, **request), self.world)
        return run

    def tick(self, ms=1):
        self.now_ms += ms
        for run in self.world.runs.values():
            run.now_ms, run.actor = self.now_ms, "app"

    def call(self, run, tool, result="done", **arguments):
        self.tick()
        ruling = asking.ask_call(
            run, requests.AskCall(tool=tool, arguments=Json.of(arguments)), self.world
        )
        self.decisions.append((run.state.id, ruling.step, ruling.decided.verdict))
        if ruling.decided.verdict == "allow":
            report = requests.CallResult(result=Json.of(result))
            reporting.report_call(run, ruling.decided.id, report, self.world)
        return ruling.decided

    def turn(self, run, tokens):
        estimate = requests.TurnEstimate(input_tokens=tokens)
        ruling = asking.ask_turn(
            run, requests.AskTurn(provider="p", model="m", estimate=estimate), self.world
        )
        self.decisions.append((run.state.id, ruling.step, ruling.decided.verdict))
        if ruling.decided.verdict == "allow":
            usage = Json.of({"input_tokens": tokens, "output_tokens": 0})
            report = requests.TurnResult(action="call", usage=usage)
            reporting.report_turn(run, ruling.decided.id, report, self.world)

    def histories(self, replay, erased=""):
        """With only the content that the replay says it needs."""
        for id, run in self.world.runs.items():
            kept = {
                f"{id}.{seq}.{field}": raw for seq, field, raw in run.contents if field != erased
            }
            needed = {content.ref for content in replay.needs(run.steps)}
            yield History(run.steps, run.digests, {ref: kept[ref] for ref in needed & kept.keys()})

    def replayed(self, draft, erased="", since_ms=0):
        replay = Replay(draft, since_ms)
        versions = {each.digest: each for each in (self.pack, self.world.latest)}
        list(replay.following(list(self.histories(replay, erased)), versions))
        return replay.report


def wander(seed, pack=LIVE, upheavals=False):
    """The same seed makes the same requests, whatever the answers."""
    dice = random.Random(seed)
    family = Family(pack, dice.choice(["a", "a", "staged"]))
    for _ in range(dice.randrange(3)):
        family.start(parent=dice.choice(list(family.world.runs)))
    tools = ["look", "wiki", "poll", "page", "mail", "save", "pay", "made_up"]
    for _ in range(30):
        family.tick()
        run, roll, n = (
            dice.choice(list(family.world.runs.values())),
            dice.random(),
            dice.randrange(4),
        )
        tool, path = dice.choice(tools), dice.choice(["/w/a", "/w/b", "/etc"])
        with suppress(ProblemError):
            if roll < 0.7:
                for _ in range(3 if roll < 0.1 else 1):
                    address = f"{n}@example.com"
                    family.call(run, tool, {"email": address}, n=n, to=address, path=path)
            elif roll < 0.8:
                family.turn(run, n * 4)
            elif upheavals:
                upheave(family, run, dice)
    return family


def upheave(family, run, dice):
    run.actor, roll = "person", dice.randrange(7)
    if roll < 3 and run.state.pending:
        decision, scope = [("approve", "call"), ("approve", "tool"), ("refuse", "call")][roll]
        approving.answer(run, run.state.pending[0], requests.Answer(decision=decision, scope=scope))
    elif roll == 3:
        ceilings = requests.NewCeilings(cost=requests.Money(9_000_000))
        steering.resume(run, requests.Resume(ceilings=ceilings))
    elif roll == 4:
        steering.add_message(run, requests.Message(content=Json.of("2@example.com")), family.world)
    elif roll == 5:
        stages.end_stage(run, run.state.stage or "", requests.EndStage(), family.world)
    elif roll == 6:
        family.world.halts = {} if family.world.halts else {7: HaltSet("tool", "mail")}


def verdicts(report):
    return [(each.name, each.recorded.verdict, each.replayed.verdict) for each in report.changes]


def test_a_runs_own_policy_and_an_equal_draft_reproduce_every_decision():
    seen = set()
    for seed in range(60):
        family = wander(seed, upheavals=True)
        seen |= {verdict for _, _, verdict in family.decisions}
        for draft in (None, policy()):
            report = family.replayed(draft)
            assert (report.changes, report.unknown) == ([], 0), seed
            assert report.unchanged == len(family.decisions)
    assert seen == {"allow", "ask", "block", "skip", "park"}


@pytest.mark.parametrize("edit", EDITS)
def test_the_first_change_is_where_the_live_gate_would_have_parted_ways(edit):
    draft, parted = policy(*EDITS[edit]), 0
    for seed in range(1000):
        recorded, live = wander(seed), wander(seed, draft)
        pairs = zip(recorded.decisions, live.decisions, strict=True)
        first = next(((*was[:2], now[2]) for was, now in pairs if was[2] != now[2]), None)
        changes = recorded.replayed(draft).changes
        assert [(c.run, c.step, c.replayed.verdict) for c in changes[:1]] == [first] * bool(
            first
        ), seed
        parted += bool(first)
        if parted == 2:
            return
    pytest.fail("the edit changed too little to be a test")


def test_an_audit_follows_the_immediate_rules_that_a_decision_names():
    family = Family()
    family.world.latest = policy("rules:\n", "rules:\n  now: {then: block, immediate: true}\n")
    assert family.call(family.root, "wiki").rule == "now"
    assert family.replayed(None).unchanged == 1


@pytest.mark.parametrize("forged", [{"verdict": "skip"}, {"rule": "small"}, {"because": (1,)}])
def test_an_audit_finds_a_decision_that_the_policy_did_not_give(forged):
    family = Family()
    family.call(family.root, "pay", n=3)
    step = family.root.steps[-1]
    family.root.steps[-1] = structs.replace(step, data=structs.replace(step.data, **forged))
    (change,) = family.replayed(None).changes
    assert (change.step, change.replayed.verdict, change.replayed.rule) == (2, "block", "large")


def test_changes_are_grouped_by_the_rule_behind_them():
    family = Family()
    for n in (3, 4):
        family.call(family.root, "pay", n=n)
    family.call(family.root, "save", path="/w/a")
    loosened = PACK.replace("args.n > 2", "args.n > 9").replace(", mode: monitor", "")
    groups = family.replayed(compile_pack({"p.yaml": loosened})).by_rule()
    assert {rule: len(changes) for rule, changes in groups.items()} == {"large": 2, "watched": 1}


def test_monitor_rules_are_counted_and_change_nothing():
    family = Family()
    family.call(family.root, "save", path="/w/a")
    report = family.replayed(policy())
    assert (report.monitored, report.changes) == ({"watched": 1}, [])


def test_earlier_steps_shape_the_period_without_being_counted():
    family = Family()
    family.call(family.root, "wiki")
    family.call(family.root, "save", path="/w/a")
    report = family.replayed(policy(*EDITS["a tool becomes external"]), since_ms=family.now_ms)
    assert (report.decisions, verdicts(report)) == (1, [("save", "allow", "ask")])


def test_a_child_started_in_the_same_millisecond_inherits_the_drafts_taint():
    family = Family()
    family.call(family.root, "wiki")
    child = family.start(parent="r0")
    family.tick(-1)
    family.call(child, "save", path="/w/a")
    family.world.runs = dict(reversed(family.world.runs.items()))
    assert verdicts(family.replayed(policy(*EDITS["a tool becomes external"]))) == [
        ("save", "allow", "ask")
    ]


def test_a_lower_shared_budget_is_tried_on_what_had_been_drawn():
    family = Family()
    family.world.budgets = (Limit("cost", 10_000_000, 4_900_000, 0, 0, budget="a/2001-09-09"),)
    family.call(family.root, "pay", n=0)
    assert verdicts(family.replayed(policy("day: 10", "day: 5"))) == [("pay", "allow", "park")]
    assert verdicts(family.replayed(policy("day: 10", "day: 6"))) == []


def test_a_draft_without_the_agent_refuses_all_that_it_did():
    family = Family()
    family.call(family.root, "wiki")
    (change,) = family.replayed(policy("  a: {", "  b: {")).changes
    assert change.replayed.code == "agent_undeclared"


def test_erased_arguments_are_unknown_and_turns_are_still_judged():
    family = Family()
    family.call(family.root, "pay", n=0)
    family.turn(family.root, 11)
    replay = Replay(policy(*EDITS["a ceiling falls"]))
    erased = [replace(each, digests=None, content={}) for each in family.histories(replay)]
    list(replay.following(erased, {LIVE.digest: LIVE}))
    assert (replay.report.unknown, verdicts(replay.report)) == (1, [("p/m", "allow", "park")])


def test_what_an_erased_result_might_have_vouched_for_is_unknown():
    family = Family()
    family.call(family.root, "page")
    family.call(family.root, "wiki", {"email": "9@example.com"})
    assert family.call(family.root, "mail", to="9@example.com").verdict == "ask"
    draft = policy(*EDITS["a result starts vouching"])
    assert verdicts(family.replayed(draft)) == [("mail", "ask", "allow")]
    report = family.replayed(draft, erased="result")
    assert (report.unknown, report.changes) == (1, [])
