"""Which budgets a run shares with others. They are always today's policy's, by UTC day or month."""

from fuseone.gate.draft import Draft, World
from fuseone.policy.model import Policy
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.seal import to_time

_DATE_LENGTH = {"day": 10, "month": 7}


def budgets_in_force(policy: Policy, owner: str, now_ms: int) -> dict[str, int]:
    """Limits by name, such as `support/2026-12`, for an agent or for the installation."""
    agent = policy.agents.get(owner)
    limits = policy.budgets if owner == INSTALLATION else agent.budgets if agent else {}
    return {
        f"{owner}/{to_time(now_ms)[: _DATE_LENGTH[period]]}": most
        for period, most in limits.items()
    }


def budgets_over(run: Draft, world: World) -> dict[str, int]:
    """The installation's, its agent's, and those of its ancestors' agents."""
    owners = (INSTALLATION, *(each.state.agent for each in (run, *world.ancestors(run))))
    return {
        name: most
        for owner in owners
        for name, most in budgets_in_force(world.latest, owner, run.now_ms).items()
    }
