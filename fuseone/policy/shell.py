"""Splits one simple shell command into words, and refuses whatever could be more than that.

The grammar is a list of what is known to be harmless in sh, bash and zsh, not of what is not.
"""

import re
from typing import NamedTuple

MAX_COMMAND_LENGTH = 16_384

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_PIECE = re.compile(
    r"""(?P<gap>[ \t]++)
      | (?P<bare>[^\s'"\\;&|<>()$`]++)
      | '(?P<single>[^']*+)'
      | "(?P<double>(?>[^"\\$`]|\\[^\n]|\$(?="))*+)"
      | \\(?P<escaped>[^\n])""",
    re.VERBOSE,
)
_ESCAPE_IN_QUOTES = re.compile(r"""\\([\\"$`])""")
_PATTERN = re.compile(r"[*?\[{]|(?:^|[=:])~")


class Word(NamedTuple):
    text: str
    expands: bool = False  # the shell may replace it: a glob, braces or a home folder


def split_command(line: str) -> tuple[Word, ...] | None:
    """None for a second command, a substitution, a variable, a redirection or a comment."""
    if len(line) > MAX_COMMAND_LENGTH or CONTROL.search(line):
        return None
    line = line.strip(" \t\n")
    words: list[Word] = []
    position, fresh = 0, True
    while position < len(line):
        piece = _PIECE.match(line, position)
        if piece is None or (fresh and line[position] == "#"):
            return None
        position = piece.end()
        if piece["gap"]:
            fresh = True
            continue
        word = _unquoted(piece)
        if fresh:
            # zsh turns `=name` into the path of that program.
            words.append(Word(word.text, word.expands or piece[0].startswith("=")))
        else:
            words[-1] = Word(words[-1].text + word.text, words[-1].expands or word.expands)
        fresh = False
    return tuple(words) or None


def _unquoted(piece: re.Match[str]) -> Word:
    if piece["bare"]:
        return Word(piece["bare"], bool(_PATTERN.search(piece["bare"])))
    if piece["double"]:
        return Word(_ESCAPE_IN_QUOTES.sub(r"\1", piece["double"]))
    return Word(piece["single"] or piece["escaped"] or "")
