"""Does a decision's time grow with the pack? Ten rules against a thousand, over 200 tools.

Both packs have the same tools and get the same calls, spread evenly over them, so a call under the
large pack meets five conditions. The small pack's ten rules are on ten of the tools.
"""

import argparse
import json
import statistics
import time

from fuseone.gate.commands.asking import ask_call
from fuseone.gate.commands.starting import start
from fuseone.gate.draft import Draft, World
from fuseone.gate.requests import AskCall, StartRun
from fuseone.gate.state import Facts, RunState
from fuseone.policy.loading import compile_pack
from fuseone.trail.digests import Digests
from fuseone.trail.values import Json

TOOLS = 200
CONDITIONS = (
    "args.amount > {limit}",
    "called.{tool} >= {limit}",
    "args.to.endsWith('@blocked{limit}.example')",
    "tainted && args.amount > {limit}",
    "spend.turns > {limit} && 'personal_data' in labels",
)


def pack_of(rules):
    tools = {f"tool_{n}": {"effect": "write"} for n in range(TOOLS)}
    written = {}
    for n in range(rules):
        tool = f"tool_{n % TOOLS}"
        when = CONDITIONS[(n + n // TOOLS) % len(CONDITIONS)].format(tool=tool, limit=1000 + n)
        written[f"rule-{n}"] = {"tools": [tool], "when": when, "then": "block"}
    agents = {"a": {"tools": ["*"], "unattended": "write"}}
    return {"pack.yaml": json.dumps({"tools": tools, "agents": agents, "rules": written}, indent=1)}


def microseconds_a_decision(policy):
    """One call of each tool in a fresh run: parsed, decided and sealed, but not stored."""
    run = Draft(RunState("r"), Facts(), Digests(bytes(32)), policy, "bench", 10**12)
    world = World({"r": run}, policy)
    start(run, StartRun(agent="a"), world)
    raw = b'{"amount": 25, "to": "kim@example.com", "body": "Your order is on its way."}'
    calls = [AskCall(tool=f"tool_{n}", arguments=Json(raw)) for n in range(TOOLS)]
    began = time.perf_counter()
    rulings = [ask_call(run, call, world) for call in calls]
    took = time.perf_counter() - began
    assert all(ruling.decided.verdict == "allow" for ruling in rulings)
    return took / TOOLS * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200, help="of 200 calls under each pack")
    rounds = parser.parse_args().rounds
    policies, times = {}, {10: [], 1000: []}
    for rules in times:
        began = time.perf_counter()
        policies[rules] = compile_pack(pack_of(rules))
        print(f"{rules:>5} rules: compiled in {time.perf_counter() - began:.2f} s")
    for _ in range(rounds):
        for rules, policy in policies.items():
            times[rules].append(microseconds_a_decision(policy))
    small, large = (statistics.median(each) for each in times.values())
    print(f"   10 rules: {small:.1f} µs a decision\n 1000 rules: {large:.1f} µs a decision")
    print(f"ratio {large / small:.2f} (the aim is at most 2)")


if __name__ == "__main__":
    main()
