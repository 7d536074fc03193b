"""A class for every table. The migrations make the tables, and a test holds the two equal.

Indexes, triggers and defaults are in the migrations alone. Give a field no default but None:
a statement that left it out would write NULL.
"""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any

from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlmodel import BigInteger, DateTime, Field, Integer, LargeBinary, SQLModel, Text

_TIME, _TEXTS = DateTime(timezone=True), ARRAY(Text)

Key = Annotated[str, Field(primary_key=True)]
IntKey = Annotated[int, Field(primary_key=True)]
BigKey = Annotated[int, Field(primary_key=True, sa_type=BigInteger)]
Big = Annotated[int, Field(sa_type=BigInteger)]
Time = Annotated[datetime, Field(sa_type=_TIME)]
MaybeTime = Annotated[datetime | None, Field(sa_type=_TIME)]
Texts = Annotated[list[str], Field(sa_type=_TEXTS)]
Document = Annotated[dict[str, Any], Field(sa_type=JSONB)]


class StepRow(SQLModel, table=True):
    __tablename__ = "steps"
    run_id: Key
    seq: IntKey
    body: bytes
    seal: bytes


class PolicyRow(SQLModel, table=True):
    __tablename__ = "policies"
    digest: Key
    sources: Document


class ContentRow(SQLModel, table=True):
    __tablename__ = "contents"
    run_id: Key
    seq: IntKey
    field: Key
    ciphertext: bytes


class RunRow(SQLModel, table=True):
    __tablename__ = "runs"
    id: Key
    agent: str
    policy: str
    started_at: Time
    key: bytes | None  # wrapped; gone once the run is erased
    seq: int
    seal: bytes
    state: bytes  # for `mirrors.decode_state` alone: no query looks inside it
    status: str
    stop_code: str | None
    waits_for: str | None
    tainted: bool
    cost_micros: Big
    active_at: Time
    tags: Texts


class FactRow(SQLModel, table=True):
    __tablename__ = "facts"
    run_id: Key
    key: Key
    due_ms: int | None = Field(sa_type=BigInteger)
    value: bytes


class ClaimRow(SQLModel, table=True):
    __tablename__ = "claims"
    key: Key
    generation: IntKey
    run_id: str
    call_id: str


class NotableRow(SQLModel, table=True):
    __tablename__ = "notable"
    run_id: Key
    seq: IntKey
    kind: str
    at: Time
    name: str | None
    code: str | None


class BudgetRow(SQLModel, table=True):
    __tablename__ = "budgets"
    name: Key
    spent_micros: Big
    held_micros: Big


class LimitShareRow(SQLModel, table=True):
    __tablename__ = "limit_shares"
    run_id: Key
    seq: IntKey
    counter: Key
    at_ms: Big
    amount: Big


class LimitCounterRow(SQLModel, table=True):
    __tablename__ = "limit_counters"
    counter: Key
    since_ms: Big
    total: Decimal


class TallyRow(SQLModel, table=True):
    __tablename__ = "tallies"
    day: date = Field(primary_key=True)
    agent: Key
    kind: Key
    name: Key
    measure: Key
    amount: Big


class TallyOutboxRow(SQLModel, table=True):
    __tablename__ = "untallied"
    __mapper_args__ = {"primary_key": ["amounts"]}  # the table has none, and a class needs one
    amounts: list[Any] = Field(sa_type=JSONB)


class LogOutboxRow(SQLModel, table=True):
    __tablename__ = "unlogged"
    id: BigKey
    run_ids: Texts
    seqs: list[int] = Field(sa_type=ARRAY(Integer))
    seals: list[bytes] = Field(sa_type=ARRAY(LargeBinary))


class SubjectRow(SQLModel, table=True):
    __tablename__ = "subjects"
    run_id: Key
    subject: Key


class SubjectTraceRow(SQLModel, table=True):
    __tablename__ = "subject_traces"
    subject: Key
    run_id: Key
    why: str


