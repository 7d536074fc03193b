"""Who is asking, and what their roles let them do."""

from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from fuseone.gate.errors import ForbiddenError
from fuseone.gate.state import RunState
from fuseone.trail import acts

Role = Literal["integrator", "approver", "auditor", "author", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)

READERS: tuple[Role, ...] = ("integrator", "approver", "auditor")


class Caller(Struct, frozen=True):
    id: str  # the principal's opaque id, which steps name as their actor
    name: str
    roles: frozenset[str]
    agents: frozenset[str] = frozenset()  # empty: every agent
    models: tuple[str, ...] = ()  # empty: every model
    token: str | None = None  # the token's id
    rate_per_s: int | None = None
    expires_ms: int | None = None
    epoch: int = 0  # in which the token was last checked
    trace: str | None = None  # the W3C trace id of the request in hand
    groups: frozenset[str] = frozenset()  # in which it answers approvals; no role implies one
    own_runs: bool = False  # of its agents' runs, it sees only those that it started
    # For a person whose roles are limited to different agents. `agents` is then all that they see.
    agents_by_role: Mapping[str, frozenset[str]] = {}
    parent_span: str | None = None  # the caller's span in `trace`

    def has(self, *roles: Role) -> bool:
        return "admin" in self.roles or not self.roles.isdisjoint(roles)

    def sees(self, agent: str) -> bool:
        return not self.agents or agent in self.agents

    def sees_run(self, state: RunState) -> bool:
        return self.sees(state.agent) and (not self.own_runs or self.id in state.starters)

    def require(self, *roles: Role) -> None:
        if not self.has(*roles):
            raise ForbiddenError("role_required", f"This takes the role {' or '.join(roles)}.")

    def _agents_as(self, roles: Iterable[str]) -> frozenset[str]:
        held = self.roles.intersection({*roles, "admin"})
        each = [self.agents_by_role.get(role, self.agents) for role in held]
        return frozenset[str]().union(*each) if all(each) else frozenset()

    def on(self, agent: str) -> "Caller":
        """With only the roles that cover this agent. Ask it before acting on a run."""
        if not self.agents_by_role:
            return self
        roles = {role for role, of in self.agents_by_role.items() if not of or agent in of}
        return replace(self, roles=frozenset(roles))

    def acting_as(self, *roles: Role) -> "Caller":
        """Seeing only the agents that these roles cover."""
        self.require(*roles)
        return replace(self, agents=self._agents_as(roles))

    def with_grants(self, grants: Iterable[str]) -> "Caller":
        """Each is a role, or `ROLE:AGENT` for a role that covers that agent."""
        by_role: dict[str, set[str]] = {}
        for role, _, agent in (grant.partition(":") for grant in grants):
            by_role.setdefault(role, set()).add(agent)
        limits = {role: self.agents if "" in of else frozenset(of) for role, of in by_role.items()}
        who = replace(self, roles=frozenset(limits), agents_by_role=limits)
        return replace(who, agents=who._agents_as(READERS if who.has(*READERS) else ROLES))

    def has_everywhere(self, *roles: Role) -> bool:
        return self.has(*roles) and not self._agents_as(roles)

    def require_everywhere(self, *roles: Role) -> None:
        """For what concerns the whole installation, which a role for some agents may not touch."""
        if self.acting_as(*roles).agents:
            raise ForbiddenError(
                "role_required", "This takes a token or role that is not limited to agents."
            )


OPERATOR = Caller(acts.OPERATOR, "the operator", frozenset({"admin"}))
SERVICE = Caller(acts.SERVICE, "the service", frozenset({"admin"}))
