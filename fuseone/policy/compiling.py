"""From a pack's merged nodes to the Policy that the Gate reads.

Only what leaves a pack without a meaning is an error here, because a stored version must compile
in every later release. Advice belongs in lints.py.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from fnmatch import filter as matching
from fnmatch import fnmatchcase
from typing import Any

from msgspec import structs

from fuseone.policy import keys
from fuseone.policy.approvers import check_approvers
from fuseone.policy.bash.lists import CommandList, read_command_list
from fuseone.policy.conditions import Screen, read_condition, read_expression
from fuseone.policy.diagnostics import UNDECLARED, nearest, quoted
from fuseone.policy.fences import FENCE_KEYS, read_fences
from fuseone.policy.globs import PATTERN, ByName, covering, declaring_glob, is_glob, select
from fuseone.policy.keys import read_keys
from fuseone.policy.model import (
    DEFAULT_CEILINGS,
    MEMORY_FIND,
    MEMORY_SAVE,
    Agent,
    CallLimit,
    Continuations,
    Policy,
    Rule,
    Stage,
    Tool,
)
from fuseone.policy.nodes import Node
from fuseone.policy.rates import read_rates
from fuseone.policy.records import check_origins
from fuseone.policy.trust import check_trust
from fuseone.policy.vouching import VOUCHING_KEYS, read_vouching
from fuseone.trail.parts import Ceilings

# The names that no rule may take. The list cannot grow, since a pack that loads must keep loading.
RESERVED_NAMES = (
    *("reach", "schema", "fence", "identity", "taint", "stall"),
    *("ceiling", "autonomy", "run", "halt"),
)
MEMORY = {tool.name: tool for tool in (MEMORY_SAVE, MEMORY_FIND)}


def build(root: Node, digest: str, sources: Mapping[str, str]) -> Policy:
    """Problems go to the nodes' list; with any error, the result serves only to find more."""
    pack = read_keys(root, keys.PACK)
    lists = {name: read_command_list(node) for name, node in _members(pack.get("command_lists"))}
    declared = list(_members(pack.get("tools"), globs=True))
    tools = own_tools = _with_globs({name: _tool(name, node, lists) for name, node in declared})
    check_origins(declared, {name: tool.external for name, tool in tools.items()})
    members = dict(_members(pack.get("agents")))
    agents = {name: _agent(name, node, tools, members) for name, node in members.items()}
    if any(agent.memory for agent in agents.values()):
        tools = _with_globs({**tools, **MEMORY})
    rules = {name: _rule(name, node, tools, agents) for name, node in _members(pack.get("rules"))}
    by_tool = covering([rule for _, rule in sorted(rules.items())], tools)
    limits = {
        name: _limit(name, node, own_tools, agents, rules)
        for name, node in _members(pack.get("limits"))
    }
    return Policy(
        digest=digest,
        sources=sources,
        tools=tools,
        agents=agents,
        rules=rules,
        rules_by_tool=by_tool,
        limits=limits,
        rates=read_rates(pack.get("rates", {})),
        budgets=pack.get("budgets", {}),
        retention_days=pack.get("retention_days"),
        screens=_screens(by_tool, tools),
    )


def _with_globs(tools: dict[str, Tool]) -> Mapping[str, Tool]:
    globs = list(filter(is_glob, tools))

    def resolve(name: str) -> Tool | None:
        glob = declaring_glob(name, globs)
        return None if glob is None else replace(tools[glob], name=name)

    return ByName(tools, resolve) if globs else tools


def _screens(
    by_tool: Mapping[str, tuple[Rule, ...]], tools: Mapping[str, Tool]
) -> dict[str, Screen]:
    conditions = {tool: tuple(r.when for r in rules if r.when) for tool, rules in by_tool.items()}
    shared = {each: Screen(each, tools) for each in set(conditions.values()) if len(each) > 2}
    return {tool: shared[each] for tool, each in conditions.items() if each in shared}


def _members(section: Node | None, globs: bool = False) -> Iterator[tuple[str, Node]]:
    for name, node in section.entries() if section else ():
        if ((globs and re.fullmatch(PATTERN, name)) or node.key.name()) and name.startswith("$"):
            node.key.error("names that start with $ belong to FuseOne", "choose another name")
        yield name, node


