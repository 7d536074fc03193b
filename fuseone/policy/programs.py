"""Compiling CEL, with each of its problems put where the author wrote it."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_optional, ext_strings  # type: ignore[import-untyped]

from fuseone.policy import arithmetic, expressions, functions
from fuseone.policy.diagnostics import quoted
from fuseone.policy.expressions import Token
from fuseone.policy.nodes import Node

MAX_LENGTH = 20_000
FAILED: Any = object()  # the value of an expression that cannot be evaluated


def new_environment(variables: Mapping[str, cel.Type]) -> cel.Env:
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional()]
    declared = [*arithmetic.declarations(), *functions.declarations()]
    return cel.NewEnv(variables=variables, extensions=extensions, functions=declared)


def value_of(answer: cel.Value) -> Any:
    """The binding gives an error's message as its value."""
    value = answer.value()
    return FAILED if type(value) is str and answer.type() == cel.Type.ERROR else value


def compile_program(
    node: Node, environment: cel.Env, hint_for: Callable[[str], str]
) -> cel.Expression | None:
    """None once it has reported a problem. `hint_for` is given a name that is not known."""
    source = node.text()
    if source is None:
        return None
    if len(source) > MAX_LENGTH:
        node.error(f"a condition has at most {MAX_LENGTH} characters", "split it into rules")
        return None
    words = expressions.tokens(source)
    try:
        environment.compile(source, disable_check=True)
    except RuntimeError as problem:
        offset, message = next(_problems(problem, source))
        hint = "CEL writes ==, &&, || and !, and puts text in quotes"
        if "recursion limit" in message:
            message, hint = "it nests deeper than 32 levels", "split it into rules"
        elif not (stray := source[offset : offset + 1]).isascii():
            hint = f"{stray!a} is not CEL: retype it with plain spaces and straight quotes"
        node.at(offset).error(f"the condition does not parse: {message}", hint)
        return None
    words = expressions.with_json_numbers(words)
    rewritten = " ".join(word.text for word in words)
    try:
        return environment.compile(rewritten)
    except RuntimeError as problem:
        for offset, message in _problems(problem, rewritten):
            node.at(_written_at(words, offset)).error(*_explained(message, hint_for))
        return None


def _problems(problem: RuntimeError, text: str) -> Iterator[tuple[int, str]]:
    found = re.findall(r"ERROR: <input>:(\d+):(\d+): (?:Syntax error: )?(.*)", str(problem))
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for line, column, message in found or [("1", "1", str(problem).partition("\n")[0])]:
        yield starts[int(line) - 1] + int(column) - 1, message


def _written_at(words: list[Token], offset: int) -> int:
    ends = list(accumulate(len(word.text) + 1 for word in words))
    return words[min(bisect_right(ends, offset), len(words) - 1)].offset


def _explained(message: str, hint_for: Callable[[str], str]) -> tuple[str, str]:
    if unknown := re.match("undeclared reference to '([^']*)'", message):
        name = unknown[1] if unknown[1].startswith("spend") else unknown[1].partition(".")[0]
        return f"the condition has no {quoted(name)}", hint_for(name)
    hint = "see the types in the policy reference"
    return f"type error in the condition: {_in_words(message)}", hint


def _in_words(message: str) -> str:
    for sign, function in (*expressions.OPERATORS.items(), ("double", expressions.DOUBLE)):
        message = message.replace(function, sign)
    if mismatch := re.match(r"found no matching overload for '(.*)' applied to '(.*)'", message):
        return f"{mismatch[1].strip('_@')!r} does not apply to {mismatch[2]}"
    return message


def type_errors(source: str, environment: cel.Env) -> dict[int, str]:
    """Of an expression that parses, by their offset in it."""
    words = expressions.with_json_numbers(expressions.tokens(source))
    rewritten = " ".join(word.text for word in words)
    try:
        environment.compile(rewritten)
    except RuntimeError as problem:
        found = _problems(problem, rewritten)
        return {_written_at(words, offset): _in_words(message) for offset, message in found}
    return {}
