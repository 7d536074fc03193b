"""Splits a line into simple commands and the operators between them, by bash's quoting rules.

Only what is known to mean the same in bash and zsh is accepted. One pass, with no backtracking.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from fuseone.policy.bash.words import ANY_WORDS, ONE_VALUE, Word, expand, is_assignment, quoted
from fuseone.policy.shell import CONTROL, MAX_COMMAND_LENGTH

MAX_TOKENS = 200  # commands and operators
MAX_WORDS = 1000
MAX_NESTING = 4  # substitutions within substitutions

Span = tuple[int, int]  # offsets in the line, the second past the end

OPENERS = ("(", "{", "if")
CLOSERS = (")", "}", "fi")
_RESERVED = (*OPENERS, *CLOSERS, "then", "elif", "else")
# These parse what follows by rules of their own.
_UNSUPPORTED = frozenset(
    ("for", "while", "until", "do", "done", "case", "esac", "select", "function", "coproc", "[[")
)


_BLANKS = re.compile(r"(?>[ \t]++(?>\\\n)*+)*+(?:#[^\n]*+)?")
_OPERATOR = re.compile(r"&&|\|\||\|&|;;|;&|\(\(|[;&|()\n]")
# Input goes only to descriptor 0, which is never copied: through /dev/stdout, a file that was
# opened for reading on descriptor 1 could be written.
_REDIRECTION = re.compile(r"(?:[12]?(>>|>\||>&|>)|(&>>|&>|<<<|<<-|<<|<&|<>|<))(?!\()")
_DELIMITER = re.compile(r"""(['"]?)([A-Za-z_][A-Za-z0-9_]*+)\1(?=[ \t\n;&|<>])""")
_WORD_END = re.compile(r"[ \t\n;&|)]|[<>](?!\()|\Z")
_UNQUOTED = re.compile(
    r"""(?P<bare>[^ \t\n'"\\;&|<>()$`]++) | '(?P<single>[^']*+)' | \\(?P<escaped>[^\n])""",
    re.VERBOSE,
)
_IN_QUOTES = re.compile(r"""[^"\\$`]++ | \\(?P<escaped>["\\$`]) | \\[^\n] | \$(?=["|) \\])""", re.X)
# The other variables may hold secrets, and no entry could know what they make of a command.
_VARIABLE = re.compile(r"\$(?:\?|PWD\b|\{PIPESTATUS\[[0-9]\]\})(?![\[:])")
_LAST = re.compile(r"[ \t\n]*+\)")
_DESCRIPTOR = re.compile(r"[12-]")


class UnreadableError(Exception):
    """The line holds something that is not understood, or it is past a limit."""

    def __init__(self, span: Span, too_long: bool = False) -> None:
        self.span, self.too_long = span, too_long


class Redirection(NamedTuple):
    writes: bool
    target: Word


@dataclass(slots=True)
class Simple:
    """A simple command. Redirections of a whole group are one that has no words."""

    span: Span
    assignments: list[Word] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirections: list[Redirection] = field(default_factory=list)
    substitutions: list[list["Token"]] = field(default_factory=list)


Token = Simple | str


def tokenize(line: str) -> list[Token]:
    if len(line) > MAX_COMMAND_LENGTH:
        raise UnreadableError((0, len(line)), too_long=True)
    if control := CONTROL.search(line):
        raise UnreadableError(control.span())
    return _Scanner(line).tokens(0)


class _Scanner:
    def __init__(self, line: str) -> None:
        self.line, self.at, self.start = line, 0, 0
        self.tokens_left, self.words_left = MAX_TOKENS, MAX_WORDS
        self.documents: list[tuple[str, bool]] = []  # delimiter and whether it is quoted

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.line, self.at):
            self.at = match.end()
        return match

    def unreadable(self, too_long: bool = False) -> UnreadableError:
        """Names the command from its start to the end of the line where reading stopped."""
        end = self.line.find("\n", self.at + 1)
        return UnreadableError((self.start, len(self.line) if end < 0 else end), too_long)

    def tokens(self, depth: int) -> list[Token]:
        """Reads to the end of the line or, at a depth, to the `)` that ends a substitution."""
        found: list[Token] = []
        parentheses = 0
        while self.take(_BLANKS) and self.at < len(self.line):
            self.start = self.at
            self.tokens_left -= 1
            if self.tokens_left < 0:
                raise self.unreadable(too_long=True)
            operator = None if self.line.startswith("&>", self.at) else self.take(_OPERATOR)
            token = operator[0] if operator else self.command(depth)
            if token in (";;", ";&", "(("):
                raise self.unreadable()
            parentheses += (token == "(") - (token == ")")
            if parentheses < 0 and depth and not self.documents:
                return found
            if token == "\n" and self.documents:
                self.skip_documents()
                # Bash 5.2 rewrites a substitution before it runs it, and can lose a `;` that
                # follows a here-document. So there, one command with its document is all.
                if depth and (len(found) != 1 or not _LAST.match(self.line, self.at)):
                    raise self.unreadable()
            found.append(token)
        if depth or self.documents:
            raise self.unreadable()
        return found

    def command(self, depth: int) -> Token:
        start = end = self.at
        command = Simple((start, end))
        while self.take(_BLANKS) and self.at < len(self.line):
            if redirection := self.take(_REDIRECTION):
                self.redirect(redirection[1] or redirection[2], command, depth)
            elif self.line[self.at] in "\n;&|)":
                break
            else:
                word_start = self.at
                spelling = self.spelling(command, depth)
                written = self.line[word_start : self.at]
                if word_start == start and written in _RESERVED:
                    return written
                if not command.words and written in _UNSUPPORTED:
                    raise self.unreadable()
                assigns = not command.words and is_assignment(written)
                (command.assignments if assigns else command.words).extend(self.words(spelling))
            end = self.at
        command.span = (start, end)
        return command

    def words(self, spelling: str) -> list[Word]:
        words = expand(spelling)
        self.words_left -= len(words or ())
        if words is None or self.words_left < 0:
            raise self.unreadable(too_long=self.words_left < 0)
        return words

    def spelling(self, command: Simple, depth: int) -> str:
        """One word, with its quoted characters held apart from the special ones."""
        start, pieces = self.at, []
        while not _WORD_END.match(self.line, self.at):
            if piece := self.take(_UNQUOTED):
                pieces.append(piece["bare"] or quoted(piece["single"] or piece["escaped"] or ""))
            elif self.line[self.at] == '"':
                pieces.append(self.double_quoted(command, depth))
            else:
                self.unknown_value(command, depth, ("$(", "<("))
                pieces.append(ANY_WORDS)
        written = self.line[start : self.at]
        # Right before a redirection, `12` and `{name}` are descriptors in some shells only.
        redirects = self.line.startswith(("<", ">"), self.at)
        if not written or written[0] == "#" or (redirects and re.search(r"^\d+$|\}$", written)):
            raise self.unreadable()
        return "".join(pieces)

    def double_quoted(self, command: Simple, depth: int) -> str:
        self.at += 1
        pieces = []
        while not self.line.startswith('"', self.at):
            if piece := self.take(_IN_QUOTES):
                pieces.append(quoted(piece["escaped"] or piece[0]))
            else:
                self.unknown_value(command, depth, ("$(",))
                pieces.append(ONE_VALUE)
        self.at += 1
        return "".join(pieces)

    def unknown_value(self, command: Simple, depth: int, openers: tuple[str, ...]) -> None:
        if self.take(_VARIABLE):
            return
        opens = self.line.startswith(openers, self.at) and self.line[self.at + 2 :][:1] != "("
        if not opens or depth >= MAX_NESTING or self.documents:
            raise self.unreadable()
        start = self.start
        self.at += 2
        command.substitutions.append(self.tokens(depth + 1))
        self.start = start

    def redirect(self, operator: str, command: Simple, depth: int) -> None:
        self.take(_BLANKS)
        if operator == "<<" and (delimiter := self.take(_DELIMITER)):
            self.documents.append((delimiter[2], bool(delimiter[1])))
            return
        if operator in ("<<", "<<-", "<>", "<&"):
            raise self.unreadable()
        target, *others = self.words(self.spelling(command, depth))
        copies = operator == ">&"
        if others or (copies and not _DESCRIPTOR.fullmatch(target.text)):
            raise self.unreadable()
        if not copies and operator != "<<<":
            command.redirections.append(Redirection(operator != "<", target))

    def skip_documents(self) -> None:
        """A here-document is data, unless its delimiter is unquoted and something in it expands."""
        for delimiter, is_quoted in self.documents:
            # Inside a substitution, bash also ends it at a line that only starts so.
            end = self.line.find(f"\n{delimiter}", self.at - 1) + 1
            after = end + len(delimiter)
            expands = not is_quoted and re.search(r"[$`\\]", self.line[self.at : end])
            if not end or expands or self.line[after : after + 1] not in ("", "\n"):
                raise self.unreadable()
            self.at = min(after + 1, len(self.line))
        self.documents = []
