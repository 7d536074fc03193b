"""YAML text to nodes, within limits of nesting and of what aliases may expand to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from fuseone.policy.diagnostics import Diagnostic, quoted
from fuseone.policy.nodes import Node

MAX_NESTING = 64
MAX_VALUES = 500_000
MAX_ALIASED_CHARACTERS = 4 * 2**20

_PATTERN_CHARACTERS = 400  # what a schema's `pattern` counts as, since each copy is compiled

_QUOTE = "put quotes around a value that starts with ! & * @ % or holds `: `"
_STRAYS = {"\t": "indent with spaces, not tabs", "`": "remove the Markdown fence, or add quotes"}


class _RefusedError(Exception):
    """The problem is already reported, and the rest of the file cannot be read."""


@dataclass
class Aliased:
    """What aliases have added to some files. They share it, or more files would be a way round."""

    most_characters: int = MAX_ALIASED_CHARACTERS
    values: int = 0
    characters: int = 0


def parse(
    file: str, text: str, problems: list[Diagnostic], aliased: Aliased | None = None
) -> list[Node] | None:
    """The file's documents, or None where it is not YAML."""
    try:
        return _Composer(file, text, problems, aliased or Aliased()).documents()
    except MarkedYAMLError as problem:
        mark = problem.problem_mark or problem.context_mark
        began = problem.context_mark
        context = f"{problem.context} from line {began.line + 1}, " if began else ""
        message = f"not valid YAML: {context}{problem.problem}"
        hint = _STRAYS.get(text[mark.index : mark.index + 1], f"check the indentation; {_QUOTE}")
        hint = "the file holds no-break spaces: retype them" if "\xa0" in text else hint
        problems.append(Diagnostic(file, mark.line + 1, mark.column + 1, message, hint))
    except ReaderError as problem:
        before = text[: problem.position]
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        message = f"YAML cannot hold the character {text[problem.position]!a}"
        problems.append(Diagnostic(file, line, column, message, "save the file as UTF-8 text"))
    except (ValueError, AssertionError, OverflowError) as problem:
        # The scanner raises these for an escape past Unicode and for an unknown %YAML version.
        problems.append(Diagnostic(file, 1, 1, f"not valid YAML: {problem}", "use YAML 1.2"))
    except _RefusedError:
        pass
    return None


class _Anchor(NamedTuple):
    node: Node
    values: int
    characters: int
    height: int


class _Composer:
    def __init__(self, file: str, text: str, problems: list[Diagnostic], aliased: Aliased) -> None:
        self.file, self.text, self.problems, self.aliased = file, text, problems, aliased
        self.events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self.anchors: dict[str, _Anchor] = {}
        self.values = 0
        self.characters = 0
        self.deepest = 0

    def documents(self) -> list[Node]:
        return [
            self._node(next(self.events), 0)
            for event in self.events
            if isinstance(event, events.DocumentStartEvent)
        ]

    def _node(self, event: Any, depth: int) -> Node:
        mark = event.start_mark
        node = Node(self.file, mark.line + 1, mark.column + 1, "", self.problems)
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, node, depth)
        if event.tag is not None:
            raise self._refusal(node, f"YAML reads {quoted(str(event.tag))} as a tag", _QUOTE)
        values, deepest, self.deepest = self.values, self.deepest, 0
        characters = self.characters
        self._spend(node, 1, depth)
        if isinstance(event, events.ScalarEvent):
            node.value = event.value
            self.characters += _PATTERN_CHARACTERS if event.value == "pattern" else len(event.value)
            node.written = (
                self.text[mark.index : event.end_mark.index] if event.style else event.value
            )
        elif isinstance(event, events.SequenceStartEvent):
            node.value = list(self._children(depth))
        else:
            node.value = _mapping(self._children(depth))
        if event.anchor:
            size = (self.values - values, self.characters - characters, self.deepest - depth)
            self.anchors[event.anchor] = _Anchor(node, *size)
        self.deepest = max(deepest, self.deepest)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), events.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _alias(self, anchor: str, here: Node, depth: int) -> Node:
        if anchor not in self.anchors:
            message = f"YAML reads {quoted('*' + anchor)} as an alias, and it has no anchor"
            raise self._refusal(here, message, "put quotes around a glob that starts with *")
        node, values, characters, height = self.anchors[anchor]
        self._spend(here, values, depth + height)
        self.characters += characters
        aliased = self.aliased
        aliased.values += values
        aliased.characters += characters
        if aliased.values > MAX_VALUES or aliased.characters > aliased.most_characters:
            most = f"{aliased.most_characters // 2**20} MiB of text or {MAX_VALUES} values"
            message = f"the pack's aliases repeat more than {most}"
            raise self._refusal(here, message, "use fewer aliases of what is long")
        copy = replace(node)
        copy.key = copy
        return copy

    def _spend(self, node: Node, values: int, depth: int) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if depth > MAX_NESTING:
            raise self._refusal(node, f"nested deeper than {MAX_NESTING} levels", "flatten it")
        if self.values > MAX_VALUES:
            message = f"the file holds more than {MAX_VALUES} values, with its aliases expanded"
            raise self._refusal(node, message, "split it, or use fewer aliases")

    @staticmethod
    def _refusal(node: Node, message: str, hint: str) -> _RefusedError:
        node.error(message, hint)
        return _RefusedError()


def _mapping(children: Iterator[Node]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, node in zip(children, children, strict=True):
        node.key = key
        if not isinstance(key.value, str):
            key.error("a key must be text", "put quotes around it")
        elif key.written == "<<":
            for base in node.items() if node.is_list else [node]:
                merged = dict(base.entries()) | merged
        elif key.value in own:
            first = own[key.value].key.place
            key.error(f"{quoted(key.value)} is defined twice", f"the first is at {first}")
        else:
            own[key.value] = node
    return merged | own
