"""Checks 5 to 8: one run's steps against each other and against the heads that name it."""

from collections.abc import Iterable, Iterator

import msgspec
from blake3 import blake3

from fuseone.verifier.entries import Head
from fuseone.verifier.lines import UNREADABLE
from fuseone.verifier.report import Check, Fault

Buffer = bytes | msgspec.Raw

INSTALLATION = "$installation"
MOST_LATER_FAULTS = 20  # of one run, so that it does not crowd out the others

_DOMAIN = b"fuseone.step.v1\n"
_NO_SEAL = "0" * 64
_NO_HEAD: Head = ("\U0010ffff", 0, "")  # sorts after every run


class Data(msgspec.Struct, gc=False):
    """The only fields of a step's data that checks read."""

    policy: str | None = None
    tightened_by: str | None = None
    ref: str | None = None
    size: int = 0


class Body(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    actor: str
    at: str
    data: Data
    kind: str
    prev: str
    run: str
    seq: int


_read_body = msgspec.json.Decoder(Body).decode


class Heads:
    """Logged heads in order of run and step, used up as the runs go by in the same order."""

    __slots__ = ("_rest", "run", "seal", "seq")

    def __init__(self, heads: Iterable[Head]) -> None:
        self._rest = iter(heads)
        self.advance()

    def advance(self) -> None:
        self.run, self.seq, self.seal = next(self._rest, _NO_HEAD)

    def leave(self, run: str) -> int:
        """Pass over the run's remaining heads, and return the last step that they name."""
        last = 0
        while self.run == run:
            last = self.seq
            self.advance()
        return last

    def deleted_before(self, run: str = _NO_HEAD[0]) -> Iterator[Fault]:
        """Check 7, for the runs that the log names and that should have come before this one."""
        while (gone := self.run) < run:
            problem = f"the run was deleted: the log has it up to step {self.leave(gone)}"
            yield Fault(Check.HEADS, problem, gone, 1)


class Chain:
    """Follows one run, step by step, and keeps the first fault and those after it."""

    __slots__ = ("_heads", "_logged", "_rest", "fault", "later_faults", "run", "seal", "seq")

    def __init__(self, run: str, heads: Heads, first: int = 1) -> None:
        self.run = run
        self.seq = self._logged = first - 1
        self.seal: str | None = _NO_SEAL if first == 1 else None
        self.fault: Fault | None = None
        self._heads = heads
        self.later_faults: list[Fault] = []  # complete once the chain is closed
        self._rest: Chain | None = None  # follows the steps past a break

    def add(self, raw: Buffer, seal: str) -> Body | None:
        """The step's fields, or None once the run is broken."""
        if self._rest:
            self._look_further(self._rest, raw, seal)
            return None
        self.seq += 1
        if blake3(_DOMAIN + raw).hexdigest() != seal:
            return self._break(Check.SEAL, "the step was changed: it does not match its seal")
        try:
            body = _read_body(raw)
        except UNREADABLE:
            return self._break(Check.SEAL, "what is sealed here is not a step")
        if body.seq != self.seq or body.run != self.run:
            return self._break(Check.CHAIN, self._misplaced(body), body)
        if body.prev != self.seal and self.seal is not None:
            self.fault, self._rest = self._unlinked(), self._after(self.seq)
            return None
        self.seal = seal
        heads = self._heads
        while heads.seq <= body.seq and heads.run == self.run:
            if heads.seal != seal or heads.seq != body.seq:
                return self._break(Check.HEADS, self._rewritten())
            self._logged = body.seq
            heads.advance()
        return body

    def close(self) -> Fault | None:
        beyond = self._heads.leave(self.run)
        if self._rest:
            if beyond > self._rest.seq:
                self.later_faults.append(self._rest._cut(beyond))
            return self.fault
        if beyond:
            return self._cut(beyond)
        if self._logged < self.seq or not self.seq:
            problem = "the log does not cover this step: it was inserted, or its head was removed"
            return Fault(Check.COVERAGE, problem, self.run, self._logged + 1)
        return None

    def _look_further(self, rest: "Chain", raw: Buffer, seal: str) -> None:
        """After each break the chain is taken up afresh, so that one fault hides no other."""
        rest.add(raw, seal)
        if rest.fault and rest._rest:
            self._rest = rest._rest
            moved = self._rest.seq < rest.seq  # by an insertion or a swap: no further fault
            if not moved and len(self.later_faults) < MOST_LATER_FAULTS:
                self.later_faults.append(rest.fault)

    def _after(self, seq: int) -> "Chain":
        return Chain(self.run, Heads([]), first=seq + 1)

    def _cut(self, logged: int) -> Fault:
        what = "the run's tail was cut" if self.seq else "the run was deleted"
        problem = f"{what}: the log has it up to step {logged}"
        return Fault(Check.HEADS, problem, self.run, self.seq + 1)

    def _break(self, check: Check, problem: str, found: Body | None = None) -> Body | None:
        self.fault = Fault(check, problem, self.run, self.seq)
        # An inserted step takes no place, and a later one moves the chain on to its own.
        reached = self.seq
        if found:
            reached = max(self.seq - 1, found.seq if found.run == self.run else 0)
        self._rest = self._after(reached)
        return None

    def _misplaced(self, body: Body) -> str:
        if body.run != self.run:
            return "a step of another run was inserted here"
        if body.seq > self.seq:
            return f"the step was dropped or reordered: step {body.seq} stands in its place"
        return f"a step was inserted or reordered: another step {body.seq} stands here"

    def _unlinked(self) -> Fault:
        if self._logged == self.seq - 1:
            problem = "the step was changed and sealed again: it does not follow the one before"
            return Fault(Check.CHAIN, problem, self.run, self.seq)
        problem = "this step or the next was changed and sealed again: they do not link"
        return Fault(Check.CHAIN, problem, self.run, self.seq - 1)

    def _rewritten(self) -> str:
        if self._logged == self.seq:
            return "the run was logged twice, in two forms: the log has two seals for this step"
        start = self._logged + 1
        where = "at this step" if start == self.seq else f"somewhere from step {start} to this one"
        return f"the chain was recomputed, or logged twice in two forms: the log differs {where}"
