"""Warnings about a condition that does not fit the schemas of its tools.

`args` is untyped when a condition is compiled. Here it is compiled again with the types on which
all those schemas agree.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from cel_expr_python import cel  # type: ignore[import-untyped]

from fuseone.policy import expressions
from fuseone.policy.conditions import VARIABLES, Condition
from fuseone.policy.diagnostics import nearest, quoted
from fuseone.policy.nodes import Node
from fuseone.policy.programs import new_environment, type_errors

Schemas = Sequence[Node | None]
Types = tuple[tuple[str, str], ...]  # each name with a type, such as `array of string`

_T = cel.Type
# The type checker refuses mixed types in these, though evaluation takes them.
_HARMLESS = re.compile(r"'(\?_:|or|orValue)'|.*\bnull_type\b")
_HAS = re.compile(r"\bhas\s*\(\s*args[\w.\s]*\)")
_COMPARISON = re.compile(r"'(==|!=|in)' does not apply to (.*)")


def lint_argument_types(condition: Condition, node: Node, schemas: Schemas) -> None:
    words = expressions.tokens(condition.source)
    texts = {word.text for word in words}
    if "args" not in texts or "type" in texts:  # with type(), the author tells types apart
        return
    if any(_type_of(schema) not in (None, "object") for schema in schemas):
        return
    paths = {reading.path for reading in condition.keys_of("args")}
    described = {".".join(("args", *path)): _at(schemas, path) for path in paths}
    types = tuple(sorted((name, of) for name, each in described.items() if (of := _agreed(each))))
    # The checker would take `has(args.a)` to have the type that is given to `args.a`.
    source = _HAS.sub(lambda found: "true".ljust(len(found[0])), condition.source)
    # JSON has one kind of number, so an error counts only if it is one for both of CEL's kinds.
    whole, fractional = (type_errors(source, _typed(types, n)) for n in (True, False))
    for offset in whole.keys() & fractional.keys():
        _warn(node.at(offset), whole[offset])
    for name, each in described.items():
        _lint_choices(name, each, words, node)


def _warn(place: Node, problem: str) -> None:
    if _HARMLESS.match(problem):
        return
    if compared := _COMPARISON.match(problem):
        hint = "compare the argument with a value of the type that its schema gives"
        place.warn(f"these are never equal, since their types are {compared[2]}", hint)
    else:
        hint = "read one argument, as in args.query, and mind the type that it has"
        place.warn(
            f"this always fails: {problem}", f"{hint}; a condition that fails blocks the call"
        )


def _lint_choices(name: str, schemas: Schemas, words: list[expressions.Token], node: Node) -> None:
    listed = [schema.get("enum") if schema else None for schema in schemas]
    if not all(each and each.is_list for each in listed):
        return
    choices = [str(item.value) for each in listed if each for item in each.items()]
    for text, offset in expressions.literals(_as_one_word(words, name), name):
        if text not in choices:
            message = f"the schema never lets {name} be {quoted(text)}"
            node.at(offset).warn(message, nearest(text, choices, "value"))


def _as_one_word(words: list[expressions.Token], name: str) -> list[expressions.Token]:
    parts, joined = re.split(r"(\.)", name), []
    for word in words:
        joined.append(word)
        if [each.text for each in joined[-len(parts) :]] == parts:
            joined[-len(parts) :] = [expressions.Token(name, word.offset)]
    return joined


def _at(schemas: Schemas, path: Sequence[str]) -> Schemas:
    for name in path:
        schemas = _members(_members(schemas, "properties"), name)
    return schemas


def _members(nodes: Schemas, key: str) -> Schemas:
    return [node.get(key) if node else None for node in nodes]


def _agreed(schemas: Schemas) -> str | None:
    found = set(map(_type_of, schemas))
    only = found.pop() if len(found) == 1 else None
    items = _agreed(_members(schemas, "items")) if only == "array" else None
    return f"array of {items}" if items else only


def _type_of(schema: Node | None) -> str | None:
    given = schema.get("type") if schema else None
    return None if given is None else str(given.value)


@lru_cache(maxsize=64)
def _typed(types: Types, whole: bool) -> cel.Env:
    typed = {name: _cel_type(of, whole) for name, of in (("args", "object"), *types)}
    return new_environment({**VARIABLES, **typed})


def _cel_type(name: str, whole: bool) -> cel.Type:
    if name.startswith("array of "):
        return _T.List(_cel_type(name.removeprefix("array of "), whole))
    if name in ("number", "integer"):
        return _T.INT if whole else _T.DOUBLE
    simple = {"string": _T.STRING, "boolean": _T.BOOL, "array": _T.LIST}
    return _T.Map(_T.STRING, _T.DYN) if name == "object" else simple.get(name, _T.DYN)
