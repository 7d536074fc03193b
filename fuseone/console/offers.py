"""Which of a run's forms a person is shown. The service decides again when one is sent."""

from dataclasses import dataclass

from fuseone.gate.draft import Draft
from fuseone.gate.errors import ForbiddenError
from fuseone.service.callers import Caller
from fuseone.service.runs.lifecycle import INTEGRATOR_RESUMES, require_approver


@dataclass(frozen=True)
class Offers:
    answer: bool  # refuse an approval, or record an outcome
    approve: bool  # approve, raise a ceiling or grant a root, which a run's starter may not
    resume: bool
    retry: bool
    cancel: bool
    succeed: bool
    correct: bool


def offers(who: Caller, run: Draft) -> Offers:
    state, who = run.state, who.on(run.state.agent)
    code = state.stop.code if state.stop and not state.ended else None
    drives = who.has("integrator", "approver")
    answers = drives and _stands_for_approver(who, run)
    approves = answers and (run.agent.self_approval or who.id not in state.starters)
    barred = code == "spend_refused" and not approves  # going on would be to spend more
    return Offers(
        answer=answers,
        approve=approves,
        resume=code not in (None, "continuations_used")
        and not barred
        and (answers or (drives and code in INTEGRATOR_RESUMES)),
        retry=approves and code == "continuations_used",
        cancel=drives and not state.ended,
        succeed=drives and not (state.successor or state.erased or barred),
        correct=not state.erased,
    )


def _stands_for_approver(who: Caller, run: Draft) -> bool:
    try:
        require_approver(who, run)
    except ForbiddenError:
        return False
    return True
