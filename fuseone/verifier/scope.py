"""Check 9: that a bundle holds what it claims to, and what follows from that in plain words."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from blake3 import blake3

from fuseone.verifier.chain import INSTALLATION, Body, Chain
from fuseone.verifier.lines import UNREADABLE, Header
from fuseone.verifier.notes import Checkpoint
from fuseone.verifier.report import Check, Fault, Report, count
from fuseone.verifier.tree import Span


class _Export(msgspec.Struct):
    """The data of an `export_made` step."""

    scope: str
    run: str | None = None
    steps: int = 0
    start: str | None = None
    end: str | None = None
    content: bool = False
    agents: tuple[str, ...] = ()
    runs: str | None = None


class _ExportStep(msgspec.Struct):
    data: _Export


class _Erasure(msgspec.Struct):
    """The data of an `erasure_completed` step."""

    erasure: int
    items: int
    runs: tuple[msgspec.Raw, ...] = ()


class _ErasureStep(msgspec.Struct):
    data: _Erasure


def digest_of_runs(ids: Iterable[str]) -> str:
    return blake3("".join(f"{id}\n" for id in sorted(ids)).encode()).hexdigest()


class Claim:
    """A header is not signed, so it counts only as far as the sealed export step repeats it."""

    def __init__(self, header: Header, checkpoint: Checkpoint, span: Span) -> None:
        self._header = header
        self._checkpoint = checkpoint
        self._span = span
        self._sealed: _Export | None = None
        self._reached = 0  # the last step of the one run that the bundle is about
        self._runs = blake3()  # as `digest_of_runs`, since a bundle's runs come in order
        self._kinds: Counter[str] = Counter()
        self._erasures: list[str] = []

    def is_excerpt(self, run: str) -> bool:
        """An excerpt may start after step 1, and brings neither content nor policies."""
        scope = self._header.scope
        if self._header.agents and run == INSTALLATION:
            return True
        return scope == "receipt" or (scope == "run" and run != self._header.run)

    def watches(self, run: str) -> bool:
        return run == INSTALLATION or self._header.scope == "receipt"

    def step(self, body: Body, raw: bytes) -> None:
        self._kinds[body.kind] += 1
        if body.kind == "export_made" and body.seq == self._header.export:
            try:
                self._sealed = msgspec.json.decode(raw, type=_ExportStep).data
            except UNREADABLE:
                self._sealed = None
        elif body.kind == "erasure_completed" and self._header.scope == "receipt":
            with suppress(*UNREADABLE):
                done = msgspec.json.decode(raw, type=_ErasureStep).data
                self._erasures.append(
                    f"Erasure {done.erasure} is on record as completed at {body.at}: it took "
                    f"{count(done.items, 'item')} and the keys of {count(len(done.runs), 'run')}."
                )

    def run_ended(self, chain: Chain) -> None:
        if chain.run != INSTALLATION:
            self._runs.update(f"{chain.run}\n".encode())
        if chain.run == self._header.run:
            self._reached = chain.seq

    def fault(self) -> Fault | None:
        header, sealed = self._header, self._sealed
        claimed = (
            header.scope,
            header.run,
            header.start,
            header.end,
            header.content,
            header.agents,
        )
        if header.scope == "receipt":
            bare = header == Header(header.format, "receipt", header.checkpoint)
            return None if bare and self._kinds else Fault(Check.SCOPE, "the receipt is malformed")
        if not sealed or claimed != (
            sealed.scope,
            sealed.run,
            sealed.start,
            sealed.end,
            sealed.content,
            sealed.agents,
        ):
            problem = "the first line does not describe the export that is on record"
            return Fault(Check.SCOPE, problem, INSTALLATION, header.export or 1)
        if header.scope != "run" and header.agents:
            problem = "its runs are not those that the export on record names"
            return None if sealed.runs == self._runs.hexdigest() else Fault(Check.SCOPE, problem)
        if header.scope != "run":
            return self._range_fault()
        if self._reached < sealed.steps:
            problem = f"the run's tail was cut: it had {sealed.steps} steps when it was exported"
            return Fault(Check.SCOPE, problem, header.run, self._reached + 1)
        return None

    def _range_fault(self) -> Fault | None:
        header, span = self._header, self._span
        if span.first and not (header.start and span.opened and span.opened < header.start):
            return Fault(Check.SCOPE, f"leaves are missing: the range starts only at {span.first}")
        ends_in_time = header.end and span.closed and span.closed >= header.end
        if span.stop < self._checkpoint.size and not ends_in_time:
            return Fault(Check.SCOPE, f"leaves are missing: the range stops at {span.stop}")
        return None

    def explain(self, report: Report) -> None:
        header, checkpoint = self._header, self._checkpoint
        report.proved.append(
            f"{count(report.steps, 'step')} in {count(report.runs, 'chain')} are unchanged since "
            f"they were logged, under a checkpoint of {checkpoint.origin} at size "
            f"{checkpoint.size} that your key signed."
        )
        if header.agents:
            report.unproved.append(
                f"Anything beyond the runs of {', '.join(header.agents)}. It leaves out other "
                "agents' runs, the installation's own chain, and the policy's text."
            )
        if header.agents and header.scope != "run":
            report.proved.append(
                "It holds exactly the runs that the service sealed as this export's."
            )
            report.unproved.append(
                "That those are all the agents' runs of the period, or that none has later steps. "
                "That takes the log's leaves, which name every run: only an export that is not "
                "limited to agents has them."
            )
        elif header.scope in ("everything", "period"):
            self._explain_range(report)
        elif header.scope == "run":
            report.proved.append(f"This history of run {header.run}, from step 1, was logged.")
            report.unproved.append(
                "That no other history of this run was logged, or that it has no later steps. "
                "Only a period or a whole export proves completeness."
            )
        else:
            kinds = ", ".join(f"{n} of {kind}" for kind, n in sorted(self._kinds.items()))
            report.proved += self._erasures or [f"The receipt's steps are on record: {kinds}."]
            report.unproved.append("What was done with copies that are kept outside the service.")

    def _explain_range(self, report: Report) -> None:
        header, span = self._header, self._span
        until = min(filter(None, (header.end, span.closed)), default="the checkpoint")
        since = f"from {header.start} " if header.start else ""
        report.proved.append(
            f"It is complete: it holds every step that was logged {since}up to {until}, "
            "and no run was logged in two forms in that time."
        )
        if header.end and until != header.end:
            report.unproved.append(f"The rest of the period, up to {header.end}: it was not over.")
        if span.first or span.stop < self._checkpoint.size:
            report.unproved.append(
                "What else was logged outside the period, even about the runs that straddle it."
            )
        if span.went_back:
            report.unproved.append(
                "That the log's clock was right: it went back from {} to {}.".format(
                    *span.went_back
                )
            )
