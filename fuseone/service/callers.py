"""Who is asking, and what their roles let them do."""

from typing import Literal, get_args

from msgspec import Struct

from fuseone.gate.errors import ForbiddenError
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
    epoch: int = 0  # the length of the installation's chain when the token was last checked
    trace: str | None = None  # the W3C trace id of the request in hand
    groups: frozenset[str] = frozenset()  # in which it answers approvals; no role implies one

    def has(self, *roles: Role) -> bool:
        return "admin" in self.roles or not self.roles.isdisjoint(roles)

    def sees(self, agent: str) -> bool:
        return not self.agents or agent in self.agents

    def require(self, *roles: Role) -> None:
        if not self.has(*roles):
            raise ForbiddenError("role_required", f"This takes the role {' or '.join(roles)}.")

    def require_everywhere(self, *roles: Role) -> None:
        """For what concerns the whole installation, which a token for some agents may not touch."""
        self.require(*roles)
        if self.agents:
            raise ForbiddenError(
                "role_required", "This takes a token that is not limited to agents."
            )


OPERATOR = Caller(acts.OPERATOR, "the operator", frozenset({"admin"}))
SERVICE = Caller(acts.SERVICE, "the service", frozenset({"admin"}))