def _selected(node: Node, declared: Collection[str], what: str) -> frozenset[str]:
    """The declared names that a list of names and globs stands for."""
    patterns = []
    for item in node.items():
        pattern = item.text()
        if pattern is None:
            continue
        patterns.append(pattern)
        if pattern in declared or (is_glob(pattern) and select([pattern], declared)):
            continue
        hint = nearest(pattern, declared, f"declared {what}")
        if is_glob(pattern):
            item.warn(f"{quoted(pattern)} matches no {what}", hint)
        else:
            hint = "write a list as [one, another]" if "," in pattern else hint
            item.error(f"{what} {quoted(pattern)} {UNDECLARED}", hint)
    return select(patterns, declared)


def _as_written(node: Node) -> tuple[str, ...]:
    return tuple(
        str(item.value) for item in (node.value if isinstance(node.value, list) else [node])
    )


def _tool(name: str, node: Node, lists: Mapping[str, CommandList]) -> Tool:
    values = {"effect": "financial", **read_keys(node, keys.TOOL)}
    own = {key: value for key, value in values.items() if key not in FENCE_KEYS | VOUCHING_KEYS}
    tool = Tool(name, fences=read_fences(node, lists), vouching=read_vouching(node), **own)
    deadline_s, max_deadline_s = _deadlines(node, "deadline", own, tool)
    return replace(tool, deadline_s=deadline_s, max_deadline_s=max_deadline_s)


def _deadlines(node: Node, key: str, given: Collection[str], of: Tool | Agent) -> tuple[int, int]:
    """A deadline and its cap. The one that is written moves the default of the other."""
    first, cap = getattr(of, f"{key}_s"), getattr(of, f"max_{key}_s")
    if f"max_{key}_s" not in given:
        return first, max(first, cap)
    if first > cap and (written := node.get(key)):
        written.warn(f"this is longer than max_{key}, which wins", f"raise max_{key}")
    return min(first, cap), cap


def _agent(name: str, node: Node, tools: Mapping[str, Tool], agents: Collection[str]) -> Agent:
    values = read_keys(node, keys.AGENT)
    memory = frozenset(MEMORY if values.get("memory") else ())
    known = _with_globs({**tools, **MEMORY})
    for key in values.keys() & {"tools", "deny"}:
        values[f"{key}_as_written"] = _as_written(values[key])
    listed = _selected(values.pop("tools"), known, "tool") if "tools" in values else frozenset()
    denied = _selected(values.pop("deny"), known, "tool") if "deny" in values else frozenset()
    reach = ((listed - frozenset(MEMORY)) | memory) - denied
    if "continuations" in values:
        values["continuations"] = Continuations(**values["continuations"])
    if "may_start" in values:
        values["may_start"] = _selected(values["may_start"], agents, "agent")
    values["chosen_ceilings"] = frozenset(values.get("ceilings", ()))
    values["ceilings"] = _ceilings(node, values)
    values["models"] = _models(values.get("models"), values.pop("providers", None))
    values["stages"] = _stages(values["stages"], reach, known) if "stages" in values else ()
    agent = Agent(name, reach, denied, **values)
    first, cap = _deadlines(node, "turn_deadline", values, agent)
    return replace(agent, turn_deadline_s=first, max_turn_deadline_s=cap)


def _ceilings(node: Node, values: Mapping[str, Any]) -> Ceilings:
    given, most = values.get("ceilings", {}), values.get("max_ceilings", {})
    amounts = dict(zip(keys.CEILINGS, structs.astuple(DEFAULT_CEILINGS), strict=True))
    if continuations := values.get("continuations"):
        amounts["turns"] = continuations.turns * (continuations.max + 1)
    amounts |= given
    for axis in given.keys() & most.keys():
        if given[axis] > most[axis] and (written := node.get("ceilings")):
            message = f"the {axis} ceiling is above its maximum, which wins"
            (written.get(axis) or written).warn(message, f"raise max_ceilings.{axis}")
    return Ceilings(*(min(amount, most.get(axis, amount)) for axis, amount in amounts.items()))


