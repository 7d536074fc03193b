"""`records`: how a tool's result gives the records that conditions look up by kind and key."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]

from fuseone.policy import expressions
from fuseone.policy.diagnostics import quoted
from fuseone.policy.editor_schema import mapping_of, object_with, one_or_more
from fuseone.policy.functions import Evaluation, UnreadableError, key_text
from fuseone.policy.nodes import Node
from fuseone.policy.programs import FAILED, Program, compile_program, new_environment, value_of
from fuseone.policy.projection import Projection, member_at
from fuseone.trail.effort import spend

KIND = "[a-z][a-z0-9_]{0,63}"

_KEY_HINT = "a key sees `it`, the record, and `args`, as in it.id"
_SOURCE_KEYS = {
    "key": {"type": "string", "description": "CEL over `it`, the record, and `args`."},
    "within": {"type": "string", "description": "The dotted path from the result to its records."},
}
SCHEMA: dict[str, Any] = {
    **mapping_of(one_or_more(object_with(_SOURCE_KEYS, "key"))),
    "propertyNames": {"pattern": f"^{KIND}$"},
}


class RecordKey:
    """An expression over `it`, a record, and `args`, which gives the record's key."""

    __slots__ = ("_path", "_program", "_project", "reads_arguments", "reads_record", "source")

    def __init__(self, source: str, program: Program) -> None:
        words = expressions.tokens(source)
        loops = expressions.has_loops(words)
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
            return member_at(record, self._path)
        try:
            it = self._project["it"](record) if self.reads_record else None
            spend(20)
            return value_of(self._program.evaluate({"it": it, "args": args}, Evaluation(None, {})))
        except (RuntimeError, UnreadableError):
            return FAILED


@dataclass(frozen=True, slots=True)
class RecordSource:
    kind: str
    key: RecordKey | None  # absent only in a pack with errors
    within: tuple[str, ...]


def read_records(node: Node) -> tuple[RecordSource, ...]:
    sources = []
    for kind, given in node.entries():
        if not re.fullmatch(KIND, kind):
            hint = "write one lower-case word, such as order or gift_card"
            given.key.error(f"{quoted(kind)} is not a kind of record", hint)
        sources += [_source(kind, each) for each in (given.items() if given.is_list else [given])]
    return tuple(sources)


def _source(kind: str, node: Node) -> RecordSource:
    key, within = node.get("key"), node.get("within")
    if node.is_mapping:
        node.allow_keys(_SOURCE_KEYS)
    if key is None:
        node.key.error("a record needs a 'key'", f"write it as {kind}: {{key: it.id}}")
    path = within.text() if within else None
    expression = _read_key(key) if key else None
    return RecordSource(kind, expression, tuple(path.split(".")) if path else ())


def _read_key(node: Node) -> RecordKey | None:
    words = expressions.tokens(node.text() or "")
    for word, following in pairwise(words):
        if word.text in ("record", "detects") and following.text == "(":
            node.at(word.offset).error(f"a key cannot use {word.text}", _KEY_HINT)
            return None
    program = compile_program(node, _environment(), lambda _: _KEY_HINT)
    return RecordKey(str(node.value), program) if program else None


@cache
def _environment() -> cel.Env:
    return new_environment({"it": cel.Type.DYN, "args": cel.Type.DYN})


def check_origins(tools: Iterable[tuple[str, Node]], external: Mapping[str, bool]) -> None:
    """If strangers could write a record of a kind, they could replace a trusted one."""
    first: dict[str, str] = {}
    for name, node in tools:
        records = node.get("records")
        for kind, given in records.entries() if records and records.is_mapping else ():
            other = first.setdefault(kind, name)
            if external[other] != external[name]:
                outside, own = (name, other) if external[name] else (other, name)
                given.key.error(
                    f"records of the kind {quoted(kind)} come from the external tool "
                    f"{quoted(outside)} and also from {quoted(own)}",
                    "outside content could replace a trusted record: give each its own kind",
                )
