"""The names that a path fence excepts, and whether a glob could stand for one of them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase, translate
from typing import NamedTuple

from fuseone.policy.bash.words import expand

MAX_FILTER_LENGTH = 256

_WILDCARD = re.compile(r"[*?\[\]]")
_ONE_CHARACTER = re.compile(r"\[[!^]?+[^\[\]]++\]")


class _Outline(NamedTuple):
    """What every name that a glob matches has in common."""

    start: str
    end: str
    shortest: int
    is_bounded: bool  # no name is longer than `shortest`


def _outline(glob: str) -> _Outline:
    glob = _ONE_CHARACTER.sub("?", glob.lower())
    fixed = _WILDCARD.split(glob)
    if "[" in glob or "]" in glob:  # a class such as [[:alpha:]], whose length is not worked out
        return _Outline(fixed[0], fixed[-1], 0, False)
    return _Outline(fixed[0], fixed[-1], len(glob) - glob.count("*"), "*" not in glob)


def _may_meet(one: _Outline, other: _Outline) -> bool:
    """False only where no name can match both."""
    return (
        (one.start.startswith(other.start) or other.start.startswith(one.start))
        and (one.end.endswith(other.end) or other.end.endswith(one.end))
        and not (one.is_bounded and one.shortest < other.shortest)
        and not (other.is_bounded and other.shortest < one.shortest)
    )


class ExceptedNames:
    """Case is ignored, because some file systems ignore it, and there .GIT is .git."""

    def __init__(self, globs: Sequence[str], unless: Sequence[str] = ()) -> None:
        spared = "".join(f"(?!{translate(glob)})" for glob in unless)
        self._pattern = re.compile(f"{spared}(?:{'|'.join(map(translate, globs))})", re.IGNORECASE)
        self._outlines = [_outline(glob) for glob in globs]
        self._samples = [glob.replace("*", "").lower() for glob in globs if glob[0] in ".*"]

    def match(self, name: str) -> bool:
        return bool(self._pattern.match(name))

    def may_expand_to(self, glob: str) -> bool:
        """Whether a shell could turn one component of a path into an excepted name."""
        if not _WILDCARD.search(glob):
            return False
        given = _outline(glob)
        # A shell's wildcard matches no leading dot.
        reachable = (each for each in self._outlines if given.start or each.start[:1] != ".")
        return any(_may_meet(given, each) for each in reachable)

    def singled_out_by(self, glob: str) -> bool:
        """Whether a search's filter picks excepted files, as `.env*` and `*.pem` do.

        `*.json` does not, even where one excepted name ends so: the search would have read that
        file without a filter too.
        """
        alternatives = expand(glob) if len(glob) <= MAX_FILTER_LENGTH and "\\" not in glob else None
        if alternatives is None:
            return True
        paths = [each.text.rstrip("/").split("/") for each in alternatives]
        folders = {name for path in paths for name in path[:-1] if name.strip("*")}
        return any(map(self._picks, folders | {path[-1] for path in paths}))

    def _picks(self, glob: str) -> bool:
        if not _WILDCARD.search(glob):
            return self.match(glob)
        given = _outline(glob)
        if given.start and any(each.start and _may_meet(given, each) for each in self._outlines):
            return True
        plain = re.sub(r"\[.*\]", "*", _ONE_CHARACTER.sub("?", glob.lower()))
        _, dot, extension = plain.rpartition(".")
        tried = (plain, dot + extension) if dot and extension != "*" else (plain,)
        return self.match(re.sub(r"[*?]", "", plain)) or any(
            fnmatchcase(sample, each) for sample in self._samples for each in tried
        )


def may_expand_to_parent(glob: str) -> bool:
    return glob[:1] == "." and _may_meet(_outline(glob), _outline(".."))
