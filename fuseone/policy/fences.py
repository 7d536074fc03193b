"""Limits on a tool's arguments."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, get_args

from jsonschema_rs import ValidationError

from fuseone.policy.bash.lists import CommandList
from fuseone.policy.diagnostics import UNDECLARED, nearest, quoted
from fuseone.policy.editor_schema import FLAG, TEXT, TEXTS, mapping_of, object_with
from fuseone.policy.globs import matcher
from fuseone.policy.hosts import Host, parse_host
from fuseone.policy.names import ExceptedNames
from fuseone.policy.nodes import Node
from fuseone.policy.paths import Parts, Root, normalise, parse_root
from fuseone.policy.schemas import Schema
from fuseone.policy.shell import split_command
from fuseone.trail.parts import Effect

T = TypeVar("T")

EFFECTS: tuple[Effect, ...] = get_args(Effect)
_LOCAL_ROOT = re.compile(r"\$local\.([a-z_]+)")

_NAMES = {"type": ["string", "array"], "items": TEXTS}
_EFFECT = {"enum": list(EFFECTS)}


def _short_or_long(short: dict[str, Any], main: str, others: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [short, object_with({main: short, **others}, main)]}


_PATHS = _short_or_long(TEXTS, "roots", {"except": _NAMES, "unless": _NAMES, "optional": FLAG})
_SHELL_KEYS = {"argument": TEXT, "list": TEXT, "reads": _PATHS, "writes": _PATHS}
_HOSTS = _short_or_long(TEXTS, "hosts", {"optional": FLAG})
_COMMAND = _short_or_long(_EFFECT, "effect", {"except": TEXTS, "paths": _PATHS})

FENCE_KEYS: dict[str, dict[str, Any]] = {
    "schema": {"type": "object", "description": "A JSON Schema that the arguments must fit."},
    "pin": {"type": "string", "description": "The digest of the definition that was reviewed."},
    "base": {"type": "string", "description": "The folder that relative paths start from."},
    "paths": {**mapping_of(_PATHS), "description": "Argument -> the roots its paths stay in."},
    "hosts": {**mapping_of(_HOSTS), "description": "Argument -> the hosts its URLs may name."},
    "commands": {
        **mapping_of(mapping_of(_COMMAND)),
        "description": "Argument -> listed command -> the effect at which it is judged.",
    },
    "filters": {
        **mapping_of(_PATHS),
        "description": "Argument -> the fence whose excepted names its globs must not pick.",
    },
    "shell": {
        **object_with(_SHELL_KEYS, *_SHELL_KEYS),
        "description": "Judges a bash command line by its parts, against a command list.",
    },
}


@dataclass(frozen=True, slots=True)
class PathFence:
    roots: tuple[Root, ...]
    excepted: ExceptedNames | None = None  # out of bounds below a root
    optional: bool = False
    local_roots: tuple[str, ...] = ()  # names of folders that the caller places

    def placed(self, folders: Mapping[str, Sequence[str]]) -> "PathFence":
        """With its `$local` roots where one call says that they are."""
        if not (folders and self.local_roots):
            return self
        given = (normalise(path) for name in self.local_roots for path in folders.get(name, ()))
        return replace(self, roots=(*self.roots, *(Root(parts) for parts in given if parts)))


@dataclass(frozen=True, slots=True)
class HostFence:
    hosts: tuple[Host, ...]
    optional: bool = False


@dataclass(frozen=True, slots=True)
class Command:
    words: tuple[str, ...]
    effect: Effect
    excepted: re.Pattern[str] | None = None  # words that take a command line off the list
    paths: PathFence | None = None  # where its other words, read as paths, must lie


@dataclass(frozen=True, slots=True)
class Shell:
    argument: str
    commands: CommandList
    reads: PathFence
    writes: PathFence


@dataclass(frozen=True, slots=True)
class Fences:
    schema: Schema | None
    pin: str | None
    base: Parts | None
    paths: Mapping[str, PathFence]
    hosts: Mapping[str, HostFence]
    commands: Mapping[str, tuple[Command, ...]]  # longest first
    filters: Mapping[str, PathFence] = field(default_factory=dict)
    shell: Shell | None = None

    @property
    def local_roots(self) -> tuple[str, ...]:
        shell = (self.shell.reads, self.shell.writes) if self.shell else ()
        return tuple(
            sorted({n for each in (*self.paths.values(), *shell) for n in each.local_roots})
        )

    @property
    def path_arguments(self) -> tuple[str, ...]:
        return tuple(self.paths)

    @property
    def command_effects(self) -> frozenset[Effect]:
        if self.shell:
            return self.shell.commands.effects
        return frozenset(each.effect for listed in self.commands.values() for each in listed)


def read_fences(tool: Node, lists: Mapping[str, CommandList]) -> Fences | None:
    if not any(map(tool.get, FENCE_KEYS)):
        return None
    schema, pin, base = tool.get("schema"), tool.get("pin"), tool.get("base")
    return Fences(
        schema=_read_schema(schema) if schema else None,
        pin=pin.name() if pin else None,
        base=_read_base(base) if base else None,
        paths=by_argument(tool, tool.get("paths"), _read_paths),
        hosts=by_argument(tool, tool.get("hosts"), _read_hosts),
        commands=by_argument(tool, tool.get("commands"), _read_commands),
        filters=by_argument(tool, tool.get("filters"), _read_paths),
        shell=_read_shell(tool, lists),
    )


def _read_shell(tool: Node, lists: Mapping[str, CommandList]) -> Shell | None:
    node = tool.get("shell")
    if node is None:
        return None
    node.allow_keys(_SHELL_KEYS)
    if tool.get("commands"):
        node.key.error("a tool has either `shell` or `commands`", "move the commands to its list")
    given = {key: value for key in _SHELL_KEYS if (value := node.get(key))}
    if missing := [key for key in _SHELL_KEYS if key not in given]:
        node.key.error(f"`shell` has no {missing[0]!r}", f"it takes {', '.join(_SHELL_KEYS)}")
        return None
    argument, name = read_argument(tool, given["argument"]), given["list"].name()
    reads, writes = _read_paths(given["reads"]), _read_paths(given["writes"])
    if name and name not in lists:
        hint = nearest(name, lists, "command list")
        given["list"].error(f"command list {quoted(name)} {UNDECLARED}", hint)
    return (
        Shell(argument, lists[name], reads, writes) if argument and name and name in lists else None
    )


def by_argument(tool: Node, mapping: Node | None, read: Callable[[Node], T]) -> dict[str, T]:
    entries = mapping.entries() if mapping else []
    return {name: read(node) for name, node in entries if read_argument(tool, node.key)}


def read_argument(tool: Node, node: Node) -> str | None:
    """The name of one of a tool's arguments. A misspelt one would fence nothing."""
    name, schema = node.name(), tool.get("schema")
    properties = schema and schema.get("properties")
    if name and properties and isinstance(properties.value, dict) and name not in properties.value:
        hint = nearest(name, properties.value, "argument")
        node.error(f"the tool's schema has no argument {quoted(name)}", hint)
    return name


