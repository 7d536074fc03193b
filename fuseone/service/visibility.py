"""What a caller who is limited to some agents sees of things that several agents share.

A run is seen whole or not at all: `Caller.sees_run` says which, and `seen_by` says the same in SQL.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TypeVar

from msgspec import structs

from fuseone.gate.describe import describe_run
from fuseone.gate.draft import Draft, World
from fuseone.gate.state import Facts
from fuseone.gate.views import RunView
from fuseone.policy.model import CallLimit, Policy, Rule
from fuseone.service.callers import Caller
from fuseone.trail.acts import HaltSet

R = TypeVar("R", Rule, CallLimit)

_HIDDEN_ERROR = "The policy's folder did not load. Someone who sees every agent can read why."


def run_view(who: Caller, run: Draft, world: World) -> RunView:
    """Children of other agents are left out, with all that they and their own children spent."""
    if not (who.agents and run.state.children):
        return describe_run(run, world)
    runs: dict[str, Draft] = {}
    for each in (run, *world.descendants(run)):
        children = tuple(id for id in each.state.children if who.sees_run(world.runs[id].state))
        state = structs.replace(each.state, children=children)
        runs[state.id] = Draft(state, Facts({}), None, each.policy, each.actor, each.now_ms)
    return describe_run(runs[run.state.id], structs.replace(world, runs=world.runs | runs))


def visible_policy(who: Caller, policy: Policy) -> Policy:
    """The caller's agents, with the tools and rules that bear on them, and no source text."""
    if not who.agents:
        return policy
    agents = {name: agent for name, agent in policy.agents.items() if who.sees(name)}
    reach = frozenset(tool for agent in agents.values() for tool in agent.reach)

    def narrowed(named: Mapping[str, R]) -> dict[str, R]:
        return {
            name: replace(each, agents=each.agents & who.agents, tools=each.tools & reach)
            for name, each in named.items()
            if each.agents & who.agents and each.tools & reach
        }

    rules, limits = narrowed(policy.rules), narrowed(policy.limits)
    tools = {name: tool for name, tool in policy.tools.items() if name in reach}
    return replace(
        policy, sources={}, agents=agents, tools=tools, rules=rules, limits=limits, budgets={}
    )


def visible_halts(who: Caller, halts: Mapping[int, HaltSet], policy: Policy) -> dict[int, HaltSet]:
    """Those that bind the caller's agents."""
    tools = visible_policy(who, policy).tools
    return {
        step: halt
        for step, halt in halts.items()
        if not (who.agents and halt.name)
        or (who.sees(halt.name) if halt.scope == "agent" else _is_among(halt.name, tools))
    }


def _is_among(tool: str, declared: Iterable[str]) -> bool:
    return any(fnmatchcase(tool, name) for name in declared)


def visible_policy_error(who: Caller, error: str | None) -> str | None:
    """The error quotes the pack."""
    return _HIDDEN_ERROR if error and who.agents else error
