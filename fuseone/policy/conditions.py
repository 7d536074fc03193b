"""Authors' conditions, written in CEL: checked when a pack loads, and bounded when they run."""

import fnmatch
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import Any, Protocol

from cel_expr_python import cel  # type: ignore[import-untyped]

from fuseone.policy import expressions, functions
from fuseone.policy.amounts import Units
from fuseone.policy.diagnostics import UNDECLARED, nearest, quoted
from fuseone.policy.expressions import Reading
from fuseone.policy.functions import Evaluation, RunContent, UnreadableError
from fuseone.policy.globs import is_glob, select
from fuseone.policy.nodes import Node
from fuseone.policy.programs import FAILED, Program, compile_program, new_environment, value_of
from fuseone.policy.projection import Projection, member_at

DETECTABLE = ("secret", "card", "iban", "email", "link")


@dataclass(frozen=True, slots=True)
class ConditionContext:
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
    content: RunContent | None = None  # without it, the context is empty and there is no record


class GivesRecords(Protocol):
    @property
    def record_kinds(self) -> Collection[str]: ...


Tools = Mapping[str, GivesRecords]
Getter = Callable[[ConditionContext], Any]

_T = cel.Type
_COUNTS = ("called", "answered")
_OF_A_CALL = ("args", "tool", "effect", "caller_name")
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
    "context": _T.DYN,
    **dict.fromkeys(_COUNTS, _T.Map(_T.STRING, _T.INT)),
    **{name: kind for name, (kind, _) in _PLAIN.items()},
}
_METHODS = ("contains", "startsWith", "endsWith", "matches", "size", "lowerAscii")
_KNOWN = (*VARIABLES, *functions.NAMES, *_METHODS)
_ROOTS = frozenset(name.partition(".")[0] for name in VARIABLES)


class Condition:
    """A compiled expression. Most give true or false; those of a limit give a key or an amount."""

    __slots__ = (
        "_field",
        "_getters",
        "_program",
        "_projections",
        "_stateful",
        "gives_money",
        "readings",
        "records",
        "source",
    )

    def __init__(self, source: str, program: Program, tools: Collection[str]) -> None:
        words = expressions.tokens(source)
        loops = expressions.has_loops(words)
        self.source = source
        self.readings = tuple(expressions.readings(words, _ROOTS))
        self._program = program
        self._getters = tuple(_getters(self.readings, tools, loops).items())
        self.records = tuple(expressions.calls(words, "record"))
        self.gives_money = Units(words).unit == "money"  # so its value is millionths
        self._projections = _record_projections(self.records, loops)
        detects = any(expressions.calls(words, "detects"))
        self._stateful = bool(self.records) or detects or not program.is_linear
        # A limit's key or amount is usually one field, which needs no call into CEL.
        is_field = re.fullmatch(r"(args|context)(\.\w+)+", source.strip())
        self._field = source.strip().split(".") if is_field else ()

    def holds(self, situation: ConditionContext) -> bool | None:
        """None where evaluation fails."""
        answer = self.value(situation)
        return answer if type(answer) is bool else None

    def value(self, situation: ConditionContext) -> Any:
        """FAILED where evaluation fails. If content was the cause, `situation.content` says so."""
        try:
            data = {name: get(situation) for name, get in self._getters}
            if self._field and type(found := member_at(data, self._field)) in (str, int, float):
                return found
            if self._stateful:
                evaluation = Evaluation(situation.content, self._projections)
                answer = self._program.evaluate(data, evaluation)
            else:
                answer = self._program.plain.eval(data=data)
            return value_of(answer)
        except UnreadableError as error:
            if situation.content:
                situation.content.cause = error.cause
        except RuntimeError:  # CEL raises this past its 10,000 iterations.
            pass
        return FAILED

    @property
    def is_constant(self) -> bool:
        return not (self.readings or self.records)

    def keys_of(self, *variables: str) -> list[Reading]:
        """The mentions of these variables that name a key."""
        return [each for each in self.readings if each.variable in variables and each.path]


def _record_projections(
    records: Sequence[expressions.FunctionCall], loops: bool
) -> dict[str, Projection]:
    paths: dict[str, list[tuple[str, ...]]] = {}
    for call in records:
        if kind := call.literal(0):
            paths.setdefault(kind.text, []).extend([] if call.tested else [call.path])
    return {kind: Projection(each, loops) for kind, each in paths.items()}


