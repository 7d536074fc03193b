"""What the text of a CEL expression reads, and its rewriting for JSON's one kind of number.

CEL's `*` refuses an int with a double, and its `/` drops the remainder of two ints. In JSON,
2 and 2.0 are one number, so each operator becomes a call of a function that takes both.
Everything here is given text that CEL has already parsed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

OPERATORS = {"+": "__plus", "-": "__minus", "*": "__times", "/": "__over", "%": "__modulo"}
DOUBLE = "__double"
LOOPS = ("all", "exists", "exists_one", "map", "filter")

_TOKEN = re.compile(
    r"""//[^\n]*
    | (?:[bB]?[rR]|[rR][bB]) (?: '''.*?''' | \"\"\".*?\"\"\" | '[^']*' | "[^"]*" )
    | [bB]? (?: '''(?:\\.|[^\\])*?''' | \"\"\"(?:\\.|[^\\])*?\"\"\"
              | '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*" )
    | `[^`]*` | 0[xX]\w+ | (?:\d*\.\d+|\d+)(?:[eE][-+]?\d+)?[uU]? | \w+
    | && | \|\| | [<>=!]= | \.\? | \S""",
    re.VERBOSE | re.DOTALL,
)
_LITERAL = re.compile(r"""'([^'\\]*)'|"([^"\\]*)"|`([^`]*)`""")
_LOOSEST = ("(", "[", ",", "?", ":", "&&", "||", "")
_BOUNDARIES = (",", "?", ":", "&&", "||", "<", "<=", ">", ">=", "==", "!=", "in")


class Token(NamedTuple):
    text: str
    offset: int


@dataclass(frozen=True, slots=True)
class Reading:
    """One mention of a variable, with the keys that it names: `args.order.id`."""

    variable: str
    path: tuple[str, ...]
    offset: int  # of the first key, or else of the variable
    guarded: bool = False  # it only asks whether the key is there, or has a default


class FunctionCall(NamedTuple):
    name: Token
    arguments: list[list[Token]]
    path: tuple[str, ...]  # the keys that follow it: `record('order', 7).total`
    tested: bool  # it is only compared with null

    def literal(self, position: int) -> Token | None:
        """That argument without its quotes, if it is one plain string."""
        words = self.arguments[position] if position < len(self.arguments) else []
        text = _literal(words[0].text) if len(words) == 1 else None
        return None if text is None else Token(text, words[0].offset)


@lru_cache(maxsize=16)  # each check of a condition reads them, and none changes them
def tokens(source: str) -> list[Token]:
    found = (Token(match[0], match.start()) for match in _TOKEN.finditer(source))
    return [token for token in found if not token.text.startswith("//")]


def has_loops(source: list[Token]) -> bool:
    return any(word.text in LOOPS for word in source)


def readings(source: list[Token], variables: frozenset[str]) -> Iterator[Reading]:
    texts = ["", "", "", *(token.text for token in source), "", "", ""]
    for at, token in enumerate(source):
        before = texts[at : at + 3]
        if token.text not in variables or _selects_field(before):
            continue
        after = texts[at + 4 :]
        path = tuple(_path(after))
        tested = _literal(before[1]) if before[2] == "in" and before[0] in _LOOSEST else None
        if tested is not None and not path and after[0] in (*_LOOSEST[2:], ")"):
            yield Reading(token.text, (tested,), source[at - 2].offset, guarded=True)
        else:
            guarded = before[1:] == ["has", "("] or ".?" in after[:1] or after[:2] == ["[", "?"]
            yield Reading(token.text, path, source[at + 2 * bool(path)].offset, guarded)


def calls(source: list[Token], function: str) -> Iterator[FunctionCall]:
    texts = ["", "", "", *(token.text for token in source), "", "", ""]
    for at, token in enumerate(source):
        before = texts[at : at + 3]
        if token.text != function or texts[at + 4] != "(" or _selects_field(before):
            continue
        arguments, end = _arguments(source, at + 2)
        after = texts[end + 4 :]
        tested = (after[0] in ("==", "!=") and after[1] == "null") or (
            before[1] == "null" and before[2] in ("==", "!=") and after[0] not in (".", ".?", "[")
        )
        yield FunctionCall(token, arguments, tuple(_path(after)), tested)


def method_calls(source: list[Token]) -> Iterator[tuple[Token, list[Token], Token]]:
    """Each call's name, its last argument if it is `matches` and else its first, and its `)`."""
    for at, (name, following) in enumerate(pairwise(source)):
        if following.text == "(" and (
            name.text == "matches" or (at and source[at - 1].text == ".")
        ):
            arguments, end = _arguments(source, at + 2)
            yield name, arguments[-(name.text == "matches")], source[end]


def _arguments(source: list[Token], start: int) -> tuple[list[list[Token]], int]:
    """Those of the call whose first word is at `start`, and the position of its `)`."""
    arguments: list[list[Token]] = [[]]
    depth = 0
    for at in range(start, len(source)):
        text = source[at].text
        depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))
        if depth < 0:
            break
        if text == "," and not depth:
            arguments.append([])
        else:
            arguments[-1].append(source[at])
    return arguments, at


def _selects_field(before: list[str]) -> bool:
    """A dot with no operand before it only makes the name that follows absolute."""
    operand = (before[1].isidentifier() and before[1] != "in") or before[1] in (")", "]")
    return before[2] in (".", ".?") and operand


def literals(source: list[Token], subject: str) -> Iterator[Token]:
    """The strings that a variable is compared with or searched for, without their quotes."""
    texts = ["", "", *(token.text for token in source), ""]
    for at in range(len(source)):
        if texts[at + 2] != subject or texts[at + 1] == ".":
            continue
        found = source[at - 2 : at - 1] if texts[at + 1] in ("in", "==", "!=") else []
        if texts[at + 3] in ("==", "!=") and texts[at + 5] in (*_LOOSEST[2:], ")"):
            found += source[at + 2 : at + 3]
        elif texts[at + 3 : at + 5] == ["in", "["]:
            found += source[at + 3 : texts.index("]", at + 5) - 2]
        for token in found:
            if (text := _literal(token.text)) is not None:
                yield Token(text, token.offset)


def patterns(source: list[Token]) -> Iterator[Token]:
    """The literal arguments of `matches`, as they are written."""
    return (argument for _, name, argument in literal_calls(source) if name.text == "matches")


def literal_calls(source: list[Token]) -> Iterator[tuple[list[str], Token, Token]]:
    """Each call whose one argument is a string: the two words before it, its name, the string."""
    for at in range(len(source) - 3):
        name, opening, argument, closing = source[at : at + 4]
        if (opening.text, closing.text) == ("(", ")") and argument.text[-1] in "'\"":
            yield [each.text for each in source[max(at - 2, 0) : at]], name, argument


def _path(after: list[str]) -> Iterator[str]:
    at = 0
    while True:
        if after[at] in (".", ".?") and after[at + 2] != "(":
            yield after[at + 1].strip("`")
            at += 2
        elif after[at] == "[":
            at += 1 + (after[at + 1] == "?")
            key = _literal(after[at])
            if key is None or after[at + 1] != "]":
                return
            yield key
            at += 2
        else:
            return


def _literal(text: str) -> str | None:
    return text[1:-1] if _LITERAL.fullmatch(text) else None


def with_json_numbers(source: list[Token]) -> list[Token]:
    """The same expression with its arithmetic as calls. New tokens keep their operator's offset."""
    return _group(iter(source))


def _group(source: Iterator[Token]) -> list[Token]:
    """Rewrite up to and with the bracket that closes this group."""
    done: list[Token] = []
    terms: list[list[Token]] = [[]]  # operands, with an operator between each two
    for token in source:
        operand = terms[-1]
        if token.text in (")", "]", "}"):
            return [*done, *_folded(terms), token]
        if token.text in ("(", "[", "{"):
            if [*(each.text for each in operand), token.text][-2:] == ["double", "("]:
                operand[-1] = Token(DOUBLE, operand[-1].offset)
            operand += [token, *_group(source)]
        elif token.text in _BOUNDARIES:
            done += [*_folded(terms), token]
            terms = [[]]
        elif token.text in OPERATORS and operand and operand[-1].text not in ("-", "!"):
            terms += [[token], []]
        else:
            operand.append(token)
    return done + _folded(terms)


def _folded(terms: list[list[Token]]) -> list[Token]:
    for level in ("*/%", "+-"):
        folded = terms[:1]
        for (operator,), right in zip(terms[1::2], terms[2::2], strict=True):
            if operator.text in level:
                folded[-1] = _call(operator, folded[-1], right)
            else:
                folded += [[operator], right]
        terms = folded
    return terms[0]


def _call(operator: Token, left: list[Token], right: list[Token]) -> list[Token]:
    name, opening, comma, closing = (
        Token(text, operator.offset) for text in (OPERATORS[operator.text], "(", ",", ")")
    )
    return [name, opening, *left, comma, *right, closing]
