"""Who answered the approval that a decision waited for or rests on."""

from collections.abc import Sequence
from typing import NamedTuple

from fuseone.gate.fold.approvals import STATUS_AFTER
from fuseone.gate.state import Approval
from fuseone.service.access.tokens import names_of
from fuseone.service.core import Service
from fuseone.service.evidence.damage import sound_steps
from fuseone.store.queries.facts import read_facts
from fuseone.store.queries.steps import Place
from fuseone.trail.kinds import ApprovalAnswered, ApprovalDecided, GateDecided
from fuseone.trail.seal import Step, to_time


class Answers(NamedTuple):
    """Cells of the CSV. Several people are parted by `; `, in the order in which they answered."""

    answer: str = ""
    answered_at: str = ""
    approvers: str = ""
    approver_groups: str = ""
    approver_ids: str = ""
    refused_by: str = ""


async def answers_to(service: Service, decisions: Sequence[Step]) -> list[Answers]:
    """One for each decision. Stored facts only say where to look: all comes from checked steps."""
    requests = [_request_of(step) for step in decisions]
    wanted = sorted({each for each in requests if each})
    where: dict[Place, list[int]] = {}
    for fact, state in await read_facts(service.reports, Approval, wanted):
        seqs = {vote.step for vote in fact.votes} | ({fact.decided} if fact.decided else set())
        where[state.id, fact.step] = sorted(seqs)
    places = [
        [(step.run, seq) for seq in (where.get(request, []) if request else _whole_tool(step))]
        for step, request in zip(decisions, requests, strict=True)
    ]
    steps = await sound_steps(service, [place for each in places for place in each])
    names = await names_of(service, {step.actor for step in steps.values()}) if steps else {}
    return [
        _describe([steps.get(place) for place in each], names) if request or each else Answers()
        for request, each in zip(requests, places, strict=True)
    ]


def _request_of(step: Step) -> Place | None:
    decided = step.data
    assert isinstance(decided, GateDecided)
    if decided.code in ("approval_refused", "approval_expired"):
        return step.run, decided.because[0]
    return (step.run, decided.approval) if decided.approval else None


def _whole_tool(step: Step) -> tuple[int, ...]:
    decided = step.data
    assert isinstance(decided, GateDecided)
    return decided.because[-1:] if decided.code == "tool_approved" else ()


def _describe(steps: list[Step | None], names: dict[str, str]) -> Answers:
    found, approvals = Answers("pending"), []
    for step in steps:
        if not (step and isinstance(data := step.data, ApprovalAnswered | ApprovalDecided)):
            return Answers("broken")
        name, decision = names.get(step.actor, step.actor), "approve"
        if isinstance(data, ApprovalDecided):
            decision = data.decision
            refused_by = name if decision == "refuse" else ""
            found = Answers(STATUS_AFTER[decision], to_time(step.at_ms), refused_by=refused_by)
        if decision == "approve":
            approvals.append((name, " ".join(data.groups), step.actor))
    who, groups, ids = ("; ".join(each[column] for each in approvals) for column in range(3))
    return found._replace(approvers=who, approver_groups=groups, approver_ids=ids)
