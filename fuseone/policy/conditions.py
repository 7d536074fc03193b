"""Authors' conditions, written in CEL: checked when a pack loads, and bounded when they run."""

import fnmatch
import operator
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any, Protocol

from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_optional, ext_strings  # type: ignore[import-untyped]

from fuseone.policy import arithmetic, expressions, functions
from fuseone.policy.amounts import Units
from fuseone.policy.diagnostics import UNDECLARED, nearest, quoted
from fuseone.policy.expressions import Reading, Token
from fuseone.policy.functions import Evaluation, RunContent, UnreadableError, key_text
from fuseone.policy.globs import is_glob, select
from fuseone.policy.nodes import Node
from fuseone.policy.projection import Projection

MAX_LENGTH = 20_000
DETECTABLE = ("secret", "card", "iban", "email", "link")
FAILED: Any = object()  # the value of an expression that cannot be evaluated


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
    content: RunContent | None = None  # without it, the context is empty and there is no record


class GivesRecords(Protocol):
    @property
    def record_kinds(self) -> Collection[str]: ...


Tools = Mapping[str, GivesRecords]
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
    "context": _T.DYN,
    **dict.fromkeys(_COUNTS, _T.Map(_T.STRING, _T.INT)),
    **{name: kind for name, (kind, _) in _PLAIN.items()},
}
_METHODS = ("contains", "startsWith", "endsWith", "matches", "size", "lowerAscii")
_KNOWN = (*VARIABLES, *functions.NAMES, *_METHODS)
_ROOTS = frozenset(name.partition(".")[0] for name in VARIABLES)
_KEY_HINT = "a key sees `it`, the record, and `args`, as in it.id"
_TYPE_ERROR = "type error in the condition: "
# The type checker refuses mixed types in these, though evaluation takes them.
_CHECKER_ONLY = re.compile(r"overload for '(_==_|_!=_|@in|_\?_:_|or|orValue)'")


class Condition:
    """A compiled expression. Most give true or false; those of a limit give a key or an amount."""

    __slots__ = (
        "_getters",
        "_program",
        "_projections",
        "_stateful",
        "gives_money",
        "readings",
        "records",
        "source",
    )

    def __init__(self, source: str, program: cel.Expression, tools: Collection[str]) -> None:
        words = expressions.tokens(source)
        loops = any(word.text in _LOOPS for word in words)
        self.source = source
        self.readings = tuple(expressions.readings(words, _ROOTS))
        self._program = program
        self._getters = tuple(_getters(self.readings, tools, loops).items())
        self.records = tuple(expressions.calls(words, "record"))
        self.gives_money = Units(words).unit == "money"  # so its value is millionths
        self._projections = _record_projections(self.records, loops)
        self._stateful = bool(self.records) or any(expressions.calls(words, "detects"))

    def holds(self, situation: Situation) -> bool | None:
        """None where evaluation fails."""
        answer = self.value(situation)
        return answer if type(answer) is bool else None

    def value(self, situation: Situation) -> Any:
        """FAILED where evaluation fails. If content was the cause, `situation.content` says so."""
        try:
            data = {name: get(situation) for name, get in self._getters}
            if self._stateful:
                evaluation = Evaluation(situation.content, self._projections)
                answer = evaluation.run(lambda: self._program.eval(data=data))
            else:
                answer = self._program.eval(data=data)
            return _plain(answer)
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


def _plain(answer: cel.Value) -> Any:
    value = answer.value()
    return FAILED if type(value) is str and answer.type() == _T.ERROR else value


def _record_projections(
    records: Sequence[expressions.FunctionCall], loops: bool
) -> dict[str, Projection]:
    paths: dict[str, list[tuple[str, ...]]] = {}
    for call in records:
        if kind := call.literal(0):
            paths.setdefault(kind.text, []).extend([] if call.tested else [call.path])
    return {kind: Projection(each, loops) for kind, each in paths.items()}


