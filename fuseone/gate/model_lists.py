"""The models that two lists of globs both allow, for telling a caller what it may use."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import product

_WILDCARD = re.compile(r"[*?\[\]]")


def allowed_by_both(first: Sequence[str], second: Sequence[str]) -> list[str]:
    """Each glob is `provider/model`. An empty list allows every model."""
    if not (first and second):
        return [*first, *second]
    return list(dict.fromkeys(filter(None, (_both(*pair) for pair in product(first, second)))))


def _both(first: str, second: str) -> str | None:
    parts = []
    for one, other in zip(first.partition("/")[::2], second.partition("/")[::2], strict=True):
        if fnmatchcase(one, other) or fnmatchcase(other, one):
            parts.append(one if fnmatchcase(one, other) else other)
        elif not _may_overlap(one, other):
            return None
    return "/".join(parts) if len(parts) == 2 else f"{first} that is also {second}"


def _may_overlap(first: str, second: str) -> bool:
    """Two globs, of which neither holds the other, share names only if their fixed ends agree."""
    one, other = _WILDCARD.split(first), _WILDCARD.split(second)
    return (
        min(len(one), len(other)) > 1
        and (one[0].startswith(other[0]) or other[0].startswith(one[0]))
        and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1]))
    )
