"""Revisions of the Gate's own logic.

A release that changes what the Gate answers to the same recorded inputs raises REVISION, and keeps
the old behaviour under a test of `ctx.revision`. The live service decides only by the newest.
`policy audit` and replay use the older ones to reproduce, exactly, what earlier releases decided.
docs/operating/upgrading.md lists what each revision changed.
"""

from collections.abc import Sequence

FIRST_REVISION = 1  # release 1.0.0, whose steps name none
REVISION = 2

Upgrades = Sequence[tuple[int, int]]  # from this time in milliseconds on, this revision; in order


def revision_at(upgrades: Upgrades, at_ms: int) -> int:
    """The revision that an installation had reached by then."""
    return max((each for since_ms, each in upgrades if since_ms <= at_ms), default=FIRST_REVISION)
