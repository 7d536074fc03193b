import random
from contextlib import suppress
from dataclasses import replace
from functools import cache

import pytest
from msgspec import structs

from fuseone.gate.errors import ProblemError
from fuseone.gate.replay.replay import Replay
from fuseone.policy.loading import compile_pack
from fuseone.trail.acts import HaltSet
from fuseone.trail.parts import Limit
from tests.support.in_memory import run_under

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


def started(pack=LIVE, agent="a"):
    return run_under(pack, agent=agent, input="Write to 1@example.com")


def call(run, tool, result="done", **arguments):
    decision = run.tick().asks(tool, arguments)
    if decision.verdict == "allow":
        run.reports(decision, result=result)
    return decision


def turn(run, tokens):
    decision = run.tick().asks_turn("m", provider="p", estimate={"input_tokens": tokens})
    if decision.verdict == "allow":
        run.reports_turn(decision, usage={"input_tokens": tokens, "output_tokens": 0})


def decisions(run):
    """The run, step and verdict of each that its world holds, in the order of their making."""
    steps = [step for each in run.world.runs.values() for step in each.steps]
    made = sorted((s for s in steps if s.data.kind == "gate_decided"), key=lambda s: s.at_ms)
    return [(step.run, step.seq, step.data.verdict) for step in made]


def wander(seed, pack=LIVE, upheavals=False):
    """The same seed makes the same requests, whatever the answers."""
    dice = random.Random(seed)
    runs = [started(pack, dice.choice(["a", "a", "staged"]))]
    for _ in range(dice.randrange(3)):
        runs.append(dice.choice(runs).child())
    tools = ["look", "wiki", "poll", "page", "mail", "save", "pay", "made_up"]
    for _ in range(30):
        run, roll, n = dice.choice(runs).tick(), dice.random(), dice.randrange(4)
        tool, path = dice.choice(tools), dice.choice(["/w/a", "/w/b", "/etc"])
        with suppress(ProblemError):
            if roll < 0.7:
                for _ in range(3 if roll < 0.1 else 1):
                    address = f"{n}@example.com"
                    call(run, tool, {"email": address}, n=n, to=address, path=path)
            elif roll < 0.8:
                turn(run, n * 4)
            elif upheavals:
                upheave(run, dice)
    return runs[0]


def upheave(run, dice):
    roll = dice.randrange(7)
    if roll < 3 and run.state.pending:
        decision, scope = [("approve", "call"), ("approve", "tool"), ("refuse", "call")][roll]
        run.answers(run.state.pending[0], decision, scope=scope)
    elif roll == 3:
        run.resumed(ceilings={"cost": 9})
    elif roll == 4:
        run.messaged(content="2@example.com")
    elif roll == 5:
        run.ends_stage(run.state.stage or "none")
    elif roll == 6:
        run.world.halts = {} if run.world.halts else {7: HaltSet("tool", "mail")}


def verdicts(report):
    return [(each.name, each.recorded.verdict, each.replayed.verdict) for each in report.changes]


def test_a_runs_own_policy_and_an_equal_draft_reproduce_every_decision():
    seen = set()
    for seed in range(60):
        run = wander(seed, upheavals=True)
        seen |= {verdict for _, _, verdict in decisions(run)}
        for draft in (None, policy()):
            report = run.replayed(draft)
            assert (report.changes, report.unknown) == ([], 0), seed
            assert report.unchanged == len(decisions(run))
    assert seen == {"allow", "ask", "block", "skip", "park"}


@pytest.mark.parametrize("edit", EDITS)
def test_the_first_change_is_where_the_live_gate_would_have_parted_ways(edit):
    draft, parted = policy(*EDITS[edit]), 0
    for seed in range(1000):
        recorded, live = wander(seed), wander(seed, draft)
        pairs = zip(decisions(recorded), decisions(live), strict=True)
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
    run = started()
    run.world.latest = policy("rules:\n", "rules:\n  now: {then: block, immediate: true}\n")
    assert call(run, "wiki").rule == "now"
    assert run.replayed(None).unchanged == 1


@pytest.mark.parametrize("forged", [{"verdict": "skip"}, {"rule": "small"}, {"because": (1,)}])
def test_an_audit_finds_a_decision_that_the_policy_did_not_give(forged):
    run = started()
    call(run, "pay", n=3)
    step = run.draft.steps[-1]
    run.draft.steps[-1] = structs.replace(step, data=structs.replace(step.data, **forged))
    (change,) = run.replayed(None).changes
    assert (change.step, change.replayed.verdict, change.replayed.rule) == (2, "block", "large")


def test_changes_are_grouped_by_the_rule_behind_them():
    run = started()
    for n in (3, 4):
        call(run, "pay", n=n)
    call(run, "save", path="/w/a")
    loosened = PACK.replace("args.n > 2", "args.n > 9").replace(", mode: monitor", "")
    groups = run.replayed(compile_pack({"p.yaml": loosened})).by_rule()
    assert {rule: len(changes) for rule, changes in groups.items()} == {"large": 2, "watched": 1}


def test_monitor_rules_are_counted_and_change_nothing():
    run = started()
    call(run, "save", path="/w/a")
    report = run.replayed(policy())
    assert (report.monitored, report.changes) == ({"watched": 1}, [])


def test_earlier_steps_shape_the_period_without_being_counted():
    run = started()
    call(run, "wiki")
    call(run, "save", path="/w/a")
    report = run.replayed(policy(*EDITS["a tool becomes external"]), since_ms=run.draft.now_ms)
    assert (report.decisions, verdicts(report)) == (1, [("save", "allow", "ask")])


def test_a_child_started_in_the_same_millisecond_inherits_the_drafts_taint():
    run = started()
    call(run, "wiki")
    child = run.child()
    run.tick(-1)
    call(child, "save", path="/w/a")
    run.world.runs = dict(reversed(run.world.runs.items()))
    assert verdicts(run.replayed(policy(*EDITS["a tool becomes external"]))) == [
        ("save", "allow", "ask")
    ]


def test_a_lower_shared_budget_is_tried_on_what_had_been_drawn():
    run = started()
    run.world.budgets = (Limit("cost", 10_000_000, 4_900_000, 0, 0, budget="a/2001-09-09"),)
    call(run, "pay", n=0)
    assert verdicts(run.replayed(policy("day: 10", "day: 5"))) == [("pay", "allow", "park")]
    assert verdicts(run.replayed(policy("day: 10", "day: 6"))) == []


def test_a_draft_without_the_agent_refuses_all_that_it_did():
    run = started()
    call(run, "wiki")
    (change,) = run.replayed(policy("  a: {", "  b: {")).changes
    assert change.replayed.code == "agent_undeclared"


def test_erased_arguments_are_unknown_and_turns_are_still_judged():
    run = started()
    call(run, "pay", n=0)
    turn(run, 11)
    replay = Replay(policy(*EDITS["a ceiling falls"]))
    erased = [replace(each, digests=None, content={}) for each in run.histories(replay)]
    list(replay.following(erased, {LIVE.digest: LIVE}))
    assert (replay.report.unknown, verdicts(replay.report)) == (1, [("p/m", "allow", "park")])


def test_what_an_erased_result_might_have_vouched_for_is_unknown():
    run = started()
    call(run, "page")
    call(run, "wiki", {"email": "9@example.com"})
    assert call(run, "mail", to="9@example.com").verdict == "ask"
    draft = policy(*EDITS["a result starts vouching"])
    assert verdicts(run.replayed(draft)) == [("mail", "ask", "allow")]
    report = run.replayed(draft, erased="result")
    assert (report.unknown, report.changes) == (1, [])
