"""Replay under an unchanged pack changes nothing, and a policy test agrees with the service."""

import json

import pytest

from tests.support.driving import Run, ok
from tests.support.embedded import command, embedded

PACK = """
tools:
  page: {effect: read, external: true}
  contacts: {effect: read, vouches_for: [{kind: email, field: email}]}
  mail: {effect: write, if_vouched: {targets: {to: {kind: email, from: record}}}}
  pay: {effect: write, cost: 0.6}
  filter:
    effect: read
    schema:
      properties: {where: {$ref: '#/$defs/f'}}
      $defs:
        f:
          anyOf:
            - {type: object, properties: {of: {items: {$ref: '#/$defs/f'}}, op: {const: and}}}
            - {type: object, properties: {of: {items: {$ref: '#/$defs/f'}}, op: {const: or}}}
            - {type: object, properties: {of: {items: {$ref: '#/$defs/f'}}, op: {const: not}}}
            - {type: string}
agents:
  bot: {tools: ['*'], unattended: write, ceilings: {cost: 1}, memory: true}
  boss: {tools: ['*'], unattended: write, budgets: {month: 1}}
  helper: {tools: ['*'], unattended: write}
  thrifty: {tools: ['*'], unattended: write, budgets: {month: 1}}
rates: {models: {acme/large: {input: 3, output: 15}}}
"""


@pytest.fixture(scope="module")
def site(install_for_module):
    with embedded(install_for_module(PACK)) as site:
        yield site


def changes(site, run):
    """What replay under the live pack, and then an audit, make of the run."""
    installation, found = site.installation, []
    for way in (["replay", installation.policies], ["audit"]):
        ran = command(installation, "policy", *way, "--run", run.id, "--json")
        report = json.loads(ran.stdout)
        assert report["decisions"], ran.output
        found += report["changes"]
    return found


def test_a_turn_served_under_a_dated_name_costs_the_same_in_replay(site):
    run = Run.start(site.admin, "bot")
    turn, usage = run.ask_turn("large", "acme"), {"input_tokens": 400_000}
    run.report_turn(turn, action="call", usage=usage, served_model="large-2030-01-31")

    assert run.ask_turn("large", "acme")["verdict"] == "park"
    assert changes(site, run) == []


def test_a_result_reported_external_vouches_no_more_in_replay(site):
    run = Run.start(site.admin, "bot")
    run.call("contacts", result={"email": "eve@evil.example"}, external=True)

    assert run.ask("mail", {"to": "eve@evil.example"})["verdict"] == "ask"
    assert changes(site, run) == []


def test_the_budget_of_a_parents_agent_binds_in_replay(site):
    child = Run.start(site.admin, "helper", parent=Run.start(site.admin, "boss").id)
    child.call("pay", {"n": 1})

    assert child.ask("pay", {"n": 2})["verdict"] == "park"
    assert changes(site, child) == []


def test_a_memory_lookup_with_a_key_is_the_same_in_replay(site):
    run = Run.start(site.admin, "bot")
    for _ in range(2):
        run.ask("$fuseone.memory.find", {"query": "x"}, key="k")

    assert changes(site, run) == []


FIND, SAVE = "$fuseone.memory.find", "$fuseone.memory.save"
STORIES = {
    "a write that shares its key with a read": (
        "bot",
        [
            {"call": "contacts", "key": "k"},
            {"call": "mail", "key": "k"},
            {"call": "pay", "key": "k"},
        ],
    ),
    "a shared budget": ("thrifty", [{"call": "pay", "arguments": {"n": n}} for n in (1, 2)]),
    "a tainted note ends an approval of the whole tool": (
        "bot",
        [
            {"call": "page"},
            {"call": SAVE, "arguments": {"text": "zebra"}},
            {"call": "mail", "arguments": {"to": "a"}},
            {"approve": "tool"},
            {"call": FIND, "arguments": {"query": "zebra"}},
            {"call": "mail", "arguments": {"to": "b"}},
        ],
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_a_policy_test_agrees_with_the_service(site, tmp_path, story):
    agent, steps = STORIES[story]
    run, expected = Run.start(site.client("tester", "integrator"), agent), []
    for step in steps:
        if "approve" in step:
            [approval] = run.get()["approvals"]
            body = {"decision": "approve", "scope": step["approve"]}
            ok(site.admin.post(f"/v1/approvals/{approval}", json=body))
            expected.append(step)
            continue
        decision = run.ask(step["call"], step.get("arguments"), key=step.get("key"))
        if decision["verdict"] == "allow" and not decision.get("answered"):
            run.report(decision, result="done")
        expected.append({**step, "expect": {name: decision[name] for name in ("verdict", "code")}})
    (tmp_path / "pack.yaml").write_text(PACK)
    tests = {"tests": {story: {"agent": agent, "steps": expected}}}
    (tmp_path / "pack_test.yaml").write_text(json.dumps(tests))

    ran = command(site.installation, "policy", "test", tmp_path)

    assert ran.exit_code == 0, ran.output
    assert expected[-1]["expect"]["verdict"] != "allow"


def test_a_recursive_schema_is_answered_in_the_service_and_in_replay(site):
    run, where = Run.start(site.admin, "bot"), 7
    for _ in range(40):
        where = {"of": [where], "op": "not"}

    decision = run.ask("filter", {"where": where})

    assert (decision["code"], decision["argument"]) == ("invalid_arguments", "where")
    assert changes(site, run) == []
