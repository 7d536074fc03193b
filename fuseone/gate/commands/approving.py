"""Answering an approval, and what happens when time runs out."""

from collections.abc import Collection

from msgspec.structs import replace

from fuseone.gate.checks.approval import NEVER_COVERED, approved_together, covered_rules
from fuseone.gate.commands.ending import park
from fuseone.gate.commands.steering import judge_own_run
from fuseone.gate.draft import Draft
from fuseone.gate.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from fuseone.gate.pricing import settle_overdue
from fuseone.gate.quorum import describe_needs, is_met, named_groups, needs_of, why_not
from fuseone.gate.requests import Answer
from fuseone.gate.state import Alarm, Approval, Fact, Question, Vote
from fuseone.trail import kinds


def no_such_approval() -> NotFoundError:
    return NotFoundError("approval_not_found", "There is no such approval among those you may see.")


def find_approval(run: Draft, step: int) -> Approval:
    approval = run.facts.find(Approval, step)
    if approval is None:
        raise no_such_approval()
    return approval


def may_cover_tool(approval: Approval) -> bool:
    plain = NEVER_COVERED.isdisjoint(approval.rules) and not needs_of(approval.reasons)
    return approval.effect == "write" and plain


def answer(run: Draft, step: int, request: Answer, groups: Collection[str] = ()) -> None:
    """`groups` are the actor's. One refusal refuses; an approval may leave the request pending."""
    approval = find_approval(run, step)
    needs = needs_of(approval.reasons)
    if barred := why_not(needs, groups):
        wanted = sorted({group for need in needs for group in need.approvers})
        raise ForbiddenError("not_an_approver", barred, approvers=wanted)
    approving = request.decision == "approve"
    own = approving and judge_own_run(run, "approve its calls")
    if approval.due_ms is None or run.now_ms >= approval.due_ms:
        status = "expired" if approval.due_ms else approval.status
        raise ConflictError(
            "already_decided",
            f"This approval is already {status}.",
            approval_status=status,
            decided_by=approval.decided_by,
        )
    if request.scope == "tool" and not (approving and may_cover_tool(approval)):
        raise InvalidError(
            "invalid_scope",
            "The whole tool can be approved only for a write inside its fences that is no repeat, "
            "and that takes no group or quorum.",
        )
    if approving and any(vote.by == run.actor for vote in approval.votes):
        more = describe_needs(needs_of(approval.reasons, approval.votes))
        raise ConflictError("already_answered", f"You have approved this, and count once. {more}")
    note, tell = run.keep_text("note", request.note), run.keep_text("tell", request.tell)
    named = named_groups(needs, groups)
    votes = (*approval.votes, Vote(run.actor, run.state.seq + 1, named))
    if approving and not is_met(needs_of(approval.reasons, votes)):
        run.seal(kinds.ApprovalAnswered(step, named, note, tell, own))
        return
    decided = kinds.ApprovalDecided(step, request.decision, request.scope, note, own)
    _decide(run, approval, replace(decided, groups=named, tell=tell))
    if request.scope == "tool":
        _approve_covered(run, run.facts.need(Question, approval.call).name, own)


def _approve_covered(run: Draft, tool: str, own: bool) -> None:
    """Calls that already wait would now be allowed, so their workers need wait no longer."""
    decided, rules = run.state.trusted[tool]
    run.facts.prefetch(Approval, run.state.pending)
    waiting = [run.facts.need(Approval, step) for step in run.state.pending]
    run.facts.prefetch(Question, (approval.call for approval in waiting))
    for approval in waiting:
        asked = run.facts.need(Question, approval.call).decided
        if asked and not all(count.fits for count in asked.counts):
            continue  # a call past a limit needs an answer of its own
        name = run.facts.need(Question, approval.call).name
        covered = covered_rules(rules if name == tool else ()).issuperset(approval.rules)
        if covered and may_cover_tool(approval) and approved_together(tool, name, run.policy):
            run.seal(
                kinds.ApprovalDecided(
                    approval.step, "approve", self_approved=own, covered_by=decided
                )
            )


def withdraw(run: Draft, step: int) -> None:
    """The asker no longer wants the call. Unlike after a refusal, it may be asked for again."""
    approval = find_approval(run, step)
    if approval.effect is None:
        raise ConflictError("not_withdrawable", "Only a person can answer for the run's spend.")
    if approval.status == "pending":
        run.seal(kinds.ApprovalDecided(step, "withdraw"))


def _decide(run: Draft, approval: Approval, decided: kinds.ApprovalDecided) -> None:
    step = run.seal(decided)
    if approval.effect is None and decided.decision != "approve":
        park(run, kinds.RunParked("spend_refused", (approval.step, step)))


def expire(run: Draft, kind: type[Fact], name: str) -> None:
    """Acts on one fact if its time has come."""
    fact = run.facts.find(kind, name)
    if fact is None or fact.due_ms is None or fact.due_ms > run.now_ms:
        return
    if isinstance(fact, Question):
        run.seal(settle_overdue(name, fact, run.policy.rates))
    elif isinstance(fact, Approval):
        _decide(run, fact, kinds.ApprovalDecided(fact.step, "expire"))
    elif isinstance(fact, Alarm):
        run.seal(kinds.RunWoke("time"))
