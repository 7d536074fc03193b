"""Problems in a pack: where each is, what it is, and what to do about it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Literal

UNDECLARED = "is not declared"  # ends each error that another file could put right

_MOST_LISTED = 12


@dataclass(frozen=True, slots=True, order=True)
class Diagnostic:
    file: str
    line: int
    column: int
    message: str
    hint: str = ""
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        mark = "warning: " * (self.severity == "warning")
        first = printable(f"{self.file}:{self.line}:{self.column}: {mark}{self.message}")
        return f"{first}\n  hint: {printable(self.hint)}" if self.hint else first

    def within(self, folder: Path) -> "Diagnostic":
        return replace(self, file=str(folder / self.file))


class PackError(Exception):
    """The pack has no meaning as it is written."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = sorted(set(diagnostics))
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def errors_in(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [problem for problem in diagnostics if problem.severity == "error"]


def nearest(name: str, options: Iterable[str], what: str = "key") -> str:
    """A hint that names the closest option, or else lists the options."""
    return _nearest(name, tuple(options), what)


@lru_cache(maxsize=1024)  # aliases may repeat one mistake thousands of times
def _nearest(name: str, options: tuple[str, ...], what: str) -> str:
    by_fold = {option.casefold(): option for option in options}
    if close := get_close_matches(name[:200].casefold(), by_fold, n=1):
        return f"the closest {what} is {by_fold[close[0]]!r}"
    if not by_fold:
        return f"there is no {what} to choose from"
    listed = ", ".join(list(by_fold.values())[:_MOST_LISTED])
    return f"choose from {listed}{', ...' * (len(by_fold) > _MOST_LISTED)}"


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
