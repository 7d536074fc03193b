"""Compiling CEL, with each of its problems put where the author wrote it."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import Any
from weakref import WeakValueDictionary

from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_optional, ext_strings  # type: ignore[import-untyped]

from fuseone.policy import arithmetic, building, expressions, functions
from fuseone.policy.costs import Costs, Extent
from fuseone.policy.diagnostics import quoted
from fuseone.policy.expressions import Token
from fuseone.policy.functions import Evaluation, UnreadableError
from fuseone.policy.nodes import Node
from fuseone.policy.projection import member_at
from fuseone.trail.effort import UNLIMITED, spend

MAX_LENGTH = 20_000
FAILED: Any = object()  # the value of an expression that cannot be evaluated


def new_environment(variables: Mapping[str, cel.Type]) -> cel.Env:
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional()]
    declared = [*arithmetic.declarations(), *building.declarations(), *functions.declarations()]
    return cel.NewEnv(variables=variables, extensions=extensions, functions=declared)


def value_of(answer: cel.Value) -> Any:
    """The binding gives an error's message as its value."""
    value = answer.value()
    return FAILED if type(value) is str and answer.type() == cel.Type.ERROR else value


class Program:
    """A compiled expression, which is evaluated within the bounds of `Costs`."""

    def __init__(self, words: list[Token], plain: cel.Expression, environment: cel.Env) -> None:
        self.plain = plain  # for one that `is_linear`, and as release 1.0.0 ran them all
        self._words, self._environment = words, environment
        self._costs = costs = Costs(words)
        self.is_linear = costs.is_linear
        read = expressions.readings(words, frozenset(("args", "context", "it")))
        self._repeated = {(r.variable, *r.path) for r in read if costs.depth_at(r.offset)}
        self._rewritten: dict[bool, cel.Expression] = {}

    def evaluate(self, data: dict[str, Any], evaluation: Evaluation) -> cel.Value:
        """Raises UnreadableError where it would cost too much."""
        if unbounded := arithmetic.AS_FIRST_RELEASED.get():
            evaluation.built = -UNLIMITED
        if unbounded or self.is_linear:
            return evaluation.run(lambda: self.plain.eval(data=data))
        costs, given, paid_us = self._costs, Extent(), 0.0
        repeated = Extent().add([member_at(data, path) for path in self._repeated])

        def pay_for(more: Any) -> None:
            nonlocal paid_us
            if costs.is_absurd(given.add(more), repeated):
                raise UnreadableError("too_costly")
            before_us, paid_us = paid_us, costs.likely_us(given, repeated)
            spend(paid_us - before_us)

        evaluation.on_record = pay_for
        pay_for(list(data.values()))
        program = self._bounded(costs.needs_chunks(given))
        return evaluation.run(lambda: program.eval(data=data))

    def _bounded(self, in_chunks: bool) -> cel.Expression:
        if not (in_chunks or self._costs.grows):
            return self.plain
        if in_chunks not in self._rewritten:
            text = " ".join(self._costs.bounded(self._words, in_chunks))
            words = expressions.with_json_numbers(expressions.tokens(text))
            try:
                program = self._environment.compile(_text_of(words))
            except RuntimeError:  # its chunks take it past CEL's limit of nesting
                program = self._bounded(False) if in_chunks else self.plain
            self._rewritten[in_chunks] = program
        return self._rewritten[in_chunks]


# Aliases, and the versions of a pack, repeat a condition. Each is compiled and kept once.
_in_use = WeakValueDictionary[tuple[str, int], Program]()


def compile_program(
    node: Node, environment: cel.Env, hint_for: Callable[[str], str]
) -> Program | None:
    """None once it has reported a problem. `hint_for` is given a name that is not known."""
    source = node.text()
    if source is None:
        return None
    if len(source) > MAX_LENGTH:
        node.error(f"a condition has at most {MAX_LENGTH} characters", "split it into rules")
        return None
    if program := _in_use.get((source, id(environment))):
        return program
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
    written, words = words, expressions.with_json_numbers(words)
    rewritten = _text_of(words)
    try:
        program = Program(written, environment.compile(rewritten), environment)
        return _in_use.setdefault((source, id(environment)), program)
    except RuntimeError as problem:
        for offset, message in _problems(problem, rewritten):
            node.at(_written_at(words, offset)).error(*_explained(message, hint_for))
        return None


def _text_of(words: list[Token]) -> str:
    return " ".join(word.text for word in words)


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
    rewritten = _text_of(words)
    try:
        environment.compile(rewritten)
    except RuntimeError as problem:
        found = _problems(problem, rewritten)
        return {_written_at(words, offset): _in_words(message) for offset, message in found}
    return {}
