"""Checks 5 to 8, 10 and 12 on each run, with every table that mirrors it."""

from collections import Counter
from collections.abc import Callable
from typing import LiteralString

from psycopg.rows import TupleRow

from fuseone.gate.fold import TallyKey
from fuseone.store.audit.installation import Installation
from fuseone.store.audit.refold import RUN_COLUMNS, Refold, micros
from fuseone.store.audit.streams import ByRun
from fuseone.store.audit.subjects import Subjects
from fuseone.store.database import Connection
from fuseone.store.keys import Keys
from fuseone.store.log.walking import EVERY_RUN, SOME_RUNS, Items, pages, steps_query
from fuseone.store.pacing import pause
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.seal import Step, read_step
from fuseone.verifier.chain import Body, Chain, Heads
from fuseone.verifier.contents import Contents
from fuseone.verifier.history import note_restore
from fuseone.verifier.policies import Policies
from fuseone.verifier.report import Check, Fault, Report

_STEPS_A_SLICE = 100
_RUN_ROW = ", ".join(micros(name) if name.endswith("_at") else name for name in RUN_COLUMNS)
_TABLES = {
    # A head that waits in the outbox counts, so that the newest steps are checked too.
    "heads": """
        SELECT run_id, seq, encode(seal, 'hex') FROM leaves UNION ALL
        SELECT coalesce(run, '') COLLATE "C", coalesce(seq, 0), encode(seal, 'hex')
        FROM unlogged, unnest(run_ids, seqs, seals) AS head (run, seq, seal)
    """,
    "runs": f"SELECT id AS run_id, state, key IS NOT NULL, {_RUN_ROW} FROM runs",
    "facts": "SELECT run_id, key, due_ms, value FROM facts",
    "notable": f"SELECT run_id, seq, kind, {micros('at')}, name, code FROM notable",
    "claims": "SELECT run_id, key, call_id FROM claims",
    "notes": f"SELECT run_id, seq, agent, {micros('at')}, tainted_by, labels, subjects FROM notes",
    "limit_shares": "SELECT run_id, counter, seq, at_ms, amount FROM limit_shares",
    "subjects": "SELECT run_id, subject FROM subjects",
    "derived_runs": "SELECT run_id, source, why FROM derived_runs",
    "subject_traces": "SELECT DISTINCT run_id FROM subject_traces",
    "histories": "SELECT DISTINCT run_id FROM histories",
}


class Runs:
    """Walks the runs in order, and gathers what is checked across them afterwards."""

    def __init__(
        self,
        trail: Connection,
        keys: Keys,
        subject_digest: Callable[[str], str],
        report: Report,
        progress: Callable[[int], None],
    ) -> None:
        self.trail = trail
        self.keys = keys
        self.subject_digest = subject_digest
        self.report = report
        self.progress = progress
        self.policies = Policies()
        self.tallies: Counter[TallyKey] = Counter()
        self.draws: Counter[tuple[str, str]] = Counter()  # a budget, and `spent` or `held`
        self.installation = Installation(subject_digest)

    async def check(self, only: str | None = None) -> None:
        where = SOME_RUNS if only else EVERY_RUN
        steps = self._by_run(steps_query(where, with_content=True), only)
        tables = {
            name: self._by_run(f"SELECT * FROM ({query}) AS t WHERE {where} ORDER BY 1", only)
            for name, query in _TABLES.items()
        }
        streams = (steps, *tables.values())
        while ahead := [run for each in streams if (run := await each.next_run()) is not None]:
            run = min(ahead)
            rows = {name: await table.all(run) for name, table in tables.items()}
            walked = _Run(self, run, rows)
            for fault in (await walked.check(steps), *walked.later_faults):
                self.report.add(fault)
            self.report.runs += 1

    def _by_run(self, query: LiteralString, only: str | None) -> ByRun:
        return ByRun(pages(self.trail, query, {"runs": [only]} if only else ()))


class _Run:
    def __init__(self, walk: Runs, run: str, rows: dict[str, list[TupleRow]]) -> None:
        self._walk = walk
        self._run = run
        self._rows = rows
        self._chain = Chain(run, Heads(sorted(rows["heads"], key=lambda head: head[1])))
        self._refold = Refold(run)
        self._items = Items(walk.trail, walk.keys, run, None)
        self._contents = Contents(run, None, walk.report)
        self._subjects = Subjects(walk.subject_digest)
        self._stored: dict[str, int] = {}  # the ref of each item that is stored, and its step
        self._fault: Fault | None = None

    @property
    def later_faults(self) -> list[Fault]:
        return self._chain.later_faults

    async def check(self, steps: ByRun) -> Fault | None:
        """The run's first fault. The chain comes first, since all else is derived from it."""
        while page := await steps.some(self._run):
            for row in page:
                if body := self._chain.add(row[2], row[3].hex()):
                    await self._follow(body, row)
                if row[1] % _STEPS_A_SLICE == 0:
                    await pause()
            self._walk.report.steps += len(page)
            self._walk.progress(self._walk.report.steps)
        if not (self._chain.seq or self._rows["heads"]):
            tables = ", ".join(f"`{name}`" for name, rows in self._rows.items() if rows)
            return Fault(Check.COPIES, f"it has no steps, but rows in {tables}", self._run, 1)
        fault = self._chain.close() or self._fault or self._contents.close()
        return fault or await self._compare()

    async def _follow(self, body: Body, row: TupleRow) -> None:
        if self._fault:
            return
        if row[1] != body.seq:
            self._fault = self._refold.disagrees("steps.seq", body.seq)
            return
        try:
            self._apply(read_step(row[2], row[3]), body)
        except Exception:  # a forged step can break the fold in any way
            problem = "the step is not one that can follow those before it"
            self._fault = Fault(Check.COPIES, problem, self._run, body.seq)
            return
        if body.seq == 1:
            self._unlock(row[6])
        self._contents.step(body, row[2])
        if row[4]:
            await self._read_items(row)

    def _apply(self, step: Step, body: Body) -> None:
        self._refold.apply(step)
        self._walk.policies.step(body)
        if self._run == INSTALLATION:
            self._walk.installation.apply(step)
            note_restore(body, step.seal.hex(), self._walk.report)

    def _unlock(self, wrapped: bytes | None) -> None:
        walk = self._walk
        self._items = Items(walk.trail, walk.keys, self._run, wrapped)
        if key := self._items.key:
            self._contents = Contents(self._run, key.digests.content_key, walk.report)
        elif wrapped is not None:
            self._fault = Fault(Check.CONTENT, "the run's key was changed", self._run, 1)

    async def _read_items(self, row: TupleRow) -> None:
        async for ref, text in self._items.of(row):
            self._stored[ref] = row[1]
            if self._contents.offer(ref, text or b"") and text:
                if ref.endswith(".subjects"):
                    self._subjects.add(row[1], text)
                elif self._run == INSTALLATION:
                    self._walk.installation.read(ref, text)

    async def _compare(self) -> Fault | None:
        refold, fold = self._refold, self._refold.fold
        self._walk.tallies.update(fold.tallies)
        for budget, (spent, held) in fold.draws.items():
            self._walk.draws.update({(budget, "spent"): spent, (budget, "held"): held})
        for ref in refold.erased_refs.intersection(self._stored):
            problem = f"content {ref} is erased on record, but still stored"
            return Fault(Check.CONTENT, problem, self._run, self._stored[ref])
        return next(refold.differences(self._rows), None) or await self._subjects.difference(
            self._walk.trail, refold, self._rows
        )
