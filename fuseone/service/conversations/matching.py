"""Finding where a request's history left off, and in which runs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fuseone.service.conversations.messages import TEXT
from fuseone.service.conversations.places import Places
from fuseone.store.append.places import MAX_PLACES, Place
from fuseone.store.append.unit_of_work import UnitOfWork

MAX_MATCHES = MAX_PLACES - 1  # so that a further one shows
_RECENT_POSITIONS = 16
_EARLIER_POSITIONS = 64
_EARLIER_ANCHORS = 500


class _Candidate(NamedTuple):
    length: int  # how many of the history's items it accounts for
    exact: bool
    certain: bool  # no other conversation is likely to give it by chance


@dataclass
class Match:
    """Each list has the newest run first."""

    furthest: list[Place] = field(default_factory=list)  # the places furthest into the history
    answers: list[Place] = field(default_factory=list)  # those of the history's last answer
    count: int = 0  # how many items come before `furthest`
    exact_count: int = 0  # how many leading items are known to be as they were
    certain: bool = False
    knows_tools: bool = False
    is_partial: bool = False  # more runs matched than these

    def within(self, runs: set[str]) -> "Match":
        furthest = [place for place in self.furthest if place.run in runs]
        answers = [place for place in self.answers if place.run in runs]
        partial = len(runs) < len(self.runs)
        return replace(self, furthest=furthest, answers=answers, is_partial=partial)

    @property
    def runs(self) -> list[str]:
        return list(dict.fromkeys(place.run for place in self.furthest + self.answers))

    @property
    def answerers(self) -> int:
        """How many conversations were given the history's last answer."""
        return len({place.run for place in self.answers if place.kind != "branch"})


async def find(work: UnitOfWork, places: Places, run: str | None, tools: str | None) -> Match:
    """Looks only in `run`, if that is given. The usual request takes one query."""
    match, total, answered = Match(), len(places.names), places.answered
    recent = {answered, *range(max(answered, total - _RECENT_POSITIONS), total + 1)} - {0}
    wanted = _exact(places, recent) if answered or run else {}
    found = await work.places([*wanted, *filter(None, [tools])], run)
    match.knows_tools = any(place.digest == tools for place in found)
    _take(match, wanted, found, answered)
    start = places.last_answer_start
    if answered and not match.answers:
        wanted = _anchors(places, start, answered, answered)
        _take(match, wanted, await work.places(wanted, run), answered)
    if answered and not match.furthest:
        wanted = _anchors(places, max(start - _EARLIER_ANCHORS, 0), start, None)
        earlier = _exact(places, range(max(answered - _EARLIER_POSITIONS, 1), answered))
        # A first message alone is no match: any number of conversations may have begun with it.
        wanted |= {digest: each for digest, each in earlier.items() if each.certain}
        _take(match, wanted, await work.places(wanted, run), answered)
    return match


async def runs_that_gave(work: UnitOfWork, places: Places, indexes: Collection[int]) -> list[str]:
    """Where the answers among some of the history's items came from."""
    anchors = places.anchors(0, places.answered)
    wanted = [digest for index, digest in anchors if index in indexes][-_EARLIER_ANCHORS:]
    found = await work.places(wanted)
    return list(dict.fromkeys(place.run for place in found))[:MAX_MATCHES]


def _exact(places: Places, counts: Iterable[int]) -> dict[str, _Candidate]:
    return {
        places.exact(count): _Candidate(count, True, places.follows_an_answer(count))
        for count in counts
    }


def _anchors(places: Places, start: int, end: int, count: int | None) -> dict[str, _Candidate]:
    return {
        digest: _Candidate(count or index + 1, False, places.names[index][0] != TEXT)
        for index, digest in places.anchors(start, end)
    }


def _take(match: Match, wanted: dict[str, _Candidate], found: list[Place], answered: int) -> None:
    ranked = [(wanted[place.digest], place) for place in found if place.digest in wanted]
    if not ranked:
        return
    # A call's id tells conversations apart where their words do not.
    at_answer = [
        (c, place) for c, place in ranked if c.length == answered and place.kind != "request"
    ]
    surest = max((candidate for candidate, _ in at_answer), default=None)
    match.answers += [place for candidate, place in at_answer if candidate == surest]
    best = max(candidate for candidate, _ in ranked)
    if not match.furthest:
        match.furthest = [place for candidate, place in ranked if candidate == best]
        match.count, match.certain = best.length, best.certain
        match.exact_count = max((each.length for each, _ in ranked if each.exact), default=0)
