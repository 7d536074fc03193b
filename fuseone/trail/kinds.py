"""The kinds of step on a run's chain. docs/auditing/seal-format.md describes each field."""

from typing import Literal

from fuseone.trail.parts import (
    Action,
    Cause,
    Ceilings,
    Content,
    Count,
    Data,
    Doubt,
    Earlier,
    Effect,
    Failure,
    Grant,
    Limit,
    Link,
    Outside,
    Prompt,
    Reason,
    Records,
    Stall,
    ToolUses,
    Unreadable,
    Usage,
    Verdict,
    Would,
)


class RunStarted(Data, frozen=True):
    kind = "run_started"
    agent: str
    policy: str
    currency: str
    ceilings: Ceilings
    request: str
    input: Content | None = None
    external: bool = False
    subjects: Content | None = None
    items: int | None = None
    allowance_micros: int | None = None  # given where the cost ceiling was worked out from items
    stages: tuple[str, ...] = ()
    continues: bool = False  # its turns are counted in invocations
    parent: Link | None = None
    predecessor: Link | None = None
    starters: tuple[str, ...] = ()  # given where they are not the actor alone
    workspace: str | None = None
    context: Content | None = None
    context_unreadable: Unreadable | None = None  # why it could not be inherited
    vouches: tuple[str, ...] = ()
    trace: str | None = None
    continues_for: int | None = None  # the items that each bring their own continuations
    parent_span: str | None = None  # the caller's span in `trace`


class MessageReceived(Data, frozen=True):
    kind = "message_received"
    content: Content | None = None
    external: bool = False
    subjects: Content | None = None
    vouches: tuple[str, ...] = ()
    unverified: bool = False  # it may hold a tool's output, so it vouches only in a clean run


class GateDecided(Data, frozen=True):
    kind = "gate_decided"
    id: str
    verdict: Verdict
    rule: str
    code: str
    policy: str
    because: tuple[int, ...] = ()
    tool: str | None = None
    undeclared: Content | None = None  # a tool name that the policy does not know
    arguments: Content | None = None
    local: Content | None = None
    identity: str | None = None
    key: str | None = None
    provider: str | None = None
    model: str | None = None
    request: str | None = None  # given where the request held more than its identity
    estimate_micros: int | None = None  # the caller's own, on a call
    estimate: Usage | None = None  # the caller's own, on a turn
    subjects: Content | None = None
    participant: str | None = None
    argument: str | None = None
    span: tuple[int, int] | None = None  # the characters of that argument that are at fault
    prompted: bool = False  # the caller puts this question to its own user, who may answer it
    ceiling: Limit | None = None
    earlier: Earlier | None = None
    approval: int | None = None  # the `approval_requested` step
    tightened_by: str | None = None  # the later policy whose immediate rules and limits applied
    would: tuple[Would, ...] = ()
    records: tuple[int, ...] = ()  # the results whose records the conditions read
    unreadable: Unreadable | None = None  # the cause of a `rule_error`, where it is content
    outside: Outside | None = None
    trace: str | None = None
    revision: int = 1  # of the Gate's own logic
    tells: tuple[str, ...] = ()  # refs of people's words that the answer carried to the model
    token_allows: tuple[str, ...] = ()  # the token's models, where a model was not allowed
    counts: tuple[Count, ...] = ()  # of the limits that the call falls under
    parent_span: str | None = None  # the caller's span in `trace`


class BudgetReserved(Data, frozen=True):
    kind = "budget_reserved"
    id: str
    cost_micros: int
    tokens: int = 0
    budgets: tuple[str, ...] = ()


class ToolCalled(Data, frozen=True):
    kind = "tool_called"
    id: str
    tool: str
    effect: Effect
    arguments: Content | None
    deadline_s: int
    external: bool = False
    labels: tuple[str, ...] = ()
    grant: int | None = None  # the position of the grant that it used
    keyed: bool = False
    place: str | None = None  # a mark of where on the caller's machine it acts
    alongside: bool = False  # an equal release in this run may have had its effect too


class ToolAnswered(Data, frozen=True):
    kind = "tool_answered"
    id: str
    tool: str
    cost_micros: int
    report: str
    result: Content | None = None
    error: Failure | None = None
    sameness: str | None = None  # given where the result counts towards a stall
    external: bool = False
    truncated: bool = False
    converted: bool = False
    cache_hit: bool = False
    records: tuple[Records, ...] = ()
    late: bool = False
    subjects: Content | None = None
    vouches: tuple[str, ...] = ()
    contradicts: Literal["no_effect", "done"] | None = None  # the outcome that was on record
    unheld: bool = False  # it cost money, though its tool declares no cost


class ModelCalled(Data, frozen=True):
    kind = "model_called"
    id: str
    provider: str
    model: str
    deadline_s: int
    max_output_tokens: int | None = None
    prompt: Prompt | None = None
    held_input_tokens: int = 0  # how many of the tokens held are for the prompt


class ModelProposed(Data, frozen=True):
    kind = "model_proposed"
    id: str
    action: Action
    provider: str
    model: str
    served_model: str
    usage: Usage
    cost_micros: int
    report: str
    output: Content | None = None
    reported_cost_micros: int | None = None
    cost_differs: bool = False
    unpriced: bool = False
    partial: bool = False
    used_up: Literal["turns", "allowance"] | None = None
    late: bool = False
    provider_tools: tuple[ToolUses, ...] = ()
    estimated: tuple[Doubt, ...] = ()


class ProviderFailed(Data, frozen=True):
    kind = "provider_failed"
    id: str
    provider: str
    model: str
    code: str
    report: str
    message: Content | None = None
    retrying: bool = False
    usage: Usage | None = None
    cost_micros: int = 0
    late: bool = False
    served_model: str | None = None  # given with `usage`, except by release 1.0.0
    provider_tools: tuple[ToolUses, ...] = ()
    unpriced: bool = False
    estimated: tuple[Doubt, ...] = ()
    cancelled: bool = False  # the caller gave the turn up, so the provider is not at fault


