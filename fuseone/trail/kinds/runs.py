"""The steps of a run as a whole: its start, family, stages, stops and end."""

from typing import Literal

from fuseone.trail.parts import (
    Cause,
    Ceilings,
    Content,
    Data,
    Grant,
    Limit,
    Link,
    Stall,
    Unreadable,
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
