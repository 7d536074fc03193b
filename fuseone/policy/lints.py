"""Warnings about a pack that compiles, but will not do what its author seems to mean."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from fuseone.policy.argument_types import lint_argument_types
from fuseone.policy.condition_lints import lint_condition
from fuseone.policy.conditions import Condition, ConditionContext
from fuseone.policy.diagnostics import nearest, quoted
from fuseone.policy.instructions import named_tools, ordered_tools
from fuseone.policy.model import RANK, Agent, Policy, Rule, Stage, Tool
from fuseone.policy.nodes import Node
from fuseone.policy.shapes import SHAPES
from fuseone.policy.trust import lint_trust
from fuseone.policy.vouching import SECRETS

_NOTHING = ConditionContext("", "", "", False, (), {}, 0, {}, {})


def lint(policy: Policy, root: Node) -> None:
    """Adds to the nodes' problems. The policy may have been built over errors."""
    if not policy.agents:
        root.warn("the pack has no agent, so no run can start", "declare one under `agents`")
    if tests := root.get("tests"):
        tests.key.warn("this file is read as policy", "the name of a test file ends in _test.yaml")
    reached = {tool for agent in policy.agents.values() for tool in agent.reach}
    for name, node in _section(root, "tools"):
        _lint_tool(policy.tools[name], node, reached)
    _lint_vouching(policy, root)
    for name, node in _section(root, "agents"):
        _lint_agent(policy.agents[name], node, policy)
    schemas = {name: node.get("schema") for name, node in _section(root, "tools")}

    def lint_expression(tools: Collection[str], expression: Condition, node: Node) -> None:
        lint_condition(expression, node, policy)
        lint_argument_types(expression, node, [schemas.get(tool) for tool in tools])
        _lint_arguments(tools, expression, node, policy)

    for name, node in _section(root, "rules"):
        rule = policy.rules[name]
        _lint_rule(rule, node, policy)
        if rule.then == "trust":
            lint_trust(rule, node, policy)
        if rule.when and (when := node.get("when")):
            lint_expression(rule.tools, rule.when, when)
    for name, node in _section(root, "limits"):
        limit = policy.limits[name]
        for key, expression in limit.expressions.items():
            lint_expression(limit.tools, expression, node.get(key) or node)
        if limit.per and limit.per.is_constant:
            hint = "write an expression with no quotes inside it, such as args.order"
            (node.get("per") or node).warn("this is the same for every call", hint)


def _section(root: Node, key: str) -> list[tuple[str, Node]]:
    section = root.get(key)
    return section.entries() if section else []


def _lint_tool(tool: Tool, node: Node, reached: Collection[str]) -> None:
    if tool.name not in reached:
        hint = "add it to an agent's `tools`; until then it is always blocked"
        node.key.warn(f"no agent reaches tool {quoted(tool.name)}", hint)
    if (given := node.get("when_failed")) and (tool.repeat == "always" or not max(_ranks(tool))):
        given.warn("this tool may always be repeated", "remove it, unless its calls have a key")
    if max(_ranks(tool)) > 0:
        return
    for key in ("when_tainted", "if_vouched"):
        if (given := node.get(key)) and not tool.egress:
            given.warn("taint never stops a plain read", "add `egress: true` if it sends data out")
    if (repeat := node.get("repeat")) and tool.repeat != "always":
        repeat.warn("a read may always be repeated", "remove `repeat`, or make it a write")


def _lint_vouching(policy: Policy, root: Node) -> None:
    """Kinds and labels are the author's own words, so a misspelt one is no error."""
    vouching = {name: tool.vouching for name, tool in policy.tools.items() if tool.vouching}
    given = {(each.kind, each.source) for tool in vouching.values() for each in tool.vouchers}
    given |= {(kind, "input") for kind in SHAPES}
    for name, node in _section(root, "tools") if vouching else ():
        labels = node.get("labels")
        for label in labels.items() if labels else ():
            if label.value != SECRETS and str(label.value).lower() in (SECRETS, SECRETS[:-1]):
                label.warn("this label does not end vouching", f"the one that does is {SECRETS!r}")
        needs = vouching[name].needs if name in vouching else None
        for argument, target in needs.targets.items() if needs else ():
            met = any(each == "input" or (target.kind, each) in given for each in target.sources)
            if target.kind and target.sources and not met:
                hint = nearest(target.kind, sorted({kind for kind, _ in given}), "kind")
                if any(kind == target.kind for kind, _ in given):
                    hint = "make its `from` agree with the `as` of a tool's `vouches_for`"
                place = _at(_at(_at(node, "if_vouched"), "targets"), argument).key
                place.warn(f"nothing can vouch for {quoted(argument)}", hint)


