"""The steps of one call or turn: its decision, approval, release and result."""

from typing import Literal

from fuseone.trail.parts import (
    Action,
    Content,
    Count,
    Data,
    Doubt,
    Earlier,
    Effect,
    Failure,
    Limit,
    Outside,
    Prompt,
    Reason,
    Records,
    ToolUses,
    Unreadable,
    Usage,
    Verdict,
    Would,
)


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
