"""The kinds of step on a run's chain. docs/auditing/seal-format.md describes each field."""

from fuseone.trail.kinds.calls import *  # noqa: F403
from fuseone.trail.kinds.runs import *  # noqa: F403
