"""A second author's approval of a policy, where the installation requires one.

A new version is then only proposed, and goes into force once two different authors stand behind it.
Saving it in the editor counts as one. Nobody is known to have made an edit in the pack's folder,
so that takes two approvals. Whoever approves must first have replayed history against it.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from fuseone.gate.draft import Draft
from fuseone.gate.errors import ConflictError, ForbiddenError, NotFoundError
from fuseone.gate.patterns import matching
from fuseone.gate.requests import Request, Text
from fuseone.gate.state import Proposal
from fuseone.service.access.tokens import names_of
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.policies.previews import Preview, preview_replay
from fuseone.service.policies.publishing import currency_of
from fuseone.service.policies.versions import Difference, compare_versions
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries.steps import notable_steps
from fuseone.trail import acts
from fuseone.trail.parts import Verdict

AUTHORS_NEEDED = 2

Digest = Annotated[str, matching(r"^[0-9a-f]{12,64}$", "a policy's digest, or its start", 64)]


class RequireApproval(Request):
    required: bool


class ReplayProposal(Request):
    policy: Digest
    days: Annotated[int, Meta(ge=1, le=366)] = 7


class AnswerProposal(Request):
    """`policy` names the version that was read, so that a newer one is never approved unseen."""

    policy: Digest
    decision: Literal["approve", "reject"]
    note: Text | None = None


class ProposalView(Struct):
    policy: str
    step: int  # of the installation's chain
    status: Literal["pending", "rejected"]
    authors: dict[str, str]  # those who stand behind it: names by principal
    missing: int
    differences: list[Difference]  # from the version in force


class PolicyApproval(Struct):
    required: bool
    in_force: str
    proposal: ProposalView | None


class ChangedVerdict(Struct):
    run: str
    step: int
    name: str  # the tool, or `provider/model`
    rule: str
    was: Verdict
    would_be: Verdict


class ProposalReplay(Struct):
    decisions: int
    unknown: int
    complete: bool
    changed: dict[str, int]  # by rule
    examples: list[ChangedVerdict]


async def get_standing(service: Service, who: Caller) -> PolicyApproval:
    who.require_everywhere("author", "auditor")
    await service.ledger.refresh()
    chain, view = service.ledger.installation, None
    if proposal := chain.proposal:
        names = await names_of(service, set(proposal.authors))
        view = ProposalView(
            proposal.policy,
            proposal.step,
            "rejected" if proposal.rejected else "pending",
            {id: names[id] for id in proposal.authors},
            AUTHORS_NEEDED - len(proposal.authors),
            await compare_versions(service, who, chain.policy, proposal.policy),
        )
    return PolicyApproval(chain.second_author, chain.policy, view)


async def require_approval(
    service: Service, who: Caller, request: RequireApproval
) -> PolicyApproval:
    """It is kept on the chain, not in a setting, so that it binds every replica and is audited."""
    who.require_everywhere("admin")

    async def operation(work: UnitOfWork, chain: Draft) -> None:
        if not chain.state.policy:
            raise ConflictError("no_policy", "No policy is in force yet. Start the server first.")
        if chain.state.second_author != request.required:
            chain.seal(acts.PolicyApprovalSet(request.required))

    await service.act(who, operation)
    return await get_standing(service, who)


def _pending(proposal: Proposal | None, digest: str) -> Proposal:
    if proposal is None or proposal.rejected:
        raise NotFoundError("proposal_not_found", "No policy version waits for approval.")
    if not proposal.policy.startswith(digest):
        detail = f"Version {proposal.policy[:12]} is proposed, not that one. Review it afresh."
        raise ConflictError("proposal_changed", detail, policy=proposal.policy)
    return proposal


async def replay_proposal(service: Service, who: Caller, request: ReplayProposal) -> Preview:
    who.require_everywhere("author")
    await service.ledger.refresh()
    proposal = _pending(service.ledger.installation.proposal, request.policy)
    policy = await service.ledger.policies.get(proposal.policy)
    return await preview_replay(service, who, dict(policy.sources), request.days)


async def summarise_replay(
    service: Service, who: Caller, request: ReplayProposal
) -> ProposalReplay:
    found = await replay_proposal(service, who, request)
    examples = [
        ChangedVerdict(c.run, c.step, c.name, c.rule, c.recorded.verdict, c.replayed.verdict)
        for group in found.groups
        for c in group.examples
    ]
    changed = {group.rule: group.count for group in found.groups}
    return ProposalReplay(found.decisions, found.unknown, found.complete, changed, examples)


async def answer_proposal(service: Service, who: Caller, request: AnswerProposal) -> PolicyApproval:
    who.require_everywhere("author")

    async def operation(work: UnitOfWork, chain: Draft) -> None:
        proposal = _pending(chain.state.proposal, request.policy)
        note = chain.keep_text("note", request.note)
        if request.decision == "reject":
            chain.seal(acts.PolicyRejected(proposal.policy, note))
            return
        if who.id in proposal.authors:
            detail = "You already stand behind this version. Another author must approve it."
            raise ForbiddenError("self_approval", detail)
        chain.seal(
            acts.PolicyApproved(proposal.policy, await _replay_by(work, who, proposal), note)
        )
        if len(proposal.authors) + 1 >= AUTHORS_NEEDED:
            policy = await service.ledger.policies.get(proposal.policy)
            chain.seal(acts.PolicyLoaded(policy.digest, await currency_of(policy, work, chain)))

    await service.act(who, operation)
    return await get_standing(service, who)


async def _replay_by(work: UnitOfWork, who: Caller, proposal: Proposal) -> int:
    """The step of this author's latest replay of the version over every agent."""
    found = await notable_steps(work, acts.INSTALLATION, acts.PolicyReplayed, after=proposal.step)
    for step in (each.read() for each in reversed(found)):
        data = step.data
        whole = isinstance(data, acts.PolicyReplayed) and not (data.agents or data.run)
        if whole and step.actor == who.id and getattr(data, "draft", None) == proposal.policy:
            return step.seq
    raise ConflictError(
        "replay_needed", "Replay history against this version before you approve it."
    )
