"""A run while one request works on it, and the world around it. Nothing here is stored yet."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from fuseone.gate.fold import Fold
from fuseone.gate.limits import Counts, SealedCounts
from fuseone.gate.revisions import REVISION
from fuseone.gate.state import Facts, RunState, StoredContent
from fuseone.policy.model import Agent, Policy
from fuseone.trail.acts import HaltSet
from fuseone.trail.digests import Digests
from fuseone.trail.parts import Content, Data, Limit, Link
from fuseone.trail.seal import Step, seal_step
from fuseone.trail.values import Json


class Draft(Fold):
    """Steps are applied as they are sealed. The store commits all of them or none."""

    __slots__ = (
        "actor",
        "base",
        "content_bytes",
        "contents",
        "digests",
        "names",
        "now_ms",
        "policy",
        "revision",
        "steps",
    )

    def __init__(
        self,
        state: RunState,
        facts: Facts,
        digests: Digests | None,
        policy: Policy,
        actor: str,
        now_ms: int,
    ) -> None:
        super().__init__(state, facts)
        self.base = state
        self.digests = digests  # absent once the run is erased
        self.policy = policy
        self.actor = actor
        self.names: Mapping[str, str] = {}  # of principals, by id; in a policy test the id is one
        self.revision = REVISION  # replay sets it to that of the step in hand
        self.now_ms = max(now_ms, state.last_ms)  # a run's times never go back, though clocks do
        self.steps: list[Step] = []
        self.contents: list[tuple[int, str, bytes]] = []  # step, field, plain text
        self.content_bytes = 0

    @property
    def agent(self) -> Agent:
        return self.policy.agents[self.state.agent]

    def seal(self, data: Data, actor: str | None = None) -> int:
        state = self.state
        step = seal_step(
            state.id, state.seq + 1, state.seal, self.now_ms, actor or self.actor, data
        )
        self.steps.append(step)
        self.apply(step)
        return step.seq

    def keep(self, field: str, value: Json | None, reread: bool = False) -> Content | None:
        """Content of the next step to be sealed. An erased run keeps none.

        With `reread` it stays at hand, since a later command is likely to read it.
        """
        if value is None or self.digests is None:
            return None
        seq = self.state.seq + 1
        size = len(value.raw)
        self.contents.append((seq, field, value.raw))
        self.content_bytes += size
        ref = f"{self.state.id}.{seq}.{field}"
        if reread:
            self.facts.contents[ref] = StoredContent(value)
        return Content(ref, self.digests.content(value.raw), size)

    def keep_text(self, field: str, text: str | tuple[str, ...] | None) -> Content | None:
        return self.keep(field, Json.of(text)) if text else None

    def mark(self, purpose: str, value: bytes | str) -> str:
        return self.digests.mark(purpose, value) if self.digests else ""


class Note(Struct, frozen=True):
    """A memory note, with what its run bore when it was saved."""

    saved: Link
    value: Json
    tainted_by: int | None = None
    labels: tuple[str, ...] = ()


class World(Struct):
    """All that a request may take from beyond its own run."""

    runs: dict[str, Draft]  # the run itself, its whole family, and any run that holds its key
    latest: Policy
    currency: str = ""  # the installation's, for a pack that names none
    halts: Mapping[int, HaltSet] = {}
    budgets: tuple[Limit, ...] = ()
    token_models: tuple[str, ...] = ()
    key: str | None = None  # the call's key, as a digest that is the same in all the agent's runs
    claims: tuple[tuple[str, str], ...] = ()  # each run and call released under it, newest first
    notes: tuple[Note, ...] = ()
    trace: str | None = None
    parent_span: str | None = None
    counts: Counts = SealedCounts(())  # until they are given, every limit reads as full

    def ancestors(self, run: Draft) -> Iterator[Draft]:
        while run.state.parent:
            run = self.runs[run.state.parent]
            yield run

    def descendants(self, run: Draft) -> Iterator[Draft]:
        for child in run.state.children:
            yield self.runs[child]
            yield from self.descendants(self.runs[child])

    def relatives(self, run: Draft) -> list[Draft]:
        """Every other run that links lead to: parents, children, predecessors, successors."""
        found = {run.state.id: run}
        waiting = list(run.state.relatives)
        while waiting:
            id = waiting.pop()
            if id not in found:
                found[id] = self.runs[id]
                waiting += found[id].state.relatives
        return list(found.values())[1:]


def split_ref(ref: str) -> tuple[str, int, str]:
    """A content ref's run, step and field. Raises ValueError if it is no ref."""
    run, seq, field = ref.rsplit(".", 2)
    return run, int(seq), field
