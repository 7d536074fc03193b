"""The installation's own chain: which policy, halts and wrapping key are in force."""

from fuseone.gate.fold.core import Fold, folds
from fuseone.gate.revisions import FIRST_REVISION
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
