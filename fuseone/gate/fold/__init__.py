"""RunState = fold(steps)."""

# Each module registers the effects of its kinds.
from fuseone.gate.fold import approvals, calls, installation, lifecycle  # noqa: F401
from fuseone.gate.fold.core import DAY_MS, Fold, TallyKey

__all__ = ["DAY_MS", "Fold", "TallyKey"]
