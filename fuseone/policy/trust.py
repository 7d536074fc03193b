"""What `check` requires of a `then: trust` rule, and what it warns about."""

from collections.abc import Mapping

from fuseone.policy.diagnostics import quoted
from fuseone.policy.model import RANK, Policy, Rule, Tool
from fuseone.policy.nodes import Node

_DESTINATIONS = ("email", "url", "user", "channel")


def check_trust(rule: Rule, node: Node, tools: Mapping[str, Tool]) -> None:
    listed = node.get("tools")
    if listed is None or any(not str(item.value).strip("*?") for item in listed.items()):
        hint = "list the tools whose calls are safe whatever the run has read"
        (listed or node.key).error("a trust rule must name its tools", hint)
    elif _is_unconditional(rule, node):
        for name in sorted(rule.tools):
            effect = max(tools[name].effects, key=RANK.__getitem__)
            if RANK[effect] > RANK["write"]:
                message = f"{quoted(name)} can be {effect}, so trusting it needs a `when`"
                hint = "say which calls are safe, such as those that match a record or the context"
                (node.get("when") or node.key).error(message, hint)
                return


def _is_unconditional(rule: Rule, node: Node) -> bool:
    return rule.when.is_constant if rule.when else node.get("when") is None


def lint_trust(rule: Rule, node: Node, policy: Policy) -> None:
    tools = [policy.tools[name] for name in sorted(rule.tools)]
    if tools and not any(tool.egress or set(tool.effects) != {"read"} for tool in tools):
        hint = "taint never stops a plain read; add `egress: true` to one that sends data out"
        node.key.warn(f"rule {quoted(rule.name)} trusts nothing that taint would stop", hint)
    sender = next(filter(_sends_out, tools), None)
    if sender and not (rule.when and any(each.variable == "args" for each in rule.when.readings)):
        what = "does not look at the arguments of" if rule.when else "has no condition on"
        message = f"this trust {what} {quoted(sender.name)}, which sends data out"
        node.key.warn(message, "outside text could choose where it goes: limit that in `when`")
    outside = {k: t.name for t in policy.tools.values() if t.external for k in t.record_kinds}
    when = node.get("when")
    for call in rule.when.records if rule.when else ():
        if when and (kind := call.literal(0)) and kind.text in outside:
            source = quoted(outside[kind.text])
            hint = "a stranger may have written it: use only fields that they cannot set"
            message = f"this trust rests on a record from {source}, which is external"
            when.at(kind.offset).warn(message, hint)


def _sends_out(tool: Tool) -> bool:
    """As far as the pack says so."""
    needs = tool.vouching and tool.vouching.needs
    addressed = bool(needs and any(each.kind in _DESTINATIONS for each in needs.targets.values()))
    return tool.egress or addressed or bool(tool.fences and tool.fences.hosts)
