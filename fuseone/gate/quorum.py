"""Who must approve a call: the groups that may answer, and how many principals.

One approval is given in one group. It counts for every rule that names that group, and for every
rule that names none. So someone who is in both finance and legal cannot stand for both.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from fuseone.gate.state import Vote
from fuseone.gate.views import NeedView

_MOST_ASSIGNMENTS = 1024  # past this, the least promising are dropped, which can only ask for more


class Asking(Protocol):
    @property
    def approvers(self) -> tuple[str, ...]: ...
    @property
    def quorum(self) -> int: ...


def is_restricted(ask: Asking) -> bool:
    """Whether it takes more than any one approver."""
    return bool(ask.approvers) or ask.quorum > 1


def needs_of(asks: Iterable[Asking], votes: Sequence[Vote] = ()) -> tuple[NeedView, ...]:
    """What the restricted asks require, and how many approvals each still lacks."""
    quorums: dict[tuple[str, ...], int] = {}
    for ask in filter(is_restricted, asks):
        groups = tuple(sorted(set(ask.approvers)))
        quorums[groups] = max(quorums.get(groups, 0), ask.quorum)
    if not quorums:
        return ()
    # Which of their groups a person stands for is settled last, so the order of answers is free.
    assignments = [tuple(quorums.values())]
    for vote in votes:
        after = {
            tuple(max(n - (not of or group in of), 0) for of, n in zip(quorums, left, strict=True))
            for left in assignments
            for group in vote.groups or ("",)
        }
        assignments = sorted(after, key=lambda left: (sum(left), left))[:_MOST_ASSIGNMENTS]
    return tuple(map(NeedView, quorums, quorums.values(), assignments[0]))


def is_met(needs: Iterable[NeedView]) -> bool:
    return not any(need.missing for need in needs)


def named_groups(needs: Iterable[NeedView], groups: Collection[str]) -> tuple[str, ...]:
    """Those of a person's groups that the needs name."""
    return tuple(sorted({group for need in needs for group in need.approvers if group in groups}))


def why_not(needs: Sequence[NeedView], groups: Collection[str]) -> str | None:
    """Why someone in these groups may neither approve nor refuse, if that is so."""
    if not needs or named_groups(needs, groups) or not all(need.approvers for need in needs):
        return None
    wanted = sorted({group for need in needs for group in need.approvers})
    return f"Only a member of {' or '.join(wanted)} may answer this, and you are not one."


def describe_needs(needs: Iterable[NeedView]) -> str:
    """Such as "It needs 2 approvals from finance and 1 more approval from legal."."""
    parts = [
        f"{need.missing}{' more' * (need.missing < need.quorum)} approval{'s' * (need.missing > 1)}"
        + f" from {' or '.join(need.approvers)}" * bool(need.approvers)
        for need in needs
        if need.missing
    ]
    return f"It needs {' and '.join(parts)}." if parts else ""