def _ranks(tool: Tool) -> list[int]:
    """The effects at which a call of the tool can be judged."""
    return [RANK[effect] for effect in tool.effects]


def _at(node: Node, key: str) -> Node:
    return node.get(key) or node


def _lint_agent(agent: Agent, node: Node, policy: Policy) -> None:
    if node.get("tools") is None and not agent.reach and (node.is_mapping or node.is_null):
        hint = "list its `tools`, or write `tools: []` if it only takes turns"
        node.key.warn(f"agent {quoted(agent.name)} reaches no tool", hint)
    ceiling = agent.ceilings.cost_micros
    if agent.ask_at_micros > ceiling:
        hint = "lower it, or raise ceilings.cost"
        _at(node, "ask_at").warn("a run parks at its cost ceiling before it gets here", hint)
    for item in _listed(node):
        if str(item.value).startswith("$fuseone.memory.") and not agent.memory:
            item.warn("this tool is out of reach while memory is off", "add `memory: true`")
    _lint_instruction(node, agent, None, policy)
    stages = node.get("stages")
    for item in stages.items() if stages else ():
        if stage := agent.stage(str(_at(item, "name").value)):
            _lint_stage(stage, item, agent, policy)


def _listed(node: Node) -> list[Node]:
    tools = node.get("tools")
    return tools.items() if tools else []


def _lint_stage(stage: Stage, node: Node, agent: Agent, policy: Policy) -> None:
    for item in _listed(node):
        if (name := str(item.value)) in policy.tools and name not in agent.reach:
            message = f"{quoted(name)} is outside the agent's reach, which a stage cannot widen"
            item.warn(message, "add it to the agent's `tools`")
    _lint_instruction(node, agent, stage, policy)
    if stage.stops_when:
        _lint_early_stop(stage, stage.stops_when, node)
    earlier = agent.stages[: agent.stages.index(stage)]
    for key, condition, able, who in (
        ("stops_when", stage.stops_when, (stage,), "this stage cannot call"),
        ("skip_when", stage.skip_when, earlier, "no earlier stage can call"),
    ):
        if condition is None:
            continue
        lint_condition(condition, _at(node, key), policy)
        for reading in condition.keys_of("called", "answered"):
            tool = policy.tools.get(reading.path[0])
            if tool and all(_obstacle(tool, agent, each, policy) for each in able):
                place = _at(node, key).at(reading.offset)
                hint = "put the tool in that stage's reach, or change the condition"
                place.warn(f"{key} depends on {quoted(tool.name)}, which {who}", hint)


def _lint_early_stop(stage: Stage, stops_when: Condition, node: Node) -> None:
    """Follows the instruction, one call of each tool, to see whether the stage ends first."""
    if any(reading.variable not in ("called", "answered") for reading in stops_when.readings):
        return
    if stops_when.holds(_NOTHING):
        hint = "`called` and `answered` start at zero"
        _at(node, "stops_when").warn("stops_when ends the stage as soon as it starts", hint)
        return
    for before, name, offset in ordered_tools(stage.instruction, stage.reach):
        counts = dict.fromkeys(before, 1)
        if stops_when.holds(replace(_NOTHING, called=counts, answered=counts)):
            message = f"stops_when ends the stage after {quoted(before[-1])}"
            hint = f"make it wait for {quoted(name)}, or move that call to the next stage"
            place = _at(node, "instruction").at(offset)
            place.warn(f"{message}, before the instruction gets to {quoted(name)}", hint)
            return


