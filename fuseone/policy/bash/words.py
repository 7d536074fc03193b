"""A word of a command line, with its quotes removed and its braces expanded."""

import re
from itertools import product
from math import prod
from typing import NamedTuple

MAX_ALTERNATIVES = 64

# While a word is put together, a quoted special character is held as a control character, which
# no accepted line contains. So is the place of a value that only the shell will know.
_SPECIAL, _HELD = "*?[{},~=", "\x01\x02\x03\x04\x05\x06\x07\x08"
_QUOTE, _UNQUOTE = str.maketrans(_SPECIAL, _HELD), str.maketrans(_HELD, _SPECIAL)
ONE_VALUE = "\x0e"  # a quoted substitution: unknown text within this word
ANY_WORDS = "\x0f"  # an unquoted one, which the shell splits and expands further

_BRACES = re.compile(r"(\{[^{}]*+\})")
_HOME = re.compile(r"(?:^|[=:])~|^=.")  # zsh turns `=name` into the path of that program
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+=")
_GLOB = re.compile(r"[*?]|\[.")


class Word(NamedTuple):
    text: str
    is_glob: bool = False  # the shell may replace it with the names that it matches

    @property
    def is_known(self) -> bool:
        return ONE_VALUE not in self.text and ANY_WORDS not in self.text

    @property
    def is_literal(self) -> bool:
        return self.is_known and not self.is_glob

    @property
    def is_single(self) -> bool:
        """Whether the program gets exactly one argument for it."""
        return not self.is_glob and ANY_WORDS not in self.text


def quoted(text: str) -> str:
    return text.translate(_QUOTE)


def is_assignment(spelling: str) -> bool:
    return bool(_ASSIGNMENT.match(spelling))


def expand(spelling: str) -> list[Word] | None:
    """The words that one word becomes. None for nested braces, a range, or too many."""
    if "{" not in spelling:
        return [_word(spelling)]
    pieces = _BRACES.split(spelling)
    if any("{" in between or "}" in between for between in pieces[::2]):
        return None
    if any(".." in group and "," not in group for group in pieces[1::2]):
        return None
    choices = [
        piece[1:-1].split(",") if position % 2 and "," in piece else [piece]
        for position, piece in enumerate(pieces)
    ]
    if prod(map(len, choices)) > MAX_ALTERNATIVES:
        return None
    spellings = ["".join(chosen) for chosen in product(*choices)]
    return list(map(_word, spellings)) if all(spellings) else None


def _word(spelling: str) -> Word:
    home = ONE_VALUE if _HOME.search(spelling) else ""
    return Word(home + spelling.translate(_UNQUOTE), bool(_GLOB.search(spelling)))
