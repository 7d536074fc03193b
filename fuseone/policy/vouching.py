"""Which values a tool needs vouched for, and which its result vouches for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from fuseone.policy.diagnostics import nearest, quoted
from fuseone.policy.editor_schema import FLAG, TEXT, mapping_of, object_with, one_or_more
from fuseone.policy.fences import by_argument, main_value, read_argument
from fuseone.policy.nodes import Node
from fuseone.policy.shapes import SHAPES

Source = Literal["input", "created", "record"]

SECRETS = "secrets"  # the label that ends vouching in a run

_SOURCES: tuple[Source, ...] = ("input", "created", "record")
_RESULT_SOURCES = _SOURCES[1:]
_MATCHES = ("whole", "host")
_KIND = "[a-z][a-z0-9_]*"


_TARGET_KEYS = {
    "kind": TEXT,
    "from": one_or_more({"enum": list(_SOURCES)}),
    "field": TEXT,
    "match": {"enum": list(_MATCHES)},
}
_NEEDS_KEYS = {
    "targets": mapping_of({"anyOf": [TEXT, object_with(_TARGET_KEYS, "kind")]}),
    "title": TEXT,
    "free": one_or_more(TEXT),
}
_VOUCHER_KEYS = {
    "kind": TEXT,
    "field": TEXT,
    "as": {"enum": list(_RESULT_SOURCES)},
    "within": TEXT,
    "where": {"type": "object"},
    "json": FLAG,
    "prose": FLAG,
}

VOUCHING_KEYS: dict[str, dict[str, Any]] = {
    "if_vouched": {
        **object_with(_NEEDS_KEYS),
        "description": "Lets a call pass the taint check where its targets are vouched for.",
    },
    "vouches_for": {
        "type": "array",
        "items": object_with(_VOUCHER_KEYS, "kind", "field"),
        "description": "The fields of the result that outsiders cannot write.",
    },
}


@dataclass(frozen=True, slots=True)
class Target:
    """An argument that names a destination, or the thing acted on."""

    kind: str
    sources: tuple[Source, ...]
    field: str | None  # where the argument holds objects: the member that names it
    by_host: bool = False  # any URL on the host and port of one in the input will do


@dataclass(frozen=True, slots=True)
class Needs:
    targets: Mapping[str, Target]
    title: str | None  # the argument that the input must quote, in a call with no target
    free: frozenset[str] = frozenset()  # the arguments that may hold any link


@dataclass(frozen=True, slots=True)
class Voucher:
    """A field of a result that outsiders cannot write."""

    kind: str
    source: Source
    field: tuple[str, ...]
    within: tuple[str, ...]  # the way from the result to its records
    where: Mapping[str, str]
    json: bool = False  # the result may be JSON inside a string or an MCP text block
    prose: bool = False  # the field is text, in which values are found as they are in the input


@dataclass(frozen=True, slots=True)
class Vouching:
    needs: Needs | None
    vouchers: tuple[Voucher, ...]


def read_vouching(tool: Node) -> Vouching | None:
    needs, listed = tool.get("if_vouched"), tool.get("vouches_for")
    if needs is None and listed is None:
        return None
    vouchers = [_read_voucher(tool, node) for node in (listed.items() if listed else [])]
    return Vouching(_read_needs(tool, needs) if needs else None, tuple(filter(None, vouchers)))


def _effect_of(tool: Node) -> str:
    effect = tool.get("effect")
    return str(effect.value).strip().lower() if effect else ""


def _read_needs(tool: Node, node: Node) -> Needs | None:
    node.allow_keys(_NEEDS_KEYS)
    if (effect := _effect_of(tool)) in ("destructive", "financial"):
        hint = "what cannot be undone needs a person, or a grant"
        node.key.error(f"a {effect} tool cannot be vouched for", hint)
    title, free = node.get("title"), node.get("free")
    needs = Needs(
        by_argument(tool, node.get("targets"), _read_target),
        read_argument(tool, title) if title else None,
        frozenset(filter(None, (read_argument(tool, n) for n in (free.items() if free else ())))),
    )
    if needs.targets or needs.title:
        return needs
    hint = "add `targets: {ARGUMENT: KIND}`, or `title: ARGUMENT`"
    node.key.error("'if_vouched' names nothing to be vouched for", hint)
    return None


def _read_kind(node: Node | None) -> str:
    kind = (node.text() or "").lower() if node else ""
    if node and kind and not re.fullmatch(_KIND, kind):
        node.error(f"{quoted(kind)} is not a kind", "write one word, such as email or ticket")
    return kind


def _read_target(node: Node) -> Target:
    kind = _read_kind(main_value(node, "kind", "from", "field", "match"))
    listed, field = node.get("from"), node.get("field")
    # Unless the author says more, only what no stranger had a hand in.
    sources: list[Source] = ["input", "created"] if kind in SHAPES else ["created"]
    if listed:
        sources = [source for item in listed.items() if (source := item.choice(_SOURCES))]
        if kind and "input" in sources and kind not in SHAPES:
            hint = f"an id never comes from prose; {nearest(kind, SHAPES, 'kind that does')}"
            listed.error(f"a run's input cannot vouch for the kind {quoted(kind)}", hint)
    match = node.get("match")
    by_host = bool(match and match.choice(_MATCHES) == "host")
    if match and by_host and (kind != "url" or "input" not in sources):
        hint = "it needs `kind: url`, and `input` among its sources"
        match.error("`match: host` compares a URL with those in the run's input", hint)
    return Target(kind, tuple(sources), field.text() if field else None, by_host)


def _read_voucher(tool: Node, node: Node) -> Voucher | None:
    node.allow_keys(_VOUCHER_KEYS)
    kind, field, given, where = map(node.get, ("kind", "field", "as", "where"))
    if kind is None or field is None:
        hint = "a whole result never vouches: write {kind: email, field: recipients}"
        node.error("an entry of 'vouches_for' needs a 'kind' and a 'field'", hint)
        return None
    source = given.choice(_RESULT_SOURCES) if given else "record"
    if given and source == "created" and _effect_of(tool) == "read":
        given.error("a read creates nothing", "write `as: record`")
    wanted = {member: _read_wanted(value) for member, value in (where.entries() if where else [])}
    way, within = _read_way(field), _read_way(node.get("within"))
    name, as_json, prose = _read_kind(kind), node.is_set("json"), node.is_set("prose")
    if prose and (flag := node.get("prose")) and name not in SHAPES:
        hint = f"an id never comes from prose; {nearest(name, SHAPES, 'kind that does')}"
        flag.error(f"the kind {quoted(name)} cannot be found in prose", hint)
    return Voucher(name, source, way, within, wanted, as_json, prose) if source else None


def _read_wanted(node: Node) -> str:
    """As text, since one tool's 7 is another's "7"."""
    text = node.text() or ""
    return text.lower() if isinstance(node.plain(), bool) else text


def _read_way(node: Node | None) -> tuple[str, ...]:
    text = node.text() if node else None
    return () if text is None else tuple(text.split("."))
