"""What callers send to erase, hold, search and export, and what they get back."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from fuseone.gate.patterns import matching
from fuseone.gate.requests import Id, Reason, Request, Text
from fuseone.trail.acts import ErasureScope, HoldScope

MOST_NAMED_RUNS = 100_000
_REF = r"^[!-~]+\.[0-9]{1,9}\.[a-z0-9_]+$"

Subject = Annotated[str, matching(r"\S", "text that is not blank", 512)]
Ref = Annotated[str, matching(_REF, "RUN.STEP.FIELD, such as `order-7.5.result`", 256)]
Why = Literal["named", "tagged", "child", "successor", "parent", "recipient", "copy", "hold"]
AlsoRuns = Annotated[
    tuple[Id, ...],
    Meta(max_length=MOST_NAMED_RUNS, description="The subject's runs that nobody tagged."),
]
ErasureStatus = Literal["under_way", "held", "completed"]


class Selection(Request):
    """Exactly one of `subject`, `run` and `content`."""

    subject: Subject | None = None
    run: Id | None = None
    content: Ref | None = None
    also_runs: AlsoRuns = ()


class NewErasure(Selection, kw_only=True):
    """Exactly one of `subject`, `run` and `content`. The reason is kept, so name nobody in it."""

    reason: Reason


class PreviewRun(Struct):
    id: str
    agent: str
    status: str
    why: Why
    items: int
    other_subjects: int = 0  # how many others it is tagged with, who lose its content too


class Preview(Struct):
    runs: list[PreviewRun]  # these lose their keys
    refs: list[str]  # these items are erased singly
    items: int
    related: list[str]  # runs that are linked to those, or hold those items, and stay
    holds: list[str]  # the legal holds that would refuse it


class ErasureView(Struct):
    id: str  # the step of the installation's chain that ordered it
    scope: ErasureScope
    status: ErasureStatus
    ordered_at: str
    ordered_by: str
    reason: str | None  # a content ref
    completed_at: str | None
    run_count: int  # so far
    items: int


class Receipt(ErasureView):
    """The lists and the bundle are empty until the erasure is completed."""

    runs: list[str] = []
    refs: list[str] = []
    bundle: str | None = None  # the text of a file that `fuseone verify` checks offline


class ErasureFilter(Request):
    before: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None  # the `next` of the page before
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


class ErasurePage(Struct):
    erasures: list[ErasureView]
    next: str | None
    damaged: list[str] = []  # the ids of others of this page, whose steps were altered or deleted


class Search(Request):
    value: Annotated[str, matching(r"\S[\s\S]+\S", "three characters or more", 512)]
    partial: bool = False  # also match inside a longer word or address


class Match(Struct):
    run: str
    agent: str
    items: int
    refs: list[str]  # the first few


class Matches(Struct):
    runs: list[Match]
    searched: int  # items
    passed_over: int  # items that only `partial` would match
    more: bool  # the search stopped early, at the most runs that one erasure can name


class NewLegalHold(Request):
    """Exactly one of `subject` and `run`."""

    reason: Reason
    subject: Subject | None = None
    run: Id | None = None


class Release(Request):
    reason: Text | None = None


class HoldFilter(Request):
    released: bool = False  # list the released ones too
    subject: Subject | None = None


class LegalHoldView(Struct):
    id: str  # the step of the installation's chain that placed it
    scope: HoldScope
    run: str | None
    subject: str | None  # a content ref
    reason: str | None  # a content ref
    placed_at: str
    placed_by: str
    released_at: str | None
    runs: int  # how many it covers now
    run_ids: list[str] = []  # the first 500 of them
    damaged: bool = False  # its step was altered or deleted, so who and when are left empty


class LegalHoldList(Struct):
    holds: list[LegalHoldView]


class AccessRequest(Request):
    subject: Subject
    reason: Reason
    also_runs: AlsoRuns = ()


class Backlog(Struct):
    configured: bool  # whether the policy in force sets any retention
    due_runs: int  # past their retention, and not erased yet
    held_runs: int  # past it too, but under a legal hold
    oldest_due_at: str | None  # when the oldest of `due_runs` fell due
    unfinished_erasures: int