def main_value(node: Node, main: str, *others: str) -> Node | None:
    """The value itself, or its `main` key where it is written as a mapping with options."""
    if not node.is_mapping:
        return node
    node.allow_keys((main, *others))
    if node.get(main) is None:
        node.key.error(f"{quoted(str(node.key.value))} has no {main!r}", f"add `{main}: ...`")
    return node.get(main)


def _read_schema(node: Node) -> Schema | None:
    if not node.is_mapping:
        node.error("a schema is a mapping", "start with {type: object, properties: {...}}")
        return None
    try:
        return Schema(node.plain())
    except ValueError as problem:
        way = problem.instance_path if isinstance(problem, ValidationError) else []
        for member in way:
            node = node.get(str(member)) or node
        message = str(problem).partition("\n")[0][:200]
        hint = "write JSON Schema 2020-12; a $ref can only point inside the same schema"
        node.error(f"the schema cannot be used: {message}", hint)
        return None


def _read_base(node: Node) -> Parts | None:
    return _parsed(node, normalise, "an absolute path", "write one such as /srv/work")


def _parsed(node: Node, parse: Callable[[str], T | None], what: str, hint: str) -> T | None:
    text = node.text()
    value = None if text is None else parse(text)
    if text is not None and value is None:
        node.error(f"{quoted(text)} is not {what}", hint)
    return value


def _read_globs(node: Node | None) -> re.Pattern[str] | None:
    return matcher([glob for item in (node.items() if node else []) if (glob := item.text())])


def _read_paths(node: Node) -> PathFence:
    listed = main_value(node, "roots", "except", "unless", "optional")
    hint = "write an absolute path such as /srv/work, or $workspace, or $workspace/src"
    roots, local_roots = [], []
    for item in listed.items() if listed else []:
        if local := _LOCAL_ROOT.fullmatch(str(item.value)):
            local_roots.append(local[1])
        elif root := _parsed(item, _root, "a root", hint):
            roots.append(root)
    excepted, unless = _read_names(node.get("except")), _read_names(node.get("unless"))
    names = ExceptedNames(excepted, unless) if excepted else None
    return PathFence(tuple(roots), names, node.is_set("optional"), tuple(local_roots))


def _read_names(node: Node | None) -> list[str]:
    """An item may be a list itself, so that an alias can add to another fence's names."""
    names = []
    for item in node.items() if node else []:
        if item.is_list:
            names += _read_names(item)
        elif name := item.text():
            names.append(name)
            if "/" in name:
                message = f"`{node and node.key.value}` takes names, not paths"
                item.error(message, "write one such as .git or '*.pem'")
    return names


def _root(text: str) -> Root | None:
    return None if "*" in text else parse_root(text)  # a root covers all below it with no glob


def _read_hosts(node: Node) -> HostFence:
    listed = main_value(node, "hosts", "optional")
    hint = (
        "write example.com, '*.example.com' or example.com:8443: in ASCII, with no scheme or path"
    )
    hosts = [
        _parsed(item, parse_host, "a host", hint) for item in (listed.items() if listed else [])
    ]
    return HostFence(tuple(filter(None, hosts)), node.is_set("optional"))


def _read_commands(node: Node) -> tuple[Command, ...]:
    commands: dict[tuple[str, ...], Command] = {}
    for line, entry in node.entries():
        command = _read_command(entry)
        if command and commands.setdefault(command.words, command) is not command:
            entry.key.error(f"the command {quoted(line)} is listed twice", "remove one")
    return tuple(sorted(commands.values(), key=lambda command: -len(command.words)))


def _read_command(node: Node) -> Command | None:
    hint = "list its first words, such as `git status`: no pattern, operator or variable"
    words = _parsed(node.key, _literal_words, "one simple command", hint)
    given, paths = main_value(node, "effect", "except", "paths"), node.get("paths")
    effect = given.choice(EFFECTS) if given else None
    excepted = _read_globs(node.get("except"))
    fence = _read_paths(paths) if paths else None
    return Command(words, effect, excepted, fence) if words and effect else None


def _literal_words(line: str) -> tuple[str, ...] | None:
    words = split_command(line)
    if words is None or any(word.expands for word in words):
        return None
    return tuple(word.text for word in words)
