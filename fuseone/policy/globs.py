"""Tools that are declared by a glob, whose names are known only when they are called.

The mapping and the set here list what a pack wrote, and also answer for any name that its globs
cover. So the Gate looks up such a tool as it does any other.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from fnmatch import filter as matching
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from typing import Any, Protocol, Self, TypeVar


class _OnTools(Protocol):
    @property
    def tools(self) -> frozenset[str]: ...


T = TypeVar("T")
OnTools = TypeVar("OnTools", bound=_OnTools)

PATTERN = r"[A-Za-z0-9_$@*?\[][A-Za-z0-9_$@.:/+*?\[\]!-]{0,127}"

# The name of a call is sealed, so a glob admits only identifiers: no mail address, and no prose.
_is_identifier = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:/-]{0,127}").fullmatch
_WILD = re.compile(r"\*|\?|\[!?\]?[^\]]*\]?")


def is_glob(name: str) -> bool:
    return bool(_WILD.search(name))


def matcher(globs: Sequence[str]) -> re.Pattern[str] | None:
    """Matches what any of the globs does. None where there are no globs."""
    return re.compile("|".join(map(translate, globs))) if globs else None


def declaring_glob(name: str, globs: Iterable[str]) -> str | None:
    """Of those that match, the one with the most fixed characters, and then the first by name."""
    found = sorted(glob for glob in globs if fnmatchcase(name, glob))
    return max(found, key=_fixed_characters) if found and _is_identifier(name) else None


def _fixed_characters(glob: str) -> int:
    return len(_WILD.sub("", glob))


def _may_declare(globs: Collection[str], pattern: str) -> list[str]:
    """The globs that could be the one to declare a name which matches the pattern."""
    least = max((_fixed_characters(g) for g in globs if fnmatchcase(pattern, g)), default=0)
    return [g for g in globs if _fixed_characters(g) >= least and may_overlap(g, pattern)]


def may_overlap(one: str, other: str) -> bool:
    """False only where the fixed starts or ends of two globs show that no name matches both."""
    a, b = _WILD.split(one), _WILD.split(other)
    starts = a[0].startswith(b[0]) or b[0].startswith(a[0])
    return starts and (a[-1].endswith(b[-1]) or b[-1].endswith(a[-1]))


class ByName(dict[str, T]):
    """A mapping that works out the value of a name that it does not list, or finds None."""

    def __init__(self, listed: Mapping[str, T], resolve: Callable[[str], T | None]) -> None:
        super().__init__(listed)
        self._resolve = lru_cache(maxsize=1024)(resolve)

    def get(self, name: str, default: Any = None) -> Any:
        found = super().get(name)
        found = self._resolve(name) if found is None else found
        return default if found is None else found

    def __missing__(self, name: str) -> T:
        if (found := self._resolve(name)) is None:
            raise KeyError(name)
        return found

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.get(name) is not None


def is_listed(name: str, declared: Mapping[str, Any]) -> bool:
    """Of a declared name, whether the pack wrote it out. Otherwise a glob declares it."""
    return not isinstance(declared, ByName) or dict.__contains__(declared, name)


class Selection(frozenset[str]):
    """The tools that a list stands for. It lists each declared glob that may have one of them."""

    covers: Callable[[str], bool]

    def __new__(cls, listed: Iterable[str], covers: Callable[[str], bool]) -> Self:
        selection = super().__new__(cls, listed)
        selection.covers = covers
        return selection

    @classmethod
    def of(cls, patterns: Collection[str], declared: Collection[str]) -> Self:
        def covers(name: str) -> bool:
            return any(fnmatchcase(name, each) for each in patterns) and name in declared

        globs = list(filter(is_glob, declared))
        listed = [name for name in (*declared, *patterns) if covers(name)]
        listed += [glob for each in filter(is_glob, patterns) for glob in _may_declare(globs, each)]
        return cls(listed, covers)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or (isinstance(name, str) and self.covers(name))

    def __or__(self, other: AbstractSet[Any]) -> "Selection":
        return Selection((*self, *other), lambda name: self.covers(name) or _covers(other, name))

    def __and__(self, other: AbstractSet[Any]) -> "Selection":
        both = (name for name in (*self, *other) if name in self and name in other)
        return Selection(both, lambda name: self.covers(name) and _covers(other, name))

    def __sub__(self, other: AbstractSet[Any]) -> "Selection":
        left = (name for name in self if not _covers(other, name))
        return Selection(left, lambda name: self.covers(name) and not _covers(other, name))


def _covers(names: AbstractSet[str], name: str) -> bool:
    """For a glob, whether the set has all of it, where `in` tells whether it may have some."""
    return names.covers(name) if isinstance(names, Selection) else name in names


def select(patterns: Collection[str], declared: Collection[str]) -> frozenset[str]:
    """What a list of names and globs stands for."""
    if isinstance(declared, ByName):
        return Selection.of(patterns, declared)
    named = ([each] if each in declared else matching(declared, each) for each in patterns)
    return frozenset(name for names in named for name in names)


def covering(
    items: Collection[OnTools], tools: Collection[str]
) -> Mapping[str, tuple[OnTools, ...]]:
    """For each tool, the items, such as rules, whose `tools` has it. Their order is kept."""
    found: dict[str, list[OnTools]] = {name: [] for name in tools}
    for item in items:
        for name in filter(found.__contains__, item.tools):
            found[name].append(item)
    listed = {name: tuple(each) for name, each in found.items()}
    if not isinstance(tools, ByName):
        return listed
    return ByName(listed, lambda name: tuple(item for item in items if name in item.tools))
