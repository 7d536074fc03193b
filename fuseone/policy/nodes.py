"""YAML values that know where they were written.

A reader method reports its own problem and returns None, so one pass finds every problem.
Scalars stay text until a reader asks for a type: `"5"` and `5` are the same count.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import isfinite
from typing import Any, TypeVar

from fuseone.policy.diagnostics import Diagnostic, nearest, quoted
from fuseone.trail.money import to_micros

T = TypeVar("T", bound=str)

NAME = "[A-Za-z0-9_$@][A-Za-z0-9_$@.:/+-]{0,127}"
LONGEST_DURATION_S = 3650 * 86_400

_NULLS = ("", "~", "null", "Null", "NULL")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,399})")
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_COUNT = re.compile(r"\+?([0-9][0-9_]{0,30})(\.0*)?")
_SPAN = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?) *([a-z]+) *")
_SECONDS = {
    spelling: seconds
    for spellings, seconds in (
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86_400),
        ("w week weeks", 604_800),
    )
    for spelling in spellings.split()
}


def to_seconds(text: str) -> int:
    """Read a duration such as `90s`, `1h30m` or `30 days`."""
    text = text.strip().lower()
    spans = _SPAN.findall(text) if len(text) < 100 else []
    if not spans or _SPAN.sub("", text) or any(unit not in _SECONDS for _, unit in spans):
        raise ValueError("a duration has a unit, as in 90s, 15m, 2h or 30d")
    seconds = round(sum(float(number) * _SECONDS[unit] for number, unit in spans))
    if not 1 <= seconds <= LONGEST_DURATION_S:
        raise ValueError("a duration is between 1s and 3650d")
    return seconds


@dataclass(slots=True, eq=False)
class Node:
    file: str
    line: int
    column: int
    value: "str | list[Node] | dict[str, Node]"
    problems: list[Diagnostic]
    written: str = ""  # a scalar as the file has it, with its quotes or block header
    key: "Node" = None  # type: ignore[assignment]  # a mapping's values have their key; others, themselves

    def __post_init__(self) -> None:
        self.key = self.key or self

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list)

    @property
    def is_null(self) -> bool:
        return self.value == self.written and self.value in _NULLS

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def error(self, message: str, hint: str = "") -> None:
        self.problems.append(Diagnostic(self.file, self.line, self.column, message, hint))

    def warn(self, message: str, hint: str = "") -> None:
        self.problems.append(
            Diagnostic(self.file, self.line, self.column, message, hint, "warning")
        )

    def at(self, offset: int) -> "Node":
        """The place of one character of a scalar, however the scalar is quoted or folded."""
        text = str(self.value)[: offset + 1]
        found = self.written.find("\n") if self.written[:1] in ("|", ">") else -1
        found += self.written[:1] in ("'", '"')
        for character in "".join(text.split()):
            found = max(found, self.written.find(character, found + 1))
        before = self.written[: max(found, 0)]
        column = len(before) - before.rfind("\n") if "\n" in before else self.column + len(before)
        return Node(self.file, self.line + before.count("\n"), column, "", self.problems)

    def get(self, key: str) -> "Node | None":
        return self.value.get(key) if isinstance(self.value, dict) else None

    def entries(self) -> list[tuple[str, "Node"]]:
        if isinstance(self.value, dict):
            return list(self.value.items())
        if not self.is_null:
            self._expected("a mapping", "write it as `key: value` lines")
        return []

    def items(self) -> list["Node"]:
        """A list's items. A lone scalar is a list of one."""
        if isinstance(self.value, dict):
            self._expected("a list", "write it as [one, another]")
            return []
        return self.value if isinstance(self.value, list) else [] if self.is_null else [self]

    def allow_keys(self, keys: Collection[str]) -> None:
        for key, node in self.entries():
            if key not in keys:
                node.key.error(f"unknown key {quoted(key)}", nearest(key, keys))

    def text(self) -> str | None:
        text = self._scalar("text")
        if text is not None and re.search("[\0\ud800-\udfff]", text):
            self.error("the text holds a NUL or half of a surrogate pair", "remove the escape")
            return None
        return text

    def name(self) -> str | None:
        text = self._scalar("a name")
        if text is None or re.fullmatch(NAME, text):
            return text
        self._expected("a name", "use up to 128 letters, digits and _ - . : / + @, with no spaces")
        return None

    def flag(self, options: str = "true or false") -> bool | None:
        flag = _FLAGS.get(str(self.value).strip().lower()) if self._is_scalar else None
        if flag is None:
            self._expected(options, f"write {options}")
        return flag

    def is_set(self, key: str) -> bool:
        """Whether a mapping has this flag, and it is true."""
        given = self.get(key)
        return bool(given and given.flag())

    def count(self, least: int = 0, most: int = 10**12) -> int | None:
        digits = _COUNT.fullmatch(str(self.value).strip()) if self._is_scalar else None
        if digits and least <= (count := int(digits[1].replace("_", ""))) <= most:
            return count
        self._expected("a whole number", f"write one from {least} to {most}, with no commas")
        return None

    def money(self) -> int | None:
        """Millionths."""
        try:
            return to_micros(self.value if self._is_scalar else "")
        except ValueError as problem:
            self._expected("an amount", f"{problem}, with no currency sign or comma")
            return None

    def seconds(self) -> int | None:
        try:
            return to_seconds(str(self.value) if self._is_scalar else "")
        except ValueError as problem:
            self._expected("a duration", str(problem))
            return None

    def choice(self, options: Iterable[T]) -> T | None:
        by_text = {str(option): option for option in options}
        text = str(self.value).strip().lower() if self._is_scalar else ""
        if text not in by_text:
            self._expected(f"one of {', '.join(by_text)}", nearest(text, by_text, "value"))
        return by_text.get(text)

    def plain(self) -> Any:
        """The value as JSON, by the rules of YAML 1.2: only what has no quotes has a type."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        if self.value != self.written:
            return self.value
        if self.value.lower() in ("true", "false"):
            return self.value.lower() == "true"
        if _INTEGER.fullmatch(self.value):
            return int(self.value)
        if _DECIMAL.fullmatch(self.value) and isfinite(number := float(self.value)):
            return number
        return None if self.is_null else self.value

    @property
    def _is_scalar(self) -> bool:
        return isinstance(self.value, str) and not self.is_null

    def _scalar(self, what: str) -> str | None:
        if self._is_scalar:
            return str(self.value)
        braces = "put quotes around text that starts with [ or {, or that holds `: `"
        self._expected(what, "give it a value, or remove the key" if self.is_null else braces)
        return None

    def _expected(self, what: str, hint: str) -> None:
        found = quoted(str(self.value)) if self._is_scalar else "nothing"
        found = "a mapping" if self.is_mapping else "a list" if self.is_list else found
        subject = "expected" if self.key is self else f"{quoted(str(self.key.value))} takes"
        (self.key if self.is_null else self).error(f"{subject} {what}, not {found}", hint)