class DerivedRunRow(SQLModel, table=True):
    __tablename__ = "derived_runs"
    source: Key
    run_id: Key
    why: str


class NoteRow(SQLModel, table=True):
    __tablename__ = "notes"
    run_id: Key
    seq: IntKey
    agent: str
    at: Time
    subjects: Texts
    tainted_by: int | None
    labels: Texts


class NoteCopyRow(SQLModel, table=True):
    __tablename__ = "note_copies"
    note_run_id: Key
    note_seq: IntKey
    run_id: Key
    seq: IntKey


class PrincipalRow(SQLModel, table=True):
    __tablename__ = "principals"
    id: Key
    name: str


class PersonRow(SQLModel, table=True):
    __tablename__ = "people"
    principal_id: Key
    name: str


class TokenRow(SQLModel, table=True):
    __tablename__ = "tokens"
    id: Key
    hash: bytes
    principal_id: str
    roles: Texts
    agents: Texts
    models: Texts
    rate_per_s: int | None
    created_at: Time
    expires_at: MaybeTime
    revoked_at: MaybeTime = None
    groups: Texts
    own_runs: bool


class LinkRow(SQLModel, table=True):
    __tablename__ = "links"
    hash: bytes = Field(primary_key=True)
    name: str
    roles: Texts
    expires_at: Time
    groups: Texts


class SessionRow(SQLModel, table=True):
    __tablename__ = "sessions"
    id: Key
    hash: bytes
    principal_id: str
    method: str
    roles: Texts
    token_id: str | None
    started_at: Time
    expires_at: Time
    groups: Texts


class SubmissionRow(SQLModel, table=True):
    __tablename__ = "submissions"
    key: Key
    at: Time
    location: str | None
    notice: str | None


class WorkerRow(SQLModel, table=True):
    __tablename__ = "workers"
    id: Key
    replica: str
    seen_at: Time
    report: Document


class LeafRow(SQLModel, table=True):
    __tablename__ = "leaves"
    position: BigKey
    seq: int
    run_id: str
    seal: bytes


class CheckpointRow(SQLModel, table=True):
    __tablename__ = "checkpoints"
    size: BigKey
    at_ms: Big
    note: str


class SubtreeRow(SQLModel, table=True):
    __tablename__ = "subtrees"
    stop: BigKey
    start: BigKey
    hash: bytes


class ErasureRow(SQLModel, table=True):
    __tablename__ = "erasures"
    id: IntKey
    subject: str | None
    active_at: Time
    completed: int | None = None


class ErasureTargetRow(SQLModel, table=True):
    __tablename__ = "erasure_targets"
    erasure: IntKey
    run_id: Key
    ref: Key
    why: str
    step: int | None
    items: int


class LegalHoldRow(SQLModel, table=True):
    __tablename__ = "legal_holds"
    id: IntKey
    run_id: str | None
    subject: str | None
    released: int | None = None


class VerificationRow(SQLModel, table=True):
    __tablename__ = "verification"
    single: bool = Field(primary_key=True)
    started_by: str
    started_at: Time
    seen_at: Time
    report: dict[str, Any] | None = Field(sa_type=JSONB)
    failure: str | None


class BrokenRunRow(SQLModel, table=True):
    __tablename__ = "broken_runs"
    run_id: Key
    problem: str
    found_at: Time


class WebhookOutboxRow(SQLModel, table=True):
    __tablename__ = "webhook_outbox"
    run_id: Key
    seq: IntKey
    at: Time
    attempts: int
    due_at: Time
    failure: str | None
    webhook: Key  # empty until the event is routed


class HistoryRow(SQLModel, table=True):
    __tablename__ = "histories"
    digest: Key
    run_id: Key
    step: IntKey
    kind: str
    request_step: int | None
    turn: str | None
    calls: str | None
    recall: bool | None
    items: str | None
