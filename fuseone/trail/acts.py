"""The kinds of step on the installation's own chain.

None holds a subject's digest, which could confirm a guess for ever.
"""

from typing import Literal

from fuseone.trail.parts import Content, Data, Link

INSTALLATION = "$installation"  # no run can take this id
SERVICE = "$service"  # the actor of what the service does by itself
OPERATOR = "$operator"  # the actor of a command run with the keys and the database at hand

Method = Literal["link", "oidc", "token"]
KeyUse = Literal["signing", "wrapping"]
ErasureScope = Literal["subject", "run", "content", "reapplied"]
ExportForm = Literal["bundle", "csv", "report"]  # a report shows the reasons for openings
HoldScope = Literal["subject", "run"]


class InstallationStarted(Data, frozen=True):
    kind = "installation_started"
    revision: int = 1


class GateUpgraded(Data, frozen=True):
    """From here on, decisions are made by this revision of the Gate's logic, or a later one."""

    kind = "gate_upgraded"
    revision: int


class TokenCreated(Data, frozen=True):
    kind = "token_created"
    token: str
    principal: str
    roles: tuple[str, ...]
    agents: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    rate_per_s: int | None = None
    expires: str | None = None
    groups: tuple[str, ...] = ()
    own_runs: bool = False


class TokenRevoked(Data, frozen=True):
    kind = "token_revoked"
    token: str


class PolicyLoaded(Data, frozen=True):
    kind = "policy_loaded"
    policy: str
    currency: str


class PolicyApprovalSet(Data, frozen=True):
    """Whether a new policy version needs a second author."""

    kind = "policy_approval_set"
    required: bool


class PolicyProposed(Data, frozen=True):
    """It replaces any earlier proposal. An actor other than the service is its first author."""

    kind = "policy_proposed"
    policy: str


class PolicyApproved(Data, frozen=True):
    kind = "policy_approved"
    policy: str
    replay: int  # the step of the actor's replay of it
    note: Content | None = None


class PolicyRejected(Data, frozen=True):
    kind = "policy_rejected"
    policy: str
    note: Content | None = None


class HaltSet(Data, frozen=True):
    kind = "halt_set"
    scope: Literal["tool", "agent", "everything"]
    name: str | None = None
    reason: Content | None = None


class HaltLifted(Data, frozen=True):
    kind = "halt_lifted"
    halt: int


class SessionStarted(Data, frozen=True):
    """Its actor is the principal who signed in."""

    kind = "session_started"
    session: str
    method: Method
    roles: tuple[str, ...]
    expires: str
    token: str | None = None  # the token that it stands in for, and ends with
    groups: tuple[str, ...] = ()


class SessionEnded(Data, frozen=True):
    kind = "session_ended"
    session: str


class PolicyReplayed(Data, frozen=True):
    """A replay reads content, so it is accounted for."""

    kind = "policy_replayed"
    draft: str | None = None  # its digest, which names no stored version; absent in an audit
    files: Content | None = None
    since: str | None = None
    agents: tuple[str, ...] = ()
    run: str | None = None


class ExportMade(Data, frozen=True):
    """Sealed before the first byte leaves, so that the bundle holds its own record."""

    kind = "export_made"
    scope: Literal["everything", "period", "run"]
    form: ExportForm = "bundle"
    run: str | None = None
    steps: int | None = None  # how many that run had
    start: str | None = None
    end: str | None = None
    content: bool = False
    reason: Content | None = None
    agents: tuple[str, ...] = ()  # given where its maker is limited to these
    runs: str | None = None  # then, for more than one run, the digest of their ids


class KeyAdded(Data, frozen=True):
    kind = "key_added"
    use: KeyUse
    key: str  # a signing key's verifier key, or a wrapping key's id


class KeyRetired(Data, frozen=True):
    kind = "key_retired"
    use: KeyUse
    key: str


class DatabaseRestored(Data, frozen=True):
    """The log went back to `size` leaves, because the database was restored from a backup."""

    kind = "database_restored"
    size: int
    root: str
    reason: Content | None = None


class ErasureOrdered(Data, frozen=True):
    kind = "erasure_ordered"
    scope: ErasureScope
    reason: Content | None = None


class ErasureCompleted(Data, frozen=True):
    kind = "erasure_completed"
    erasure: int
    items: int  # how many were deleted
    runs: tuple[Link, ...] = ()  # the `content_erased` step of each run that lost its key
    refs: tuple[str, ...] = ()  # the items that were erased singly


class LegalHoldPlaced(Data, frozen=True):
    kind = "legal_hold_placed"
    scope: HoldScope
    run: str | None = None
    subject: Content | None = None  # salted, so that once it is erased its digest confirms nothing
    reason: Content | None = None


class LegalHoldReleased(Data, frozen=True):
    kind = "legal_hold_released"
    hold: int
    reason: Content | None = None


class ReasonKept(Data, frozen=True):
    """The reason for an opening, moved here since the key of its run is being destroyed."""

    kind = "reason_kept"
    ref: str  # what it was in its run
    reason: Content | None = None


class ContentSearched(Data, frozen=True):
    """The value that was looked for is kept nowhere."""

    kind = "content_searched"


class ListOpened(Data, frozen=True):
    """The reasons and subjects in one page of a list were opened together."""

    kind = "list_opened"
    refs: tuple[str, ...] = ()


class SubjectExported(Data, frozen=True):
    """Sealed before the first byte leaves."""

    kind = "subject_exported"
    runs: tuple[str, ...] = ()
    reason: Content | None = None
