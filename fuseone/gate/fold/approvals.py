"""What people allow: approvals, grants and roots."""

from typing import Literal

from msgspec.structs import replace

from fuseone.gate.fold.core import Fold, folds, with_item
from fuseone.gate.quorum import is_restricted
from fuseone.gate.state import Approval, Identity, Question, Vote, refusal_of
from fuseone.trail import kinds
from fuseone.trail.parts import Content
from fuseone.trail.seal import Step

STATUS_AFTER: dict[str, Literal["approved", "refused", "expired", "withdrawn"]] = {
    "approve": "approved",
    "refuse": "refused",
    "expire": "expired",
    "withdraw": "withdrawn",
}


@folds(kinds.ApprovalRequested)
def _requested(fold: Fold, step: Step, data: kinds.ApprovalRequested) -> None:
    state, facts = fold.state, fold.facts
    due_ms = step.at_ms + data.expires_s * 1000
    approval = Approval(due_ms, step.seq, data.id, step.at_ms, data.rules, data.effect)
    approval.terms, approval.reasons = data.terms, data.reasons
    facts.put(step.seq, approval)
    state.approvals += 1
    state.pending = (*state.pending, step.seq)
    if data.effect is None:
        state.threshold = step.seq
        return
    if data.terms:
        facts.put(data.terms, Identity(None, approval=step.seq))
    else:
        identity = facts.need(Question, data.id).identity or ""
        known = facts.get(Identity, identity) or Identity(None)
        facts.put(identity, replace(known, approval=step.seq))


@folds(kinds.ApprovalAnswered)
def _answered(fold: Fold, step: Step, data: kinds.ApprovalAnswered) -> None:
    approval = replace(fold.facts.need(Approval, data.approval))
    approval.votes += (Vote(step.actor, step.seq, data.groups),)
    _note_tell(fold, approval, data.tell)
    fold.facts.put(data.approval, approval)


def _note_tell(fold: Fold, approval: Approval, tell: Content | None) -> None:
    """Words about a call go with the next decision on it, and those about spend with any."""
    if approval.effect is None:
        fold.tell(tell)
    elif tell:
        approval.tells += (tell.ref,)


@folds(kinds.ApprovalDecided)
def _decided(fold: Fold, step: Step, data: kinds.ApprovalDecided) -> None:
    state = fold.state
    approval = replace(fold.facts.need(Approval, data.approval), due_ms=None, scope=data.scope)
    approval.status = STATUS_AFTER[data.decision]
    approval.decided, approval.decided_by = step.seq, step.actor
    if data.decision == "approve" and any(map(is_restricted, approval.reasons)):
        approval.votes += (Vote(step.actor, step.seq, data.groups),)
    _note_tell(fold, approval, data.tell)
    if data.covered_by:
        approval.covered, approval.scope = True, "tool"
    if data.decision == "refuse" and approval.terms:
        identity = fold.facts.need(Question, approval.call).identity or ""
        fold.facts.put(refusal_of(identity), Identity(None, approval=approval.step))
    fold.facts.put(data.approval, approval)
    state.pending = tuple(seq for seq in state.pending if seq != data.approval)
    if approval.effect is None:
        # A refusal parks the run, and whoever resumes it has answered the question.
        state.threshold_passed = True
    elif data.scope == "tool":
        tool = fold.facts.need(Question, approval.call).name
        state.trusted = {**state.trusted, tool: (step.seq, approval.rules)}


@folds(kinds.GrantsDeclared)
def _grants_declared(fold: Fold, step: Step, data: kinds.GrantsDeclared) -> None:
    fold.state.grants += tuple((step.seq, grant) for grant in data.grants)


@folds(kinds.RootGranted)
def _root_granted(fold: Fold, step: Step, data: kinds.RootGranted) -> None:
    fold.state.roots = with_item(fold.state.roots, data.root)
