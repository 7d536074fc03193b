"""Authors' conditions, written in CEL: checked when a pack loads, and bounded when they run."""

import operator
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import accumulate, product
from math import fmod, isfinite
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_optional, ext_strings  # type: ignore[import-untyped]

from fuseone.policy import expressions
from fuseone.policy.diagnostics import UNDECLARED, nearest, quoted
from fuseone.policy.expressions import Reading, Token
from fuseone.policy.nodes import Node
from fuseone.policy.projection import Projection

MAX_LENGTH = 20_000


@dataclass(frozen=True, slots=True)
class Situation:
    """All that a condition can see. A stage's conditions see no call."""

    agent: str
    stage: str
    caller: str
    tainted: bool
    labels: tuple[str, ...]
    spend: Mapping[str, int]  # cost_micros, held_micros, tokens, turns, calls, steps
    now_ms: int
    called: Mapping[str, int]  # releases by tool; one never released is absent
    answered: Mapping[str, int]  # results that were no error, by tool
    tool: str = ""
    effect: str = ""
    args: Any = None
    caller_name: str = ""


Getter = Callable[[Situation], Any]

_T = cel.Type
_COUNTS = ("called", "answered")
_OF_A_CALL = ("args", "tool", "effect", "caller_name")
_LOOPS = frozenset(("all", "exists", "exists_one", "map", "filter"))
_PLAIN: Mapping[str, tuple[cel.Type, Getter]] = {
    "tool": (_T.STRING, lambda seen: seen.tool),
    "effect": (_T.STRING, lambda seen: seen.effect),
    "agent": (_T.STRING, lambda seen: seen.agent),
    "stage": (_T.STRING, lambda seen: seen.stage),
    "caller": (_T.STRING, lambda seen: seen.caller),
    "caller_name": (_T.STRING, lambda seen: seen.caller_name),
    "tainted": (_T.BOOL, lambda seen: seen.tainted),
    "labels": (_T.List(_T.STRING), lambda seen: list(seen.labels)),
    "now": (_T.TIMESTAMP, lambda seen: datetime.fromtimestamp(seen.now_ms / 1000, UTC)),
    # Money is untyped so that it compares with 2 as well as with 2.5.
    "spend.cost": (_T.DYN, lambda seen: seen.spend["cost_micros"] / 1e6),
    "spend.held": (_T.DYN, lambda seen: seen.spend["held_micros"] / 1e6),
    "spend.tokens": (_T.INT, lambda seen: seen.spend["tokens"]),
    "spend.turns": (_T.INT, lambda seen: seen.spend["turns"]),
    "spend.calls": (_T.INT, lambda seen: seen.spend["calls"]),
    "spend.steps": (_T.INT, lambda seen: seen.spend["steps"]),
}
VARIABLES: Mapping[str, cel.Type] = {
    "args": _T.DYN,
    **dict.fromkeys(_COUNTS, _T.Map(_T.STRING, _T.INT)),
    **{name: kind for name, (kind, _) in _PLAIN.items()},
}
_KNOWN = (*VARIABLES, "contains", "startsWith", "endsWith", "matches", "size", "lowerAscii")
_ROOTS = frozenset(name.partition(".")[0] for name in VARIABLES)
_TYPE_ERROR = "type error in the condition: "
# The type checker refuses mixed types in these, though evaluation takes them.
_CHECKER_ONLY = re.compile(r"overload for '(_==_|_!=_|@in|_\?_:_|or|orValue)'")


class Condition:
    __slots__ = ("_getters", "_program", "readings", "source")

    def __init__(self, source: str, program: cel.Expression, tools: Collection[str]) -> None:
        words = expressions.tokens(source)
        loops = any(word.text in _LOOPS for word in words)
        self.source = source
        self.readings = tuple(expressions.readings(words, _ROOTS))
        self._program = program
        self._getters = tuple(_getters(self.readings, tools, loops).items())

    def holds(self, situation: Situation) -> bool | None:
        """None where evaluation fails."""
        try:
            data = {name: get(situation) for name, get in self._getters}
            answer = self._program.eval(data=data).value()
        except RuntimeError:  # CEL raises this past its 10,000 iterations.
            return None
        return answer if type(answer) is bool else None

    def keys_of(self, *variables: str) -> list[Reading]:
        """The mentions of these variables that name a key."""
        return [each for each in self.readings if each.variable in variables and each.path]


