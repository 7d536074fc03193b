"""A pack's command lists: which programs are known, and what each of their words means."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

from fuseone.policy.bash.words import Word
from fuseone.policy.diagnostics import nearest, quoted
from fuseone.policy.editor_schema import FLAG, TEXT, TEXTS, mapping_of, object_with
from fuseone.policy.globs import matcher
from fuseone.policy.nodes import Node
from fuseone.policy.shell import split_command
from fuseone.trail.parts import Effect

# What an operand, or the value of an option, can be.
Kind = Literal[
    "text",
    "pattern",
    "name",
    "lists",
    "reads",
    "writes",
    "files",
    "filter",
    "folder",
    "sed",
    "awk",
    "jq",
    "variable",
    "none",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
_OUTCOMES: tuple[Effect | Literal["ask"], ...] = (*get_args(Effect), "ask")
_VALUE_KINDS = tuple(kind for kind in KINDS if kind not in ("variable", "none", "files", "awk"))

_OUTCOME = {"enum": list(_OUTCOMES)}
_ENTRY_KEYS: dict[str, Any] = {
    "effect": _OUTCOME,
    **dict.fromkeys(("external", "egress", "override"), FLAG),
    **dict.fromkeys(("flags", "recursive", "operands", "only", "except", *_VALUE_KINDS), TEXTS),
    "then": TEXT,
}
_COMMANDS = mapping_of({"anyOf": [_OUTCOME, object_with(_ENTRY_KEYS)]})
LIST_SCHEMA = object_with({"commands": _COMMANDS, "variables": TEXTS})


@dataclass(frozen=True, slots=True)
class Entry:
    effect: Effect | None  # None where the command always asks
    external: bool = False
    egress: bool = False
    flags: frozenset[str] | None = None  # options without a value; None for any
    values: Mapping[str, Kind] = field(default_factory=dict)  # options with one
    recursive: frozenset[str] = frozenset()  # options that make it read whole folders
    operands: tuple[Kind, ...] = ("reads",)  # the last kind stands for all that follow
    only: re.Pattern[str] | None = None  # what each operand must match
    excepted: re.Pattern[str] | None = None  # what no word may match
    then: tuple[str, ...] | None = None  # its other words are a command that starts with these

    @property
    def takes_anything(self) -> bool:
        """Whether no option, however it is spelled, could make it do more."""
        return self.flags is None and not (
            self.excepted or self.only or self.values or self.recursive
        )

    @property
    def is_alias(self) -> bool:
        """Whether it is only another name for a program, whose own entry reads the options."""
        return bool(self.then) and not (self.flags or self.values or self.operands)


@dataclass(slots=True)
class _Branch:
    """The entries that start with the same words."""

    entry: Entry | None = None
    literal: dict[str, "_Branch"] = field(default_factory=dict)
    globs: dict[str, "_Branch"] = field(default_factory=dict)

    def following(self, text: str) -> Iterator["_Branch"]:
        if text in self.literal:
            yield self.literal[text]
        if not text.startswith("-"):
            matches = [each for glob, each in self.globs.items() if fnmatchcase(text, glob)]
            yield from sorted(matches, key=_Branch.leniency)

    def leniency(self) -> int:
        return -_OUTCOMES.index(self.entry.effect or "ask") if self.entry else 0


@dataclass(frozen=True, slots=True)
class CommandList:
    root: _Branch
    variables: re.Pattern[str] | None  # the assignments, as NAME=value, that may precede a command
    effects: frozenset[Effect]  # those at which a line can be judged

    def find(self, words: Sequence[Word]) -> tuple[Entry, int, int] | None:
        """The longest entry that the words start with, its length, and how many words matched
        without a glob. Of two as long, the one with a literal word wins, then the stricter."""
        found, branches = None, [(self.root, 0)]
        for length, word in enumerate(words, 1):
            if not word.is_literal:
                # It might become the next word of a longer entry, whose effect may be the higher.
                return None if any(_may_follow(each, word) for each, _ in branches) else found
            branches = [
                (after, literal + (literal == length - 1 and after is each.literal.get(word.text)))
                for each, literal in branches
                for after in each.following(word.text)
            ]
            if not branches:
                break
            entries = ((each.entry, length, literal) for each, literal in branches if each.entry)
            found = next(entries, found)
        return found


def _may_follow(branch: _Branch, word: Word) -> bool:
    start = re.split(r"[*?\[]", word.text)[0] if word.is_known else ""
    return bool(branch.globs) or any(text.startswith(start) for text in branch.literal)


def read_command_list(node: Node) -> CommandList:
    node.allow_keys(LIST_SCHEMA["properties"])
    commands = node.get("commands")
    chosen: dict[tuple[str, ...], tuple[Node, Entry]] = {}
    given = [entry for _, entry in commands.entries()] if commands else []
    for each in sorted(given, key=lambda entry: entry.is_set("override")):
        entry = _read_entry(each)
        for words in _read_names(each.key):
            first = chosen.get(words)
            if first and first[0].is_set("override") == each.is_set("override"):
                hint = f"the other is at {first[0].key.place}; `override: true` replaces it"
                each.key.error(f"the command {quoted(' '.join(words))} is listed twice", hint)
            chosen[words] = each, entry
    root = _Branch()
    for words, (_, entry) in chosen.items():
        branch = root
        for word in words:
            among = branch.globs if re.search(r"[*?]|\[.+\]", word) else branch.literal
            branch = among.setdefault(word, _Branch())
        branch.entry = entry
    effects = {entry.effect for _, entry in chosen.values() if entry.effect}
    variables = _read_variables(node.get("variables"))
    return CommandList(root, variables, frozenset((*effects, "read", "write")))


def _read_names(key: Node) -> Iterator[tuple[str, ...]]:
    for name in re.split(r",\s+", key.text() or ""):
        words = split_command(name)
        if words is None or any(set(word.text) & set("{},") for word in words):
            hint = "list first words, with a comma between commands: `git log, git show`"
            key.error(f"{quoted(name)} is not the start of one simple command", hint)
        else:
            yield tuple(word.text for word in words)


def _words(node: Node | None) -> list[str]:
    """Text with spaces between its words, or a list of such texts, or of such lists."""
    if node is None or not node.is_list:
        return (
            [word for item in node.items() for word in (item.text() or "").split()] if node else []
        )
    return [word for item in node.items() for word in _words(item)]


def _read_variables(node: Node | None) -> re.Pattern[str] | None:
    globs = _words(node)
    for glob in globs:
        if node and not re.match(r"[A-Za-z_][A-Za-z0-9_*]*=", glob):
            node.error(f"{quoted(glob)} is not NAME=value", "write one such as CI=1 or NODE_ENV=*")
    return matcher(globs)


def _options(node: Node | None) -> list[str]:
    options = _words(node)
    for option in options:
        if node and not option.startswith("-") and option != "*":
            node.error(f"the option {quoted(option)} does not start with -", "write it as typed")
    return options


def _read_entry(node: Node) -> Entry:
    given = node.get("effect") if node.is_mapping else node
    then = node.get("then")
    if node.is_mapping:
        node.allow_keys(_ENTRY_KEYS)
    if given is None and then is None:
        node.key.error("the entry has no 'effect'", "add `effect: read`, or `then` for a wrapper")
    outcome = given.choice(_OUTCOMES) if given else "read"
    recursive = frozenset(_options(node.get("recursive")))
    flags = _options(node.get("flags")) if node.get("flags") else [] if then else ["*"]
    usual: tuple[Kind, ...] = () if then else ("reads",) if outcome == "read" else ("writes",)
    return Entry(
        effect=None if outcome == "ask" else outcome,
        external=node.is_set("external"),
        egress=node.is_set("egress"),
        flags=None if "*" in flags else frozenset(flags) | recursive,
        values={option: kind for kind in _VALUE_KINDS for option in _options(node.get(kind))},
        recursive=recursive,
        operands=_read_operands(node.get("operands")) or usual,
        only=matcher(_words(node.get("only"))),
        excepted=matcher(_words(node.get("except"))),
        then=None if then is None else tuple(_words(then)),
    )


def _read_operands(node: Node | None) -> tuple[Kind, ...]:
    by_name = {str(kind): kind for kind in KINDS}
    names = _words(node)
    for name in names:
        if node and name not in by_name:
            node.error(f"{quoted(name)} is not a kind of operand", nearest(name, by_name, "kind"))
    return tuple(by_name[name] for name in names if name in by_name)