class DeadlineExtended(Data, frozen=True):
    kind = "deadline_extended"
    id: str
    deadline_s: int


class OutcomeUnknown(Data, frozen=True):
    kind = "outcome_unknown"
    id: str
    cost_micros: int
    tokens: int = 0
    usage: Usage | None = None  # a turn's estimate, which may be all zeros
    unpriced: bool = False


class OutcomeRecorded(Data, frozen=True):
    kind = "outcome_recorded"
    id: str
    happened: bool
    note: Content | None = None


class ApprovalRequested(Data, frozen=True):
    kind = "approval_requested"
    id: str
    rules: tuple[str, ...]  # every rule that asked
    expires_s: int
    effect: Effect | None = None  # absent where the question is the run's spend, not a call
    terms: str | None = None  # a mark of the call and all else that changes what it does
    reasons: tuple[Reason, ...] = ()  # given where the decision alone does not say it all


class ApprovalAnswered(Data, frozen=True):
    """One person approved, and the request waits for more."""

    kind = "approval_answered"
    approval: int
    groups: tuple[str, ...] = ()  # those of theirs that the request names
    note: Content | None = None
    tell: Content | None = None
    self_approved: bool = False


class ApprovalDecided(Data, frozen=True):
    kind = "approval_decided"
    approval: int
    decision: Literal["approve", "refuse", "expire", "withdraw"]
    scope: Literal["call", "tool"] = "call"
    note: Content | None = None
    self_approved: bool = False
    covered_by: int | None = None  # the approval of the whole tool, where nobody saw this call
    groups: tuple[str, ...] = ()  # those of the actor's that the request names
    tell: Content | None = None


class GrantsDeclared(Data, frozen=True):
    kind = "grants_declared"
    grants: tuple[Grant, ...]


class RootGranted(Data, frozen=True):
    kind = "root_granted"
    root: str
    path: Content | None = None
    self_approved: bool = False


class RunTainted(Data, frozen=True):
    """Outside content reached this run by way of another."""

    kind = "run_tainted"
    source: Link
    through: Literal["parent", "child", "predecessor", "origin", "memory", "result"]


class RunLabelled(Data, frozen=True):
    """Labels reached this run by way of another."""

    kind = "run_labelled"
    source: Link
    labels: tuple[str, ...]


class RunBranched(Data, frozen=True):
    """The run carries on a conversation whose history matched those of other runs."""

    kind = "run_branched"
    matched: tuple[Link, ...]
    origins: tuple[str, ...] = ()  # the runs whose released writes it will not repeat


class ToolsOffered(Data, frozen=True):
    """The definitions of the tools that an agent in monitor mode offered its model."""

    kind = "tools_offered"
    tools: Content | None = None


class ChildStarted(Data, frozen=True):
    kind = "child_started"
    child: str


class ChildRefused(Data, frozen=True):
    kind = "child_refused"
    agent: str
    code: Literal["child_not_allowed", "too_many_children", "too_many_levels", "family_too_large"]


class StageStarted(Data, frozen=True):
    kind = "stage_started"
    stage: str


class StageEnded(Data, frozen=True):
    kind = "stage_ended"
    stage: str
    status: Literal["done", "failed", "skipped"]
    cause: Literal["reported", "stops_when", "skip_when", "condition_error", "run_ended"]
    note: Content | None = None
    empty: bool = False  # a required stage is done, and took no turn


class RunSlept(Data, frozen=True):
    kind = "run_slept"
    until: str | None = None
    child: str | None = None


class RunWoke(Data, frozen=True):
    kind = "run_woke"
    cause: Literal["time", "child", "message"]


class RunContinued(Data, frozen=True):
    """One invocation is settled and the next begins."""

    kind = "run_continued"
    continuation: int
    used_up: Literal["turns", "allowance"]
    turns: int
    cost_micros: int


class RunParked(Data, frozen=True):
    kind = "run_parked"
    code: str
    because: tuple[int, ...] = ()
    ceiling: Limit | None = None
    stall: Stall | None = None
    cause: Cause | None = None


class RunResumed(Data, frozen=True):
    kind = "run_resumed"
    ceilings: Ceilings | None = None
    attempt: int | None = None  # given where it starts a new attempt
    note: Content | None = None
    self_approved: bool = False
    tell: Content | None = None


class RunFinished(Data, frozen=True):
    kind = "run_finished"
    answer: Content | None = None
    warnings: tuple[str, ...] = ()


class AnswerGiven(Data, frozen=True):
    """A closing answer that came after the model's own turn had finished the run."""

    kind = "answer_given"
    answer: Content | None = None


class RunFailed(Data, frozen=True):
    kind = "run_failed"
    code: Literal["stage_failed", "agent_failed"]
    because: tuple[int, ...] = ()
    reason: Content | None = None


class RunCancelled(Data, frozen=True):
    kind = "run_cancelled"
    code: Literal["cancelled", "parent_cancelled", "succeeded", "erased"]
    reason: Content | None = None


class SuccessorStarted(Data, frozen=True):
    kind = "successor_started"
    successor: str


class Correction(Data, frozen=True):
    kind = "correction"
    step: int
    note: Content | None = None


class ContentOpened(Data, frozen=True):
    kind = "content_opened"
    ref: str
    reason: Content | None = None


class ContentErased(Data, frozen=True):
    kind = "content_erased"
    ground: Literal["request", "retention"]
    erasure: int | None = None  # the step of the installation's chain that ordered it
    ref: str | None = None  # absent where the whole run, with its key, is erased
