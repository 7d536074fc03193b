"""The installation's own chain: which policy, halts and wrapping key are in force."""

from msgspec.structs import replace

from fuseone.gate.fold.core import Fold, folds
from fuseone.gate.revisions import FIRST_REVISION
from fuseone.gate.state import Proposal
from fuseone.trail import acts
from fuseone.trail.seal import Step


@folds(acts.InstallationStarted)
def _started(fold: Fold, step: Step, data: acts.InstallationStarted) -> None:
    fold.state.agent, fold.state.started_ms = acts.INSTALLATION, step.at_ms
    if data.revision > FIRST_REVISION:
        fold.state.upgrades = ((0, data.revision),)


@folds(acts.GateUpgraded)
def _upgraded(fold: Fold, step: Step, data: acts.GateUpgraded) -> None:
    fold.state.upgrades += ((step.at_ms, data.revision),)


@folds(acts.PolicyLoaded)
def _policy_loaded(fold: Fold, step: Step, data: acts.PolicyLoaded) -> None:
    fold.state.policy, fold.state.currency = data.policy, data.currency
    fold.state.proposal = None


@folds(acts.PolicyApprovalSet)
def _approval_set(fold: Fold, step: Step, data: acts.PolicyApprovalSet) -> None:
    fold.state.second_author, fold.state.proposal = data.required, None


@folds(acts.PolicyProposed)
def _proposed(fold: Fold, step: Step, data: acts.PolicyProposed) -> None:
    authors = () if step.actor == acts.SERVICE else (step.actor,)
    fold.state.proposal = Proposal(data.policy, step.seq, authors)


@folds(acts.PolicyApproved)
def _approved(fold: Fold, step: Step, data: acts.PolicyApproved) -> None:
    if proposal := fold.state.proposal:
        fold.state.proposal = replace(proposal, authors=(*proposal.authors, step.actor))


@folds(acts.PolicyRejected)
def _rejected(fold: Fold, step: Step, data: acts.PolicyRejected) -> None:
    if proposal := fold.state.proposal:
        fold.state.proposal = replace(proposal, rejected=True)


@folds(acts.KeyAdded)
def _key_added(fold: Fold, step: Step, data: acts.KeyAdded) -> None:
    if data.use == "wrapping":
        fold.state.wrapping_key = data.key


@folds(acts.HaltSet)
def _halt_set(fold: Fold, step: Step, data: acts.HaltSet) -> None:
    fold.state.halts = {**fold.state.halts, step.seq: data}


@folds(acts.HaltLifted)
def _halt_lifted(fold: Fold, step: Step, data: acts.HaltLifted) -> None:
    fold.state.halts = {seq: halt for seq, halt in fold.state.halts.items() if seq != data.halt}