class Screen:
    """The conditions on one tool, joined by `||`, since most calls meet none of them."""

    def __init__(self, conditions: Collection[Condition], tools: Tools) -> None:
        """A condition that reads records is left out, so that each lookup belongs to one rule."""
        conditions = [each for each in conditions if not each.records]
        self._conditions = frozenset(conditions)
        self._source = " || ".join(f"({each.source}\n)" for each in conditions)
        self._tools = tools

    def cleared(self, situation: ConditionContext) -> Collection[Condition]:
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
        elif variable == "context":
            getters[variable] = _context(Projection(paths, loops))
        elif variable in _COUNTS:
            named = {path[0] for path in paths if path}
            getters[variable] = _counter(variable, named, None if all(paths) else tools)
        else:
            names = {".".join((variable, *path[:1])) for path in paths} | {variable}
            getters |= {name: _PLAIN[name][1] for name in names & _PLAIN.keys()}
    return getters


def _context(project: Projection) -> Getter:
    return lambda seen: project(seen.content.context()) if seen.content else {}


def _counter(variable: str, named: Collection[str], every: Collection[str] | None) -> Getter:
    """`every` is given where the condition may read any tool's count. A glob's count is a sum."""
    counts_of, none = operator.attrgetter(variable), dict.fromkeys(every or (), 0)
    globs = list(filter(is_glob, named))

    def get(seen: ConditionContext) -> dict[str, int]:
        counts = counts_of(seen)
        found = {tool: counts.get(tool, 0) for tool in named}
        if every is not None:
            found = ({seen.tool: 0} if seen.tool else {}) | none | counts | found
        for glob in globs:
            found[glob] = sum(counts[tool] for tool in fnmatch.filter(counts, glob))
        return found

    return get


def is_pattern(literal: str) -> bool:
    """Whether a CEL string literal holds a regular expression."""
    return type(_environment().compile(f"''.matches({literal})").eval().value()) is bool


def evaluates(source: str) -> bool:
    """Whether an expression that reads no variable has a value."""
    try:
        return bool(_environment().compile(source).eval().type() != _T.ERROR)
    except RuntimeError:
        return False


def read_condition(node: Node, tools: Tools, *, of_call: bool) -> Condition | None:
    return read_expression(node, tools, of_call=of_call, boolean=True)


def read_expression(
    node: Node, tools: Tools, *, of_call: bool = True, boolean: bool = False
) -> Condition | None:
    program = compile_program(node, _environment(), lambda name: nearest(name, _KNOWN, "name"))
    if program is None:
        return None
    if boolean and program.plain.return_type() not in (_T.BOOL, _T.DYN):
        kind = program.plain.return_type().name().lower()
        node.error(f"the condition gives {kind}, not true or false", "compare it with something")
        return None
    condition = Condition(str(node.value), program, tools)
    _check_functions(node, condition, tools)
    for reading in condition.readings:
        if not of_call and reading.variable in _OF_A_CALL:
            message = f"a stage's condition sees no call, so it has no {reading.variable!r}"
            node.at(reading.offset).error(message, "use `called` or `answered`, or write a rule")
    for reading in condition.keys_of(*_COUNTS):
        name = reading.path[0]
        if name not in tools and not select([name], tools):
            hint = nearest(name, tools, "declared tool")
            node.at(reading.offset).error(f"tool {quoted(name)} {UNDECLARED}", hint)
    return condition


def _check_functions(node: Node, condition: Condition, tools: Tools) -> None:
    words = expressions.tokens(condition.source)
    for offset in Units(words).mixed:
        message = "money is in millionths, so it cannot be mixed with a plain number"
        node.at(offset).error(message, "put money() around each side once, as in money(5000)")
    for call in expressions.calls(words, "detects"):
        functions.load_detectors()
        what = call.literal(1)
        if what is None or what.text not in DETECTABLE:
            message = f"detects takes one of {', '.join(map(repr, DETECTABLE))}"
            hint = nearest(what.text, DETECTABLE, "value") if what else "write it in quotes"
            node.at((what or call.name).offset).error(message, hint)
    kinds = {k for tool in tools.values() for k in tool.record_kinds} if condition.records else ()
    for call in condition.records:
        kind = call.literal(0)
        if kind is None:
            hint = "write it as record('order', args.order)"
            node.at(call.name.offset).error("the kind of a record is written in quotes", hint)
        elif kind.text not in kinds:
            hint = f"give a tool `records: {{{kind.text}: {{key: it.id}}}}`"
            hint = nearest(kind.text, sorted(kinds), "kind") if kinds else hint
            node.at(kind.offset).error(f"the kind of record {quoted(kind.text)} {UNDECLARED}", hint)


@cache
def _environment() -> cel.Env:
    return new_environment(VARIABLES)
