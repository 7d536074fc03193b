"""Checks a bundle in one pass, in memory that does not grow with it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import BinaryIO

from fuseone.verifier.chain import Chain, Heads
from fuseone.verifier.contents import Contents, explain_content
from fuseone.verifier.entries import read_head
from fuseone.verifier.history import explain_since, note_restore, require_signed
from fuseone.verifier.lines import End, Header, Item, Lines, Policy, Run, Step
from fuseone.verifier.notes import Checkpoint, VerifierKey
from fuseone.verifier.policies import Policies
from fuseone.verifier.report import BrokenError, CannotCheckError, Check, Fault, Report, count
from fuseone.verifier.scope import Claim
from fuseone.verifier.sorting import Sorter
from fuseone.verifier.tree import Tree, open_checkpoint


def verify_bundle(
    file: BinaryIO,
    keys: Sequence[VerifierKey],
    since: Checkpoint | None = None,
    progress: Callable[[int], None] = lambda _bytes: None,
) -> Report:
    """Raises CannotCheckError where the bundle can be neither proved nor disproved."""
    require_signed(since, keys)
    report = Report()
    try:
        with ExitStack() as files:
            _check(Lines(file, progress), keys, since, Sorter(files), report)
    except BrokenError as broken:
        report.add(broken.fault)
    return report


def _check(
    lines: Lines,
    keys: Sequence[VerifierKey],
    since: Checkpoint | None,
    entries: Sorter,
    report: Report,
) -> None:
    header = lines.begin()
    checkpoint = open_checkpoint(header.checkpoint, keys)
    tree = Tree(checkpoint, since, entries)
    tree.read(lines)
    claim = Claim(header, checkpoint, tree.span)
    runs = _Runs(lines, header, claim, Heads(map(read_head, entries)), report)
    runs.read()
    if report.intact:
        report.add(claim.fault())
    try:
        report.add(tree.since_fault())
    except CannotCheckError:
        if report.intact:
            raise
    report.checkpoint = checkpoint.note
    claim.explain(report)
    runs.explain()
    explain_since(since, report)


class _Runs:
    """Reads the bundle from its first run to its end."""

    def __init__(
        self, lines: Lines, header: Header, claim: Claim, heads: Heads, report: Report
    ) -> None:
        self._lines = lines
        self._header = header
        self._claim = claim
        self._heads = heads
        self._report = report
        self._policies = Policies()

    def read(self) -> None:
        lines, report, last = self._lines, self._report, ""
        while run := lines.take(Run):
            if run.id <= last:  # strict order is what rules out two forms of one run
                raise BrokenError(Fault(Check.FORM, "it is repeated or out of order", run.id, 1))
            last = run.id
            self._add_all(self._heads.deleted_before(run.id))
            self._add_all(self._read_run(run))
        while policy := lines.take(Policy):
            report.add(self._policies.offer(policy.digest, policy.files))
        end = lines.need(End)
        lines.finish()
        self._add_all(self._heads.deleted_before())
        self._add_all(self._policies.missing())
        if report.intact and end.steps != report.steps:
            problem = f"the last line counts {end.steps} steps, but there are {report.steps}"
            report.add(Fault(Check.FORM, problem))

    def _add_all(self, faults: Iterable[Fault | None]) -> None:
        for fault in faults:
            self._report.add(fault)

    def _read_run(self, run: Run) -> list[Fault | None]:
        excerpt = self._claim.is_excerpt(run.id)
        chain = Chain(run.id, self._heads, run.first if excerpt else 1)
        key = bytes.fromhex(run.content_key) if run.content_key else None
        with_content = self._header.content and not excerpt
        contents = Contents(run.id, key, self._report) if with_content else None
        self._read_steps(
            chain, contents, None if excerpt or self._header.agents else self._policies
        )
        if self._lines.stuck:
            self._add_all([chain.fault, *chain.later_faults])
            raise BrokenError(self._lines.malformed(run.id, chain.seq + 1))
        self._report.runs += 1
        self._claim.run_ended(chain)
        return [chain.close() or (contents.close() if contents else None), *chain.later_faults]

    def _read_steps(
        self, chain: Chain, contents: Contents | None, policies: Policies | None
    ) -> None:
        lines, add, watched = self._lines, chain.add, self._claim.watches(chain.run)
        steps, policy = 0, None
        for step in lines.each(Step):
            steps += 1
            if body := add(step.body, step.seal):
                data = body.data
                # Most steps name no policy, or the one that the run has named already.
                if policies and ((data.policy and data.policy != policy) or data.tightened_by):
                    policies.step(body)
                    policy = data.policy if data.policy in policies.named else policy
                if watched:
                    self._claim.step(body, bytes(step.body))
                    note_restore(body, step.seal, self._report)
                if contents:
                    contents.step(body, bytes(step.body))
            while contents and (item := lines.take(Item)):
                contents.offer(item.ref, item.text.encode())
        self._report.steps += steps

    def explain(self) -> None:
        report = self._report
        if self._policies.named:
            versions = count(len(self._policies.named), "policy version")
            report.proved.append(f"It holds the exact text of the {versions} that its steps name.")
        if self._header.content:
            report.proved.append(explain_content(report))
        elif self._header.scope != "receipt":
            report.unproved.append("What was said: the bundle holds content's digests only.")
