"""What callers get back. Money is a decimal string; times are RFC 3339 in UTC."""

from typing import Literal

from msgspec import UNSET, Raw, Struct, UnsetType

from fuseone.gate.state import Status
from fuseone.trail.parts import Axis, Content, Effect, Link, StageStatus, Stall, Verdict, Would


class View(Struct, omit_defaults=True):
    pass


class CeilingsView(View):
    cost: str
    tokens: int
    turns: int
    calls: int
    steps: int


class SpendView(View):
    """Includes the run's children. `held` is money set aside for open calls and turns."""

    cost: str
    held: str
    tokens: int
    turns: int
    calls: int
    steps: int
    estimated: str | None = None  # the part of `cost` that is an estimate, if any turn's is


class LimitView(View):
    """Figures are decimal strings on the cost axis and integers on the others."""

    axis: Axis
    limit: str | int
    spent: str | int
    held: str | int
    estimate: str | int
    run: str | None = None
    budget: str | None = None


class CountView(View):
    """One of the policy's `limits` as a decision saw it. Figures are decimal strings."""

    limit: str
    max: str
    used: str  # by other calls in the window
    amount: str  # what this call adds
    since: str


class StopView(View):
    code: str
    step: int
    reason: str
    next: str
    because: tuple[int, ...]
    ceiling: LimitView | None = None
    stall: Stall | None = None
    stage: str | None = None  # the one that the run was in
    provider: str | None = None
    error: str | None = None  # the code of the provider's failure
    content: str | None = None  # the ref of what to read first, which an approver may open


class StageView(View):
    name: str
    status: StageStatus
    turns: int
    cost: str
    empty: bool


class RunView(View):
    id: str
    agent: str
    status: Status
    stop: StopView | None
    tainted: bool
    ceilings: CeilingsView
    spend: SpendView
    currency: str
    policy: str
    summary: str
    warnings: tuple[str, ...]
    waits_for: Literal["person", "sleep", "provider", "tool"] | None
    idle: bool
    started_at: str
    active_at: str
    approvals: tuple[str, ...]  # those that are pending
    labels: tuple[str, ...]
    by_participant: dict[str, str]
    tainted_by: int | None = None
    ceiling_calculation: str | None = None
    stage: str | None = None
    stages: tuple[StageView, ...] = ()
    instruction: str | None = None  # the agent's, then the current stage's
    attempt: int | None = None
    continuation: int | None = None
    sleeps_until: str | None = None
    parent: str | None = None
    children: tuple[str, ...] = ()
    predecessor: str | None = None
    successor: str | None = None
    erased: bool = False
    memory: Raw | UnsetType = UNSET  # on starting a run: what the opening lookup found


class NeedView(View):
    """The approvals that the rules naming these groups require. No group means any approver."""

    approvers: tuple[str, ...]
    quorum: int
    missing: int


class DecisionView(View):
    id: str
    verdict: Verdict
    rule: str
    code: str
    step: int
    because: tuple[int, ...]
    reason: str
    policy: str
    replayed: bool = False
    approval: str | None = None
    ceiling: LimitView | None = None
    argument: str | None = None
    earlier: Link | None = None
    result: Raw | UnsetType = UNSET  # the earlier result on `already_done`, or memory's answer
    result_erased: bool = False
    result_withheld: bool = False  # it is that of an agent that the caller may not see
    answered: bool = False  # the service ran the tool itself: use `result` and report nothing
    hold: str | None = None
    deadline_s: int | None = None  # send a heartbeat well within this
    max_output_tokens: int | None = None
    unpriced: bool = False
    prompted: bool = False  # the caller's own user may answer this `ask`, and no webhook is sent
    tightened_by: str | None = None
    would: tuple[Would, ...] = ()
    tell: str | None = None  # a person's words for the model, with which `reason` also ends
    counts: tuple[CountView, ...] = ()
    needs: tuple[NeedView, ...] = ()  # on an ask that takes more than any one approver


class HeartbeatView(View):
    action: Literal["continue", "stop"]
    deadline: str | None = None
    code: str | None = None  # why to stop: cancelled, halted, deadline_passed or closed


class ReasonView(View):
    rule: str
    code: str
    reason: str
    because: tuple[int, ...] = ()
    argument: str | None = None
    approvers: tuple[str, ...] = ()
    quorum: int = 1


class VoteView(View):
    by: str  # a principal's id
    step: int
    groups: tuple[str, ...] = ()


class ApprovalView(View):
    id: str
    run: str
    agent: str
    status: Literal["pending", "approved", "refused", "expired", "withdrawn"]
    step: int
    call: str
    rule: str
    code: str
    because: tuple[int, ...]
    reason: str
    requested_at: str
    scopes: tuple[Literal["call", "tool"], ...]  # those that an answer may take
    used: bool
    tool: str | None = None
    effect: Effect | None = None
    arguments: Content | None = None
    argument: str | None = None
    spent: str | None = None
    remaining: str | None = None
    expires_at: str | None = None
    decided_by: str | None = None
    scope: Literal["call", "tool"] | None = None
    participant: str | None = None  # who asked: the question's `participant`, or else the principal
    stage: str | None = None
    next_stage: str | None = None
    reasons: tuple[ReasonView, ...] = ()  # all that ask; the first is also `reason`
    needs: tuple[NeedView, ...] = ()  # absent where any one approver will do
    answers: tuple[VoteView, ...] = ()  # who has approved, where there are `needs`
    tainted_by: int | None = None  # the step, where outside content came in before the question
    outside: str | None = None  # the ref of that content, while this is pending
    decided_step: int | None = None
    decided_at: str | None = None
    local: Content | None = None  # the folder that the call starts from, and where its links lead
    estimate: str | None = None  # what the caller said that the call would cost


class StepView(View):
    run: str
    seq: int
    kind: str
    at: str
    actor: str
    prev: str
    data: Raw
    seal: str


class ToolView(View):
    name: str
    effect: Effect
    external: bool
    egress: bool
    paths: tuple[str, ...] = ()  # the arguments that hold paths, for `local.resolved`
    pin: str | None = None
    folders: tuple[str, ...] = ()  # the names that its fences look for in `local.folders`
    shell: str | None = None  # the argument that is a command line, for `local.links`
    approval_group: str | None = None


class AgentView(View):
    """What a client needs to know of an agent."""

    name: str
    policy: str
    tools: tuple[ToolView, ...]  # those in its reach
    self_approval: bool
    memory: bool
    monitor: bool
    instruction: str
    only: tuple[str, ...] = ()  # with `deny`, which names of a glob in `tools` are in its reach
    deny: tuple[str, ...] = ()
