"""Warnings about a condition that compiles, but never matches or always fails."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise

from fuseone.policy import expressions
from fuseone.policy.conditions import Condition, evaluates, is_pattern
from fuseone.policy.diagnostics import nearest, quoted
from fuseone.policy.expressions import Token
from fuseone.policy.model import RANK, Policy
from fuseone.policy.nodes import Node

_BLOCKS = "a condition that fails blocks the call"
_is_principal_id = re.compile(r"p[0-9a-f]{12}|\$\w+").fullmatch

# Function -> what its literal argument must look like.
_CONVERSIONS = {
    "timestamp": "write a time as '2030-01-07T12:00:00Z'",
    "duration": "the largest unit is the hour, so a day is '24h'",
    "int": "write a whole number",
    "uint": "write a whole number",
    "double": "write a number",
}


def lint_condition(condition: Condition, node: Node, policy: Policy) -> None:
    words = expressions.tokens(condition.source)
    variables = {reading.variable for reading in condition.readings}
    for variable, (what, known) in _names(policy, variables).items():
        for text, offset in expressions.literals(words, variable):
            if text and text not in known:
                message = f"the pack has no {what} {quoted(text)}, so this never matches"
                node.at(offset).warn(message, nearest(text, known, what))
    for text, offset in _compared_with_caller(words):
        message = f"`caller` is a principal's id, such as 'p3fa85f6417b2', and never {quoted(text)}"
        node.at(offset).warn(message, "in a rule, use `caller_name` for the name of a token")
    for text, offset in expressions.patterns(words):
        if not is_pattern(text):
            hint = f"patterns are RE2, which has no look-around; {_BLOCKS}"
            node.at(offset).warn("this is not a valid regular expression", hint)
    for offset, problem, hint in _failing_literals(words):
        node.at(offset).warn(f"this always fails: {problem}", hint)


def _names(policy: Policy, variables: set[str]) -> Mapping[str, tuple[str, Collection[str]]]:
    """For each of these variables that holds names: what they are called, and which there are."""
    stages = [stage.name for agent in policy.agents.values() for stage in agent.stages]
    labels = (label for tool in policy.tools.values() for label in tool.labels)
    names: dict[str, tuple[str, Collection[str]]] = {
        "tool": ("tool", policy.tools),
        "agent": ("agent", policy.agents),
        "effect": ("effect", [str(effect) for effect in RANK]),
        "stage": ("stage", stages),
        "labels": ("label", sorted(set(labels)) if "labels" in variables else ()),
    }
    return {variable: names[variable] for variable in names.keys() & variables}


def _compared_with_caller(words: list[Token]) -> Iterator[Token]:
    """Text that `caller` is compared with or searched for, and that cannot be a principal's id."""
    for token in expressions.literals(words, "caller"):
        if token.text and not _is_principal_id(token.text):
            yield token
    for before, name, argument in expressions.literal_calls(words):
        if before == ["caller", "."] and name.text in ("startsWith", "endsWith", "contains"):
            text = argument.text[1:-1]
            if not re.fullmatch(r"p?[0-9a-f]*|\$\w*", text):
                yield Token(text, argument.offset)


def _failing_literals(words: list[Token]) -> Iterator[tuple[int, str, str]]:
    for before, name, (literal, offset) in expressions.literal_calls(words):
        call = f"{name.text}({literal})"
        if before[-1:] != ["."] and name.text in _CONVERSIONS and not evaluates(call):
            yield offset, f"{name.text} cannot read {literal}", _CONVERSIONS[name.text]
        elif re.fullmatch("get[A-Z][A-Za-z]+", name.text) and not evaluates(f"timestamp(0).{call}"):
            yield offset, f"there is no time zone {literal}", "write one such as 'Europe/Berlin'"
    for sign, divisor in pairwise(words):
        if sign.text in ("/", "%") and re.fullmatch(r"0+(\.0+)?", divisor.text):
            yield divisor.offset, "it divides by zero", _BLOCKS
