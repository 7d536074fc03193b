"""Sorts a command's words into options, their values and operands, as its entry describes them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fuseone.policy.bash.lists import Entry, Kind
from fuseone.policy.bash.words import Word

_PLAIN_OPTION = re.compile(r"--?[A-Za-z0-9][\w:-]*+")  # so not a joined path, as in -f/etc/x
_NUMBER = re.compile(r"[0-9]++%?")
_LIKE_AN_OPTION = re.compile(r"--?[A-Za-z]")
_WILDCARD_FIRST = ("*", "?", "[")
_SCRIPTS = ("pattern", "sed")  # an option that gives one stands in for the first operand


class UnknownWordError(Exception):
    """The entry does not cover one of the words."""


@dataclass(slots=True)
class Arguments:
    values: list[tuple[Kind, Word]] = field(default_factory=list)  # of options, then operands
    operands: list[Word] = field(default_factory=list)
    options: set[str] = field(default_factory=set)
    command: list[Word] = field(default_factory=list)  # what a wrapper goes on to run


def sort_words(entry: Entry, words: Sequence[Word]) -> Arguments:
    if entry.excepted and any(entry.excepted.match(word.text) for word in words):
        raise UnknownWordError
    if entry.is_alias and not entry.only:
        return Arguments(command=list(words))
    if entry.takes_anything and entry.operands == ("text",):
        return Arguments([("text", word) for word in words])
    found, rest = Arguments(), iter(words)
    past_options = False
    for word in rest:
        if word.text == "--" and not past_options:
            # Listed as a flag, it passes options on to another program: they are still checked.
            past_options = entry.flags is not None and "--" not in entry.flags
        elif word.text.startswith("-") and word.text != "-" and not past_options:
            _read_option(entry, word, rest, found)
        elif entry.then is not None and not _is_wrappers_own(entry, word, len(found.operands)):
            found.command = [word, *rest]
        else:
            found.operands.append(word)
    if entry.operands == ("variable",) and not (found.operands or found.command):
        raise UnknownWordError  # with nothing to set, `env` and `export` print every variable
    found.values += _operands(entry, found)
    named = found.command[:1] if entry.then is not None else found.operands
    if entry.only and not all(each.is_literal and entry.only.match(each.text) for each in named):
        raise UnknownWordError
    return found


def _is_wrappers_own(entry: Entry, word: Word, taken: int) -> bool:
    if entry.operands == ("variable",):
        return "=" in word.text
    return taken < len(entry.operands)


def _read_option(entry: Entry, word: Word, rest: Iterator[Word], found: Arguments) -> None:
    name, joined, value = word.text.partition("=")
    is_whole = name in entry.values or name in (entry.flags or ()) or name.startswith("--")
    if not is_whole:
        name, value = _read_cluster(entry, word.text, found)
        joined = value
    if not Word(name).is_known or not (word.is_single or (word.is_known and joined)):
        raise UnknownWordError
    found.options.add(name)
    if kind := entry.values.get(name):
        given = word._replace(text=value) if joined else next(rest, None)
        if given is None or not (joined or _can_be_a_value(given)):
            raise UnknownWordError
        found.values.append((kind, given))
    elif is_whole and not _is_flag(entry, name):
        raise UnknownWordError
    elif value:
        kind = "reads" if entry.effect == "read" else "writes"
        found.values.append((kind, word._replace(text=value)))


def _can_be_a_value(word: Word) -> bool:
    """Some versions of a program take an option's value only when it is joined to it."""
    return word.is_single and not _LIKE_AN_OPTION.match(word.text)


def _is_flag(entry: Entry, name: str) -> bool:
    if entry.flags is None:
        return bool(_PLAIN_OPTION.fullmatch(name))
    return name in entry.flags or (name == "--help" and entry.then is None)


def _read_cluster(entry: Entry, text: str, found: Arguments) -> tuple[str, str]:
    """Reads `-rn`, `-A5` or `-am'text'`. Gives the last option, and the value joined to it."""
    if any(len(option) > 2 and option[1] != "-" for option in entry.values):
        raise UnknownWordError  # for such a program, `-overlay` is not `-o verlay`
    for position, letter in enumerate(text[1:], 1):
        option = f"-{letter}"
        if option in entry.values:
            return option, text[position + 1 :]
        if _NUMBER.fullmatch(text, position) and (position > 1 or _is_flag(entry, "-0")):
            break
        if entry.flags is None and letter == "=":
            return text[:position], text[position + 1 :]
        if not (_is_flag(entry, option) or (entry.flags is None and letter in "-_")):
            raise UnknownWordError
        found.options.add(option)
    return "", ""


def _operands(entry: Entry, found: Arguments) -> Iterator[tuple[Kind, Word]]:
    kinds = entry.operands
    if kinds and kinds[0] in _SCRIPTS and any(kind == kinds[0] for kind, _ in found.values):
        kinds = kinds[1:] or ("none",)
    for position, word in enumerate(found.operands):
        kind = kinds[min(position, len(kinds) - 1)]
        # What becomes several words would move the later operands to other kinds.
        shifts = not word.is_single and (position < len(kinds) - 1 or entry.then is not None)
        # A file's name, or a substitution's output, can look like an option.
        may_be_option = not word.is_known or (word.is_glob and word.text[0] in _WILDCARD_FIRST)
        is_path_like_option = word.text.startswith("-") and word.text != "-" and kind != "pattern"
        if (
            kind == "none"
            or shifts
            or is_path_like_option
            or (may_be_option and not entry.takes_anything)
        ):
            raise UnknownWordError
        yield kind, word
