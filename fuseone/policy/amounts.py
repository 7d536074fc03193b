"""Finds where a condition mixes `money(…)`, which is millionths, with a plain number.

Both are numbers to CEL, so `money(args.amount) > 50` would hold for an amount of 0.01.
Everything here is given text that CEL has already parsed.
"""

from collections.abc import Collection, Iterator
from typing import Literal

from fuseone.policy.expressions import Token

Unit = Literal["money", "plain"] | None  # None where it cannot be told
Item = Token | list["Item"]  # a list is a bracket with what it holds, without the closing one

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=", "in")


class Units:
    """`unit` is that of the whole expression, and `mixed` has the offset of each mistake."""

    def __init__(self, words: list[Token]) -> None:
        self.mixed: list[int] = []
        uses_money = any(word.text == "money" for word in words)
        self.unit = self._choice(_nested(iter(words))) if uses_money else "plain"

    def _agreed(self, units: list[Unit], signs: list[Token]) -> Unit:
        known = set(units) - {None}
        if len(known) > 1:
            self.mixed.append(signs[0].offset)
        return known.pop() if len(known) == 1 else None

    def _choice(self, items: list[Item]) -> Unit:
        parts, signs = _split(items, ("?", ":"))
        units = [self._logic(part) for part in parts]
        tests = {at for at, sign in enumerate(signs) if sign.text == "?"}
        return self._agreed([unit for at, unit in enumerate(units) if at not in tests], signs)

    def _logic(self, items: list[Item]) -> Unit:
        units = [self._comparison(part) for part in _split(items, ("&&", "||"))[0]]
        return units[0] if len(units) == 1 else None

    def _comparison(self, items: list[Item]) -> Unit:
        parts, signs = _split(items, _COMPARISONS)
        unit = self._agreed([self._sum(part) for part in parts], signs)
        return None if signs else unit

    def _sum(self, items: list[Item]) -> Unit:
        parts, signs = _split(items, ("+", "-"))
        return self._agreed([self._product(part) for part in parts], signs)

    def _product(self, items: list[Item]) -> Unit:
        parts, signs = _split(items, ("*", "/", "%"))
        unit, *others = (self._operand(part) for part in parts)
        for sign, other in zip(signs, others, strict=True):
            if sign.text == "/" and other == "money":
                unit = unit and "plain"
            elif unit != "money" and other != "plain":
                unit = other
        return unit

    def _operand(self, items: list[Item]) -> Unit:
        inner = [self._bracket(item) for item in items if isinstance(item, list)]
        first = items[0] if items else None
        if not isinstance(first, Token):
            return inner[0] if len(items) == 1 else None
        if len(items) == 2 and inner and first.text in ("int", "double", "dyn"):
            return inner[0]
        if len(items) == 2 and inner and first.text == "money":
            if inner[0] == "money":
                self.mixed.append(first.offset)
            return "money"
        loop_variable = len(items) == 1 and first.text.isidentifier()
        return None if loop_variable or "money" in inner else "plain"

    def _bracket(self, bracket: list[Item]) -> Unit:
        """A list has the unit of its items, and a call's arguments that of any money in them."""
        units = {self._choice(part) for part in _split(bracket[1:], (",",))[0]}
        return "money" if "money" in units else "plain" if units == {"plain"} else None


def _nested(words: Iterator[Token]) -> list[Item]:
    items: list[Item] = []
    for word in words:
        if word.text in (")", "]", "}"):
            break
        items.append([word, *_nested(words)] if word.text in ("(", "[", "{") else word)
    return items


def _split(items: list[Item], texts: Collection[str]) -> tuple[list[list[Item]], list[Token]]:
    parts: list[list[Item]] = [[]]
    signs: list[Token] = []
    for item in items:
        if isinstance(item, Token) and item.text in texts:
            signs.append(item)
            parts.append([])
        else:
            parts[-1].append(item)
    return parts, signs
