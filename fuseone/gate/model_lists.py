"""The models that two lists of globs both allow, for telling a caller what it may use."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import product

from fuseone.policy.globs import is_glob, may_overlap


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
        elif not (is_glob(one) and is_glob(other) and may_overlap(one, other)):
            return None
    return "/".join(parts) if len(parts) == 2 else f"{first} that is also {second}"
