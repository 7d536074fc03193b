"""The structure of a line, from tree-sitter's bash grammar.

The grammar is shown an outline in which each simple command is one placeholder. Given whole
lines, it silently misreads some words, redirections and here-documents, and its recovery from
errors takes quadratic time.
"""

from typing import Literal, NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from fuseone.policy.bash.tokens import CLOSERS, OPENERS, Simple, Span, Token, UnreadableError

_BASH = Language(tree_sitter_bash.language())

Kind = Literal["and", "or", "pipeline", "subshell", "sequence"]
_KINDS: dict[str, Kind] = {
    "pipeline": "pipeline",
    "subshell": "subshell",
    **dict.fromkeys(
        ("program", "compound_statement", "if_statement", "elif_clause", "else_clause"), "sequence"
    ),
}


class Group(NamedTuple):
    """In a `sequence`, any of the members may run, in their order."""

    kind: Kind
    members: tuple["Group | Simple", ...]


def parse(tokens: list[Token], span: Span) -> Group | Simple:
    """`span` is what is named if they do not fit the grammar."""
    if len(tokens) == 1 and isinstance(tokens[0], Simple):
        return tokens[0]
    outline, commands = _outline(tokens, span)
    root = Parser(_BASH).parse(outline.encode()).root_node
    tree = None if root.has_error else _tree(root, commands, span)
    if tree is None or commands:
        raise UnreadableError(span)
    return tree


def _outline(tokens: list[Token], span: Span) -> tuple[str, dict[bytes | None, Simple]]:
    pieces: list[str] = []
    commands: dict[bytes | None, Simple] = {}
    opened: list[int] = []
    closed: int | None = None  # where the group opened that the last token closed
    ended = False  # whether the last token ended a command
    for token in tokens:
        if isinstance(token, Simple):
            name = f"c{len(commands)}"
            commands[name.encode()] = token
            if closed is None:
                pieces.append(name)
            elif token.words or token.assignments:
                raise UnreadableError(token.span)
            else:  # a group's redirections are opened before anything in it runs
                pieces[closed] += f" {name} ;"
        elif token != "\n" or ended:
            pieces.append(";" if token == "\n" else token)
        if token in OPENERS:
            opened.append(len(pieces) - 1)
        if token in CLOSERS and not opened:
            raise UnreadableError(span)
        closed = opened.pop() if token in CLOSERS else None
        ended = isinstance(token, Simple) or closed is not None
    return " ".join(pieces), commands


def _tree(node: Node, commands: dict[bytes | None, Simple], span: Span) -> Group | Simple:
    """Takes each command out of `commands`, so that one which the grammar lost is noticed."""
    if node.type == "command" and node.text in commands:
        return commands.pop(node.text)
    kind = _KINDS.get(node.type)
    if node.type == "list":
        kind = "and" if node.children[1].type == "&&" else "or"
    if kind is None:
        raise UnreadableError(span)
    return Group(kind, tuple(_tree(child, commands, span) for child in node.named_children))