class RecordKey:
    """An expression over `it`, a record, and `args`, which gives the record's key."""

    __slots__ = ("_path", "_program", "_project", "reads_arguments", "reads_record", "source")

    def __init__(self, source: str, program: cel.Expression) -> None:
        words = expressions.tokens(source)
        loops = any(word.text in _LOOPS for word in words)
        readings = list(expressions.readings(words, frozenset(("it", "args"))))
        paths = {name: [r.path for r in readings if r.variable == name] for name in ("it", "args")}
        self.reads_record, self.reads_arguments = bool(paths["it"]), bool(paths["args"])
        self._program = program
        self._project = {name: Projection(each, loops) for name, each in paths.items()}
        # The usual key is one field of the record, which needs no call into CEL for each.
        simple = re.fullmatch(r"it(\.\w+)*", source.strip())
        self._path = paths["it"][0] if simple else None
        self.source = source

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RecordKey) and other.source == self.source

    def __hash__(self) -> int:
        return hash(self.source)

    def of_each(self, records: Sequence[Any], arguments: Any) -> list[str | None]:
        """None for a record on which the expression fails, or gives no text or number."""
        args = self._project["args"](arguments) if self.reads_arguments else None
        keys = (self._value(record, args) for record in records)
        return [key_text(key) if type(key) in (str, int, float, bool) else None for key in keys]

    def _value(self, record: Any, args: Any) -> Any:
        if self._path is not None:
            for member in self._path:
                record = record.get(member) if type(record) is dict else None
            return record
        try:
            it = self._project["it"](record) if self.reads_record else None
            return _plain(self._program.eval(data={"it": it, "args": args}))
        except RuntimeError:
            return FAILED


class Screen:
    """The conditions on one tool, joined by `||`, since most calls meet none of them."""

    def __init__(self, conditions: Collection[Condition], tools: Tools) -> None:
        """A condition that reads records is left out, so that each lookup belongs to one rule."""
        conditions = [each for each in conditions if not each.records]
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

    def get(seen: Situation) -> dict[str, int]:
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


def read_condition(node: Node, tools: Tools, *, of_call: bool) -> Condition | None:
    return read_expression(node, tools, of_call=of_call, boolean=True)


def read_expression(
    node: Node, tools: Tools, *, of_call: bool = True, boolean: bool = False
) -> Condition | None:
    program = _compile(node, _environment())
    if program is None:
        return None
    if boolean and program.return_type() not in (_T.BOOL, _T.DYN):
        kind = program.return_type().name().lower()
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


def read_record_key(node: Node) -> RecordKey | None:
    words = expressions.tokens(node.text() or "")
    for word, following in pairwise(words):
        if word.text in ("record", "detects") and following.text == "(":
            node.at(word.offset).error(f"a key cannot use {word.text}", _KEY_HINT)
            return None
    program = _compile(node, _key_environment(), _KEY_HINT)
    return program and RecordKey(str(node.value), program)


def _compile(node: Node, environment: cel.Env, unknown_hint: str = "") -> cel.Expression | None:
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
            node.at(_written_at(words, offset)).error(*_explained(message, unknown_hint))
        return None


def _problems(problem: RuntimeError, text: str) -> Iterator[tuple[int, str]]:
    found = re.findall(r"ERROR: <input>:(\d+):(\d+): (?:Syntax error: )?(.*)", str(problem))
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for line, column, message in found or [("1", "1", str(problem).partition("\n")[0])]:
        yield starts[int(line) - 1] + int(column) - 1, message


def _written_at(words: list[Token], offset: int) -> int:
    ends = list(accumulate(len(word.text) + 1 for word in words))
    return words[min(bisect_right(ends, offset), len(words) - 1)].offset


def _explained(message: str, unknown_hint: str = "") -> tuple[str, str]:
    for sign, function in (*expressions.OPERATORS.items(), ("double", expressions.DOUBLE)):
        message = message.replace(function, sign)
    if unknown := re.match("undeclared reference to '([^']*)'", message):
        name = unknown[1] if unknown[1].startswith("spend") else unknown[1].partition(".")[0]
        return f"the condition has no {quoted(name)}", unknown_hint or nearest(name, _KNOWN, "name")
    if mismatch := re.match(r"found no matching overload for '(.*)' applied to '(.*)'", message):
        message = f"{mismatch[1].strip('_@')!r} does not apply to {mismatch[2]}"
    return f"{_TYPE_ERROR}{message}", "see the types in the policy reference"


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
    return _new_environment(variables)


@cache
def _key_environment() -> cel.Env:
    return _new_environment({"it": _T.DYN, "args": _T.DYN})


def _new_environment(variables: Mapping[str, cel.Type]) -> cel.Env:
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional()]
    declared = [*arithmetic.declarations(), *functions.declarations()]
    return cel.NewEnv(variables=variables, extensions=extensions, functions=declared)
