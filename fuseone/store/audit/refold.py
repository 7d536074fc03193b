"""What one run's steps say that the other tables must hold."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
from psycopg.rows import TupleRow

from fuseone.gate.draft import split_ref
from fuseone.gate.fold import Fold
from fuseone.gate.state import Facts, RunState
from fuseone.policy.model import MEMORY_SAVE
from fuseone.store import mirrors
from fuseone.trail import kinds
from fuseone.trail.seal import Step
from fuseone.verifier.report import Check, Fault


def micros(column: str) -> str:
    """SQL for a time as a number, which Python can read whatever was written to the column."""
    return f"extract(epoch FROM {column}) * 1000000"


RUN_COLUMNS = (
    *("agent", "policy", "started_at", "seq", "seal", "status", "stop_code", "waits_for"),
    *("tainted", "cost_micros", "active_at", "tags"),
)


class Refold:
    def __init__(self, run: str) -> None:
        self.fold = Fold(RunState(run), Facts())
        self.sources: set[str] = set()  # the runs from which it may have inherited subjects
        self.erased_refs: set[str] = set()
        self._started: tuple[str, str, int] = ("", "", 0)
        self._notable: dict[int, TupleRow] = {}
        self._claims: dict[tuple[str, str], int] = {}
        self._notes: dict[int, TupleRow] = {}
        self._key: str | None = None
        self._carried_on: dict[str, int] = {}  # by the other run, the step that first says so
        self._offered_by: set[str] = set()  # the runs whose results a decision pointed to

    def apply(self, step: Step) -> None:
        self.fold.apply(step)
        data, state = step.data, self.fold.state
        if step.seq == 1:
            self._started = state.agent, state.policy, state.started_ms * 1000
        if row := mirrors.notable(step):
            self._notable[step.seq] = row.kind, step.at_ms * 1000, row.name, row.code
        if isinstance(data, kinds.GateDecided):
            self._decided(step, data)
        elif isinstance(data, kinds.ToolCalled) and self._key and data.effect != "read":
            self._claims[self._key, data.id] = step.seq
        elif isinstance(data, kinds.RunStarted):
            self.sources.update(link.run for link in (data.parent, data.predecessor) if link)
        elif isinstance(data, kinds.RunBranched):
            self._carried_on = {link.run: step.seq for link in data.matched} | self._carried_on
        elif isinstance(data, kinds.ContentErased) and data.ref:
            self.erased_refs.add(data.ref)

    def _decided(self, step: Step, data: kinds.GateDecided) -> None:
        state, self._key = self.fold.state, data.key
        if data.earlier and data.earlier.run != step.run:
            self.sources.add(data.earlier.run)
        if data.earlier and data.earlier.result:
            self._offered_by.add(split_ref(data.earlier.result)[0])
        if data.verdict == "allow" and data.tool == MEMORY_SAVE.name:
            marks = state.tainted_by, list(state.labels)
            self._notes[step.seq] = state.agent, step.at_ms * 1000, *marks

    def differences(self, rows: Mapping[str, list[TupleRow]]) -> Iterator[Fault]:
        """`rows` are the run's, by table, each with the run's id first."""
        yield from self._run_differences(rows["runs"])
        yield from self._fact_differences(rows["facts"])
        for seq in _differing(self._notable, {row[1]: row[2:] for row in rows["notable"]}):
            yield self.disagrees("notable", seq)
        claims = [row[1:] for row in rows["claims"]]
        if sorted(claims) != sorted(self._claims):
            lost = (seq for claim, seq in self._claims.items() if claim not in claims)
            yield self.disagrees("claims", next(lost, None))
        for seq in _differing(self._kept_notes(), {row[1]: row[2:6] for row in rows["notes"]}):
            yield self.disagrees("notes", seq)
        shares = {row[1:] for row in rows["limit_shares"]}
        for _, seq, *_ in shares ^ {(*key, amount) for key, amount in self.fold.shares.items()}:
            yield self.disagrees("limit_shares", seq)
        yield from self._link_differences(rows["derived_runs"])
        for table in ("subject_traces", "histories"):  # no step states what their digests are of
            if rows[table] and self.fold.state.erased:
                yield self.disagrees(table, self.fold.state.erased)

    def _link_differences(self, rows: list[TupleRow]) -> Iterator[Fault]:
        """Whether an earlier result was really handed over depended on the caller's token."""
        links = {source: why for _, source, why in rows}
        for source in self._carried_on.keys() - links.keys():
            yield self.disagrees("derived_runs", self._carried_on[source])
        possible = {"successor": self._carried_on, "recipient": self._offered_by}
        if any(source not in possible.get(why, ()) for source, why in links.items()):
            yield self.disagrees("derived_runs")

    def disagrees(self, table: str, seq: int | None = None) -> Fault:
        state = self.fold.state
        return Fault(
            Check.COPIES, f"`{table}` disagrees with the steps", state.id, seq or state.seq
        )

    def _run_differences(self, rows: list[TupleRow]) -> Iterator[Fault]:
        if not rows:
            yield self.disagrees("runs")
            return
        state, [(_, snapshot, has_key, *stored)] = self.fold.state, rows
        *plain, active_ms, tags = mirrors.standing(state)
        expected = (*self._started, state.seq, state.seal, *plain, active_ms * 1000, tags.split())
        for column, right, found in zip(RUN_COLUMNS, expected, stored, strict=True):
            if right != found:
                yield self.disagrees(f"runs.{column}")
        if not _holds(snapshot, state, mirrors.decode_state):
            yield self.disagrees("runs.state")
        if has_key == bool(state.erased):
            yield self.disagrees("runs.key", state.erased)

    def _fact_differences(self, rows: list[TupleRow]) -> Iterator[Fault]:
        stored = {key: (due_ms, value) for _, key, due_ms, value in rows}
        for key, fact in self.fold.facts.changed.items():
            due_ms, value = stored.pop(key, (None, b""))
            if due_ms != fact.due_ms or not _holds(value, fact, mirrors.decode_fact):
                yield self.disagrees("facts", getattr(fact, "step", None))
        if stored:
            yield self.disagrees("facts")

    def _kept_notes(self) -> dict[int, TupleRow]:
        state = self.fold.state
        return {
            seq: row
            for seq, row in self._notes.items()
            if not state.erased and f"{state.id}.{seq}.arguments" not in self.erased_refs
        }


def _differing(expected: Mapping[int, object], stored: Mapping[int, object]) -> list[int]:
    """The steps whose rows are wrong or missing, and then those that should have none."""
    wrong = [seq for seq, row in expected.items() if stored.get(seq) != row]
    return wrong + [seq for seq in stored if seq not in expected]


def _holds(stored: bytes, value: object, decode: Callable[[bytes], Any]) -> bool:
    try:
        return stored == mirrors.encode(value) or bool(decode(stored) == value)
    except (msgspec.DecodeError, ValueError):
        return False
