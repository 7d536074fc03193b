"""Putting a policy version in force for new runs."""

import asyncio

import structlog

from fuseone.gate.draft import Draft
from fuseone.gate.errors import ConflictError
from fuseone.gate.revisions import REVISION
from fuseone.gate.state import RunState
from fuseone.policy.loading import load_pack
from fuseone.policy.model import Policy
from fuseone.service.callers import SERVICE, Caller
from fuseone.service.core import Service
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries.runs import has_runs
from fuseone.trail import acts

log = structlog.get_logger()


async def publish(service: Service, who: Caller, policy: Policy) -> None:
    """Stores the text and seals its digest, unless it is the version in force already.

    Where a second author is required, it is only proposed.
    """
    who.require_everywhere("author")

    async def operation(work: UnitOfWork, chain: Draft) -> None:
        if chain.state.policy == policy.digest:
            return
        currency = await currency_of(policy, work, chain)
        assert work.connection
        await service.ledger.policies.put(work.connection, policy)
        if not chain.state.second_author:
            chain.seal(acts.PolicyLoaded(policy.digest, currency))
        elif _is_new_proposal(chain.state, policy, who):
            chain.seal(acts.PolicyProposed(policy.digest))

    await service.act(who, operation)


def _is_new_proposal(chain: RunState, policy: Policy, who: Caller) -> bool:
    """Each replica finds the same folder at each start, which must not undo people's answers."""
    proposal = chain.proposal
    if proposal is None or proposal.policy != policy.digest:
        return True
    return who.id != SERVICE.id and (proposal.rejected or not proposal.authors)


async def currency_of(policy: Policy, work: UnitOfWork, chain: Draft) -> str:
    """The installation's currency under this version. Records cannot change theirs."""
    old, new = chain.state.currency, policy.rates.currency or chain.state.currency
    if old and new != old and await has_runs(work, but=acts.INSTALLATION):
        raise ConflictError(
            "currency_changed",
            f"The pack's currency is {new}, but this installation's records are in {old}. "
            f"Give the rates in {old}, or start a new installation.",
        )
    return new


async def publish_folder(service: Service) -> None:
    """Raises PackError or ConflictError, and then the last good version stays in force."""
    await _record_upgrade(service)
    policy = await asyncio.to_thread(load_pack, service.settings.policies)
    await publish(service, SERVICE, policy)
    service.policy_error = None
    in_force = service.ledger.latest.digest == policy.digest
    log.info("policy_in_force" if in_force else "policy_awaits_approval", policy=policy.digest)


async def _record_upgrade(service: Service) -> None:
    """Marks when this release began to decide, so that no later decision passes for an old one."""

    def is_due(chain: RunState) -> bool:
        return all(revision < REVISION for _, revision in chain.upgrades)

    async def operation(work: UnitOfWork, chain: Draft) -> None:
        if is_due(chain.state):
            chain.seal(acts.GateUpgraded(REVISION))

    if is_due(service.ledger.installation):
        await service.act(SERVICE, operation)


def report_broken(service: Service, error: Exception) -> None:
    service.policy_error = str(error)
    log.error("policy_rejected", problems=str(error), in_force=service.ledger.latest.digest)