def _models(models: Node | None, providers: Node | None) -> tuple[str, ...]:
    """Globs over `provider/model`. Where both lists are given, a turn must be on both."""
    for node in (models, providers):
        if node and not node.items():
            node.key.error("an empty list would refuse every turn", "remove it to allow any")
    sellers = [item.text() or "*" for item in providers.items()] if providers else ["*"]
    if models is None:
        return tuple(f"{seller}/*" for seller in sellers) if providers else ()
    globs: list[str] = []
    for item in models.items():
        text = item.text() or "*"
        provider, model = text.split("/", 1) if "/" in text else ("*", text)
        if any(fnmatchcase(provider, seller) for seller in sellers):
            globs.append(f"{provider}/{model}")
        elif narrowed := matching(sellers, provider):
            globs += [f"{seller}/{model}" for seller in narrowed]
        else:
            hint = "a turn must be on both lists: add the provider, or remove `providers`"
            item.error(f"provider {quoted(provider)} is not among `providers`", hint)
    return tuple(dict.fromkeys(globs))


def _stages(node: Node, reach: frozenset[str], known: Mapping[str, Tool]) -> tuple[Stage, ...]:
    stages: dict[str, Stage] = {}
    for item in node.items():
        values = read_keys(item, keys.STAGE)
        listed = _selected(values.pop("tools"), known, "tool") if "tools" in values else reach
        for key in values.keys() & {"skip_when", "stops_when"}:
            values[key] = read_condition(values[key], known, of_call=False)
        if values.get("name") in stages:
            item.error(f"stage {values['name']!r} is defined twice", "give each its own name")
        elif "name" in values:
            stages[values["name"]] = Stage(reach=reach & (listed | frozenset(MEMORY)), **values)
    return tuple(stages.values())


def _read_scoped(
    name: str, node: Node, known: keys.Keys, tools: Collection[str], agents: Collection[str]
) -> dict[str, Any]:
    """The keys of a rule or a limit, with the tools and agents that it covers."""
    if name in RESERVED_NAMES:
        node.key.error(f"{name!r} is the name of a built-in check", f"call it '{name}-rule'")
    values = read_keys(node, known)
    for key, declared in (("tools", tools), ("agents", agents)):
        listed = values.get(key)
        values[key] = _selected(listed, declared, key[:-1]) if listed else select(["*"], declared)
    return values


def _limit(
    name: str,
    node: Node,
    tools: Mapping[str, Tool],
    agents: Collection[str],
    rules: Collection[str],
) -> CallLimit:
    if name in rules:
        node.key.error(f"a rule is called {quoted(name)} too", "decisions name them: rename one")
    values = _read_scoped(name, node, keys.LIMIT, tools, agents)
    for key in ("tools", "agents"):
        if listed := node.get(key):
            values[f"{key}_as_written"] = _as_written(listed)
    if "sum" not in values and values.get("max_micros", 0) % 1_000_000:
        hint = "add `sum` to limit an amount, as in `sum: args.amount`"
        (node.get("max") or node).error("without `sum`, this is a whole number of calls", hint)
    for key in values.keys() & {"when", "per", "sum"}:
        values[key] = read_expression(values[key], tools, boolean=key == "when")
    check_approvers(node, values.get("then", "block"))
    return CallLimit(name, file=node.key.file, line=node.key.line, **values)


def _rule(name: str, node: Node, tools: Mapping[str, Tool], agents: Collection[str]) -> Rule:
    # Where a part has an error, what stands in for it must not look like "always blocked".
    values = {"then": "ask", **_read_scoped(name, node, keys.RULE, tools, agents)}
    if "when" in values:
        values["when"] = read_condition(values["when"], tools, of_call=True)
        if values["when"] is None:
            values["mode"] = "monitor"
    if values["then"] in ("allow", "trust") and values.pop("immediate", False):
        hint = "open runs can only be tightened; `fuseone runs successor` moves one to this policy"
        which = "an allow" if values["then"] == "allow" else "a trust"
        (node.get("immediate") or node).warn(f"{which} rule cannot be immediate", hint)
    rule = Rule(name, file=node.key.file, line=node.key.line, **values)
    if rule.immediate and rule.when and rule.when.records and (when := node.get("when")):
        hint = "open runs have only the records that their own policy gave: remove `immediate`"
        when.at(rule.when.records[0].name.offset).error("an immediate rule cannot use record", hint)
    check_approvers(node, rule.then)
    if rule.then == "trust":
        check_trust(rule, node, tools)
    return rule