def _lint_instruction(owner: Node, agent: Agent, stage: Stage | None, policy: Policy) -> None:
    for name, offset in named_tools((stage or agent).instruction, policy.tools):
        if obstacle := _obstacle(policy.tools[name], agent, stage, policy):
            hint = "the model will try it and be refused: change the instruction or the policy"
            place = _at(owner, "instruction").at(offset)
            place.warn(f"the instruction names {quoted(name)}, which {obstacle}", hint)


def _obstacle(
    tool: Tool, agent: Agent, stage: Stage | None, policy: Policy, but: Rule | None = None
) -> str | None:
    """Why every call of the tool is blocked, if it is."""
    if tool.name not in agent.reach:
        return f"is outside the reach of agent {quoted(agent.name)}"
    if stage and tool.name not in stage.reach:
        return f"is outside the reach of stage {quoted(stage.name)}"
    if agent.stages and not any(tool.name in each.reach for each in agent.stages):
        return "is in the reach of no stage"
    if min(_ranks(tool)) > RANK[agent.max_effect]:
        return "is above max_effect, and so always blocked"
    for rule in policy.rules_by_tool[tool.name]:
        always = rule.then == "block" and rule.mode == "enforce" and _constant(rule.when)
        if always and rule is not but and agent.name in rule.agents:
            return f"is always blocked by rule {quoted(rule.name)}"
    return None


def _constant(condition: Condition | None) -> bool | None:
    """The value of a condition that looks at nothing."""
    if condition is None:
        return True
    return condition.holds(_NOTHING) if condition.is_constant else None


def _pairs(rule: Rule, policy: Policy) -> Iterator[tuple[Tool, Agent]]:
    for tool in sorted(rule.tools):
        yield from ((policy.tools[tool], policy.agents[agent]) for agent in sorted(rule.agents))


def _lint_rule(rule: Rule, node: Node, policy: Policy) -> None:
    never = f"rule {quoted(rule.name)} can never apply"
    first = next(_pairs(rule, policy), None)
    if first is None:
        if any(
            each.is_null or each.value == [] for each in (_at(node, "tools"), _at(node, "agents"))
        ):
            node.key.warn(f"{never}: it covers nothing", "remove an empty list to cover all")
        return
    if rule.when and rule.when.is_constant and _constant(rule.when) is None:
        _at(node, "when").warn("this condition always fails, and so blocks", "mend or remove it")
    if _constant(rule.when) is False:
        _at(node, "when").warn(f"{never}: its condition is always false", "use `mode: monitor`")

    def open_pairs() -> Iterator[tuple[Tool, Agent]]:
        return (each for each in _pairs(rule, policy) if not _obstacle(*each, None, policy, rule))

    if not any(open_pairs()):
        why = f"{quoted(first[0].name)} {_obstacle(*first, None, policy, rule)}"
        # An immediate rule is for runs under earlier versions too, whose reach may be wider.
        if not rule.immediate:
            node.key.warn(f"{never}: {why}", "check its `tools` and `agents`, or remove it")
    elif rule.then == "allow" and not any(
        max(_ranks(tool)) > RANK[agent.unattended] for tool, agent in open_pairs()
    ):
        hint = "an allow rule only lifts the ask for an effect above `unattended`"
        node.key.warn(f"rule {quoted(rule.name)} allows nothing that is not allowed anyway", hint)


def _lint_arguments(
    tools: Collection[str], condition: Condition, node: Node, policy: Policy
) -> None:
    """An argument that some tools lack is fine where the condition tells them apart first."""
    readings = condition.keys_of("args")
    discerns = any(each.variable in ("tool", "effect") for each in condition.readings)
    guarded = {each.path[0] for each in readings if each.guarded}
    declared = {name: _arguments_of(policy.tools[name]) for name in tools if readings}
    for reading in readings:
        argument = reading.path[0]
        lacking = [name for name, known in declared.items() if known and argument not in known]
        if lacking and (len(lacking) == len(declared) or not (discerns or argument in guarded)):
            message = f"the schema of {quoted(min(lacking))} has no argument {quoted(argument)}"
            hint = nearest(argument, sorted(declared[min(lacking)]), "argument")
            node.at(reading.offset).warn(message, hint)


def _arguments_of(tool: Tool) -> Collection[str]:
    return tool.fences.schema.arguments if tool.fences and tool.fences.schema else ()
