"""The part of a JSON value that one condition reads, in a form that CEL takes whole.

CEL's binding converts all that it is given, cuts text at a NUL without a word, and raises on half
a surrogate pair. So it gets only what is read, and what it would misread is made an error.
"""

import re
from collections.abc import Iterable
from typing import Any

from fuseone.trail.effort import spend

MAX_VALUES = 100_000
MAX_ITERATIONS = 10_000  # CEL's own limit
MAX_LOOP_CHARACTERS = 10**9

_UNREADABLE = object()  # CEL has no type for this, so whatever touches it fails.
_SURROGATE = re.compile("[\ud800-\udfff]")

Tree = dict[str, "Tree"] | None  # None stands for the whole value


class Projection:
    __slots__ = ("_loops", "_tree")

    def __init__(self, paths: Iterable[tuple[str, ...]], loops: bool) -> None:
        self._tree = _tree(list(paths))
        self._loops = loops

    def __call__(self, value: Any) -> Any:
        whole: list[Any] = []
        part = _select(value, self._tree, whole)
        return _UNREADABLE if self._loops and _too_long_to_loop(whole) else part


def weight(part: Any) -> int | None:
    """What it costs to hand a projection to CEL, in values. None if some of it is unreadable."""
    found = flattened(part)
    if any(item is _UNREADABLE for item in found):
        return None
    return len(found) + sum(len(item) for item in found if type(item) is str) // 1000


def _tree(paths: list[tuple[str, ...]]) -> Tree:
    if not all(paths):
        return None
    return {path[0]: _tree([rest[1:] for rest in paths if rest[0] == path[0]]) for path in paths}


def _select(value: Any, tree: Tree, whole: list[Any]) -> Any:
    if tree is not None and type(value) is dict:
        return {
            key: _select(value[key], inner, whole) for key, inner in tree.items() if key in value
        }
    if not _readable(value):
        return _UNREADABLE
    whole.append(value)
    return value


def flattened(value: Any) -> list[Any]:
    """Every key and value within, stopping once there are too many."""
    found = [value]
    for item in found:
        if len(found) > MAX_VALUES:
            break
        if type(item) is dict:
            found += item
            found += item.values()
        elif type(item) is list:
            found += item
    return found


def _readable(value: Any) -> bool:
    if type(value) not in (dict, list):
        return _survives(value)
    found = flattened(value)
    spend(len(found))
    return len(found) <= MAX_VALUES and all(map(_survives, found))


def _survives(item: Any) -> bool:
    if type(item) is str:
        if len(item) > 1000:
            spend(len(item) / 50)
        return "\0" not in item and (item.isascii() or not _SURROGATE.search(item))
    return type(item) is not int or -(2**63) <= item < 2**63


def _too_long_to_loop(values: list[Any]) -> bool:
    """Whether a loop could scan the longest text once for each value."""
    found = flattened(values)
    longest = max((len(item) for item in found if type(item) is str), default=0)
    return longest * min(len(found), MAX_ITERATIONS) > MAX_LOOP_CHARACTERS


def member_at(value: Any, path: Iterable[str]) -> Any:
    """None where there is no such member."""
    for name in path:
        value = value.get(name) if type(value) is dict else None
    return value
