"""What people were asked about, ranked, so that an author sees which rule to loosen."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from statistics import median_low

from msgspec import Struct

from fuseone.gate.state import UNDECLARED, Approval
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.damage import broken, sound_steps
from fuseone.store.queries.facts import read_facts
from fuseone.store.queries.steps import Place, latest_of_kind
from fuseone.trail.kinds import ApprovalRequested, GateDecided
from fuseone.trail.seal import Step

PAGE = 1000

_ADVICE = {
    "taint": "Add a `then: trust` rule for the safe calls, or `if_vouched` on the tool.",
    "autonomy": "Add a `then: allow` rule for the safe calls, or raise `unattended`.",
    "fence": "List the commands that people keep approving.",
    "identity": "Have the tool report `no_effect` where it failed before acting.",
    "ceiling": "Raise the agent's `ask_at`.",
}


class Ranked(Struct):
    """The questions that one rule asked about one tool."""

    rule: str
    tool: str  # empty for a question about the run's spend
    asked: int
    only_reason: int  # how many of them no other rule asked too
    approved: int
    refused: int
    expired: int
    unanswered: int  # still pending, or withdrawn
    median_wait_s: int | None  # of those that a person answered
    longest_wait_s: int | None
    advice: str
    run: str  # where the latest one is
    step: int


class Ranking(Struct):
    questions: int  # one that several rules asked counts once here, and in each rule's row
    rows: list[Ranked]


class _Question(Struct):
    place: Place
    tool: str
    approval: Approval
    wait_s: int | None


class _Totals:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.waits_s: list[int] = []
        self.latest: Place | None = None

    def add(self, question: _Question) -> None:
        self.counts.update(["asked", question.approval.status])
        self.counts["only_reason"] += len(question.approval.rules) == 1
        self.latest = self.latest or question.place
        if question.wait_s is not None:
            self.waits_s.append(question.wait_s)

    def ranked(self, rule: str, tool: str) -> Ranked:
        counts, waits = self.counts, self.waits_s
        assert self.latest
        return Ranked(
            rule,
            tool,
            counts["asked"],
            counts["only_reason"],
            counts["approved"],
            counts["refused"],
            counts["expired"],
            counts["pending"] + counts["withdrawn"],
            median_low(waits) if waits else None,
            max(waits, default=None),
            _ADVICE.get(rule, "Narrow its `when`, or raise its `max` if it is a limit."),
            *self.latest,
        )


async def rank_questions(
    service: Service, who: Caller, since_ms: int, agent: str | None = None
) -> Ranking:
    """The most asked first."""
    who.require_everywhere("author", "auditor")
    totals: defaultdict[tuple[str, str], _Totals] = defaultdict(_Totals)
    questions = 0
    async for requests in _requests_since(service, since_ms):
        for question in await _questions(service, who, requests, agent):
            questions += 1
            for rule in question.approval.rules:
                totals[rule, question.tool].add(question)
    rows = [each.ranked(*key) for key, each in totals.items()]
    return Ranking(questions, sorted(rows, key=lambda row: (-row.asked, row.rule, row.tool)))


async def _requests_since(service: Service, since_ms: int) -> AsyncIterator[list[Place]]:
    """Pages of the steps that asked a person, newest first."""
    before = None
    kind = ApprovalRequested.kind
    while page := await latest_of_kind(service.reports, kind, "", before, PAGE, since_ms):
        yield page
        before = page[-1]


async def _questions(
    service: Service, who: Caller, requests: list[Place], agent: str | None
) -> list[_Question]:
    found = await read_facts(service.reports, Approval, requests)
    approvals = {
        (run.id, each.step): each
        for each, run in found
        if agent in (None, run.agent) and who.sees(run.agent)
    }
    # The decision that asked is the step before the request.
    places = [(run, seq - 1) for run, seq in approvals]
    places += [(run, each.decided) for (run, _), each in approvals.items() if each.decided]
    steps = await sound_steps(service, places)
    for run, _ in set(places) - steps.keys():
        raise broken(f"run {run}")
    return [
        _question((run, seq), each, steps[run, seq - 1], steps.get((run, each.decided or 0)))
        for (run, seq), each in approvals.items()
    ]


def _question(place: Place, approval: Approval, asked: Step, decided: Step | None) -> _Question:
    assert isinstance(asked.data, GateDecided)
    tool = (asked.data.tool or UNDECLARED) if approval.effect else ""
    wait_s = None
    if decided and approval.status in ("approved", "refused"):
        wait_s = (decided.at_ms - approval.requested_ms) // 1000
    return _Question(place, tool, approval, wait_s)