class Screen:
    """The conditions on one tool, joined by `||`, since most calls meet none of them."""

    def __init__(self, conditions: Collection[Condition], tools: Collection[str]) -> None:
        self._conditions = frozenset(conditions)
        self._source = " || ".join(f"({each.source}\n)" for each in conditions)
        self._tools = tools

    def cleared(self, situation: Situation) -> Collection[Condition]:
        """Conditions that are known to be false. CEL's `||` is false only if each operand is."""
        return self._conditions if self._any and self._any.holds(situation) is False else ()

    @cached_property
    def _any(self) -> Condition | None:
        joined = Node("", 1, 1, self._source, problems=[])  # past CEL's limits, it clears nothing
        return read_condition(joined, self._tools, of_call=True)


def _getters(
    readings: tuple[Reading, ...], tools: Collection[str], loops: bool
) -> dict[str, Getter]:
    """How to build each variable that the expression mentions, and no more of it than it reads."""
    getters: dict[str, Getter] = {}
    for variable in {reading.variable for reading in readings}:
        paths = [reading.path for reading in readings if reading.variable == variable]
        if variable == "args":
            project = Projection(paths, loops)
            getters[variable] = lambda seen, project=project: project(seen.args)  # type: ignore[misc]
        elif variable in _COUNTS:
            getters[variable] = _counter(variable, [p[0] for p in paths] if all(paths) else tools)
        else:
            names = {".".join((variable, *path[:1])) for path in paths} | {variable}
            getters |= {name: _PLAIN[name][1] for name in names & _PLAIN.keys()}
    return getters


def _counter(variable: str, tools: Collection[str]) -> Getter:
    counts, none = operator.attrgetter(variable), dict.fromkeys(tools, 0)
    if len(none) > 8:
        return lambda seen: none | counts(seen)
    return lambda seen: {tool: counts(seen).get(tool, 0) for tool in none}


def is_pattern(literal: str) -> bool:
    """Whether a CEL string literal holds a regular expression."""
    return type(_environment().compile(f"''.matches({literal})").eval().value()) is bool


def evaluates(source: str) -> bool:
    """Whether an expression that reads no variable has a value."""
    try:
        return bool(_environment().compile(source).eval().type() != _T.ERROR)
    except RuntimeError:
        return False


def type_errors(condition: Condition, arguments: Mapping[str, str]) -> list[tuple[int, str]]:
    """What must fail when `args` is an object whose arguments have these JSON Schema types.

    JSON has one kind of number, so an error counts only if it is one for both of CEL's kinds.
    """
    words = expressions.with_json_numbers(expressions.tokens(condition.source))
    rewritten = " ".join(word.text for word in words)
    typed = tuple(sorted(arguments.items()))
    found: list[dict[int, str]] = []
    for whole in (True, False):
        try:
            _environment(typed, whole).compile(rewritten)
        except RuntimeError as problem:
            found.append(dict(_problems(problem, rewritten)))
        else:
            return []
    return [
        (_written_at(words, offset), _explained(message)[0].removeprefix(_TYPE_ERROR))
        for offset, message in found[0].items()
        if offset in found[1] and not _CHECKER_ONLY.search(message)
    ]


def read_condition(node: Node, tools: Collection[str], *, of_call: bool) -> Condition | None:
    source = node.text()
    if source is None:
        return None
    if len(source) > MAX_LENGTH:
        node.error(f"a condition has at most {MAX_LENGTH} characters", "split it into rules")
        return None
    program = _compile(node, source)
    if program is None:
        return None
    condition = Condition(source, program, tools)
    for reading in condition.readings:
        if not of_call and reading.variable in _OF_A_CALL:
            message = f"a stage's condition sees no call, so it has no {reading.variable!r}"
            node.at(reading.offset).error(message, "use `called` or `answered`, or write a rule")
    for reading in condition.keys_of(*_COUNTS):
        if (name := reading.path[0]) not in tools:
            hint = nearest(name, tools, "declared tool")
            node.at(reading.offset).error(f"tool {quoted(name)} {UNDECLARED}", hint)
    return condition


def _compile(node: Node, source: str) -> cel.Expression | None:
    words = expressions.tokens(source)
    try:
        _environment().compile(source, disable_check=True)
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
        program = _environment().compile(rewritten)
    except RuntimeError as problem:
        for offset, message in _problems(problem, rewritten):
            node.at(_written_at(words, offset)).error(*_explained(message))
        return None
    if program.return_type() not in (_T.BOOL, _T.DYN):
        kind = program.return_type().name().lower()
        node.error(f"the condition gives {kind}, not true or false", "compare it with something")
        return None
    return program


