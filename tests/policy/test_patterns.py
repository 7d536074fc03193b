"""Our own regular expressions mean the same on every Python that we support."""

import re
from importlib import import_module
from re import _parser

from tests.support.servers import REPOSITORY

POSSESSIVE_GROUP = re.compile(r"\)(?:[*+?]|\{[0-9,]+\})\+")
SINGLE = ("LITERAL", "NOT_LITERAL", "IN", "ANY")


def unsafe_repeats(part):
    """Before Python 3.11.5, a possessive repeat keeps what its last, failed round had read,
    unless that round is an atomic group or one character."""
    if isinstance(part, tuple) and part and part[0] is _parser.POSSESSIVE_REPEAT:
        body = part[1][2]
        is_atomic = [kind for kind, _ in body] == [_parser.ATOMIC_GROUP]
        if not (is_atomic or (len(body) == 1 and body[0][0].name in SINGLE)):
            yield body
    if isinstance(part, tuple | list | _parser.SubPattern):
        for each in part:
            yield from unsafe_repeats(each)


def patterns_of(path):
    module = import_module(".".join(path.relative_to(REPOSITORY).with_suffix("").parts))
    for value in vars(module).values():
        for each in value if isinstance(value, dict | tuple | list) else [value]:
            if isinstance(each, re.Pattern):
                yield each


def test_a_group_that_is_repeated_possessively_is_atomic():
    sources = (REPOSITORY / "fuseone").rglob("*.py")
    paths = [path for path in sources if POSSESSIVE_GROUP.search(path.read_text())]
    patterns = [pattern for path in paths for pattern in patterns_of(path)]

    unsafe = [p for p in patterns if list(unsafe_repeats(_parser.parse(p.pattern, p.flags)))]

    assert patterns
    assert unsafe == []
