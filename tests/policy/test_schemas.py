"""Arguments are checked in bounded work, whatever the schema and the model make of each other."""

import json

import pytest

from tests.support.in_memory import policy_of, run_under

SELF = {"$ref": "#/$defs/filter"}
TEXT = {"type": "string"}
BACKTRACKING = r"^(a|aa)+\1b$"


def asks(schema, arguments):
    pack = json.dumps({"tools": {"t": {"effect": "read", "schema": schema}}})
    return run_under(policy_of(pack)).asks("t", arguments)


def filters(definition):
    return {"properties": {"q": TEXT, "filter": SELF}, "$defs": {"filter": definition}}


def operator(name):
    properties = {"args": {"type": "array", "items": SELF}, "op": {"const": name}}
    return {"type": "object", "properties": properties}


def nested(leaf, depth=45):
    for _ in range(depth):
        leaf = {"args": [leaf], "op": "not"}
    return {"q": "fine", "filter": leaf}


BRANCHES = [operator("and"), operator("or"), operator("not"), TEXT]
RECURSIVE = {
    "anyOf": {"anyOf": BRANCHES},
    "oneOf": {"oneOf": BRANCHES},
    "allOf": {"if": TEXT, "else": {"allOf": [operator("not")] * 3}},
    "unevaluated": {"anyOf": BRANCHES, "unevaluatedProperties": False},
}


@pytest.mark.parametrize("kind", RECURSIVE)
def test_a_recursive_schema_is_answered_at_any_depth(kind):
    schema = filters(RECURSIVE[kind])
    refused = asks(schema, nested(7))

    assert asks(schema, nested("a")).verdict == "allow"
    assert (refused.code, refused.argument) == ("invalid_arguments", "filter")


def test_a_missing_argument_is_named_where_the_schema_branches():
    schema = {**filters({"anyOf": BRANCHES}), "required": ["q"]}

    assert asks(schema, {"filter": "a"}).argument == "q"


def doubling(levels, leaf=TEXT):
    def twice(level):
        below = {"$ref": f"#/$defs/d{level + 1}"}
        return {"anyOf": [below, {**below, "title": "again"}]}

    definitions = {f"d{level}": twice(level) for level in range(levels)}
    return {"$ref": "#/$defs/d0", "$defs": {**definitions, f"d{levels}": leaf}}


COSTLY = {
    "references that double": (doubling(40), lambda much: 1 if much else "a"),
    "references that double under an $id": (
        {"$ref": "urn:inner", "$defs": {"inner": {"$id": "urn:inner", **doubling(40)}}},
        lambda much: 1 if much else "a",
    ),
    "dynamic references that double": (
        json.loads(json.dumps(doubling(40)).replace("$ref", "$dynamicRef")),
        lambda much: 1 if much else "a",
    ),
    "many keys that backtrack": (
        {"patternProperties": {BACKTRACKING: TEXT}},
        lambda much: {"a" * 40 + str(n): "" for n in range(1000 if much else 2)},
    ),
    "one key that backtracks, behind references that double": (
        doubling(8, {"patternProperties": {BACKTRACKING: TEXT, "^z": False}}),
        lambda much: {"a" * 40: "", **({"z": 1} if much else {})},
    ),
    "a search that looks ahead": (
        {"pattern": "(?=a)a*b"},
        lambda much: "a" * 10 ** (1 + 5 * much) + "b",
    ),
    "many texts that backtrack": (
        {"items": {"not": {"pattern": BACKTRACKING}}},
        lambda much: ["a" * 40] * (1000 if much else 2),
    ),
    "long numbers": (
        {"items": {"multipleOf": 0.01}},
        lambda much: [10**3999] * (500 if much else 2),
    ),
}


@pytest.mark.parametrize("kind", COSTLY)
def test_what_would_take_too_long_is_blocked_and_says_so(kind):
    schema, arguments = COSTLY[kind]
    blocked = asks(schema, arguments(True))

    assert (blocked.verdict, blocked.code) == ("block", "arguments_too_complex")
    assert asks(schema, arguments(False)).verdict == "allow"


def test_metering_changes_no_answer():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {
            "id": {"$ref": "#/definitions/text", "type": "number"},  # draft 7 ignores the sibling
            "kind": {"const": {"$ref": "#/definitions/text"}},
            "name": {"pattern": "^(?!admin)"},
            "price": {"multipleOf": 0.01},
        },
        "definitions": {"text": TEXT},
    }
    good = {"id": "a", "kind": {"$ref": "#/definitions/text"}, "name": "kim", "price": 19.99}

    assert asks(schema, good).verdict == "allow"
    for name, wrong in {"id": 1, "kind": "a", "name": "admin", "price": 0.001}.items():
        assert asks(schema, good | {name: wrong}).argument == name


def test_ordinary_keys_cost_little_under_a_pattern_that_looks_ahead():
    labels = {"patternProperties": {"^(?!x-)": TEXT}, "additionalProperties": {"type": "number"}}
    good = {f"k{n}": "a" for n in range(1000)} | {f"x-{n}": n for n in range(1000)}

    assert asks(labels, good).verdict == "allow"
    assert asks(labels, good | {"x-a": "a"}).code == "invalid_arguments"


@pytest.mark.parametrize(
    ("draft", "id"),
    [
        ("https://json-schema.org/draft/2020-12/schema", "$id"),
        ("http://json-schema.org/draft-07/schema#", "$id"),
        ("http://json-schema.org/draft-04/schema#", "id"),
    ],
)
def test_a_reference_under_an_id_keeps_its_meaning(draft, id):
    own = {"properties": {"v": {"$ref": "#/definitions/v"}}}
    inner = {id: "urn:inner", **own, "definitions": {"v": {"type": "number"}}}
    properties = {"inner": inner, "outer": {**own, "title": "no id"}}
    schema = {"$schema": draft, "properties": properties, "definitions": {"v": TEXT}}

    assert asks(schema, {"inner": {"v": 1}, "outer": {"v": "a"}}).verdict == "allow"
    assert asks(schema, {"inner": {"v": "a"}}).argument == "inner"
    assert asks(schema, {"outer": {"v": 1}}).argument == "outer"


def test_a_dynamic_reference_keeps_its_meaning():
    items = {"$dynamicRef": "#item"}
    any_list = {"$id": "urn:list", "items": items, "$defs": {"i": {"$dynamicAnchor": "item"}}}
    definitions = {"list": any_list, "text": {"$dynamicAnchor": "item", **TEXT}}
    schema = {"$id": "urn:texts", "$ref": "urn:list", "$defs": definitions}

    assert [asks(schema, [item]).verdict for item in ("a", 1)] == ["allow", "block"]