def _problems(problem: RuntimeError, text: str) -> Iterator[tuple[int, str]]:
    found = re.findall(r"ERROR: <input>:(\d+):(\d+): (?:Syntax error: )?(.*)", str(problem))
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for line, column, message in found or [("1", "1", str(problem).partition("\n")[0])]:
        yield starts[int(line) - 1] + int(column) - 1, message


def _written_at(words: list[Token], offset: int) -> int:
    ends = list(accumulate(len(word.text) + 1 for word in words))
    return words[min(bisect_right(ends, offset), len(words) - 1)].offset


def _explained(message: str) -> tuple[str, str]:
    for sign, function in (*expressions.OPERATORS.items(), ("double", expressions.DOUBLE)):
        message = message.replace(function, sign)
    if unknown := re.match("undeclared reference to '([^']*)'", message):
        name = unknown[1] if unknown[1].startswith("spend") else unknown[1].partition(".")[0]
        return f"the condition has no {quoted(name)}", nearest(name, _KNOWN, "name")
    if mismatch := re.match(r"found no matching overload for '(.*)' applied to '(.*)'", message):
        message = f"{mismatch[1].strip('_@')!r} does not apply to {mismatch[2]}"
    return f"{_TYPE_ERROR}{message}", "see the types in the policy reference"


def _finite(compute: Callable[..., Any]) -> Callable[..., Any]:
    """NaN compares as false with everything, which would let a call pass a limit."""

    def checked(*operands: Any) -> Any:
        number = compute(*operands)
        if not isfinite(number):
            raise ValueError("not a finite number")
        return number

    return checked


def _divide(dividend: float, divisor: float) -> float:
    """A whole quotient is an int, so that functions such as `substring` take it."""
    quotient = dividend / divisor
    return int(quotient) if quotient.is_integer() and abs(quotient) < 2**53 else quotient


def _modulo(dividend: float, divisor: float) -> float:
    """As in CEL, and unlike Python, the remainder has the sign of the dividend."""
    if type(dividend) is int and type(divisor) is int:
        return abs(dividend) % abs(divisor) * (-1 if dividend < 0 else 1)
    return fmod(dividend, divisor)


def _arithmetic() -> Iterator[cel.FunctionDecl]:
    numbers = [(_T.DYN, *pair) for pair in product((_T.INT, _T.DOUBLE), repeat=2)]
    times = [(_T.TIMESTAMP, _T.TIMESTAMP, _T.DURATION), (_T.DURATION,) * 3]
    joins = [(_T.STRING,) * 3, (_T.LIST,) * 3, (_T.TIMESTAMP, _T.DURATION, _T.TIMESTAMP)]
    between = (_T.DURATION, _T.TIMESTAMP, _T.TIMESTAMP)
    names = expressions.OPERATORS
    functions: list[tuple[str, Callable[..., Any], list[Any], list[Any]]] = [
        (names["+"], operator.add, numbers, times + joins),
        (names["-"], operator.sub, numbers, [*times, between]),
        (names["*"], operator.mul, numbers, []),
        (names["/"], _divide, numbers, []),
        (names["%"], _modulo, numbers, [(_T.UINT,) * 3]),
        (expressions.DOUBLE, float, [(_T.DYN, of) for of in (_T.INT, _T.DOUBLE, _T.STRING)], []),
    ]
    for name, compute, numeric, others in functions:
        forms = [(form, _finite(compute)) for form in numeric] + [(f, compute) for f in others]
        overloads = [
            cel.Overload(f"{name}{number}", gives, list(takes), impl=impl)
            for number, ((gives, *takes), impl) in enumerate(forms)
        ]
        yield cel.FunctionDecl(name, overloads)


def _typed_arguments(arguments: tuple[tuple[str, str], ...], whole: bool) -> dict[str, cel.Type]:
    number, an_object = _T.INT if whole else _T.DOUBLE, _T.Map(_T.STRING, _T.DYN)
    types = {"string": _T.STRING, "boolean": _T.BOOL, "array": _T.LIST, "object": an_object}
    types |= {"number": number, "integer": number}
    return {"args": an_object} | {f"args.{name}": types.get(of, _T.DYN) for name, of in arguments}


@lru_cache(maxsize=64)
def _environment(
    arguments: tuple[tuple[str, str], ...] | None = None, whole: bool = True
) -> cel.Env:
    """With `arguments`, it is only for `type_errors`: nothing that it compiles is evaluated."""
    variables = {**VARIABLES, **({} if arguments is None else _typed_arguments(arguments, whole))}
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional()]
    return cel.NewEnv(variables=variables, extensions=extensions, functions=list(_arithmetic()))
