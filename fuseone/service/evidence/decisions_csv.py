"""The Gate's decisions as a spreadsheet. It is a view for reading, and proves nothing."""

from collections.abc import AsyncIterator

from fuseone.gate.errors import ConflictError
from fuseone.service.reports.spreadsheets import csv_rows
from fuseone.store.log.bundles import Advance
from fuseone.trail.acts import ExportMade
from fuseone.trail.kinds import GateDecided, RunStarted
from fuseone.trail.seal import Step, read_step, to_time

COLUMNS = (
    *("at", "run", "step", "agent", "actor", "id", "tool", "provider", "model"),
    *("verdict", "rule", "code", "because", "approval", "policy", "seal"),
)


async def decisions_csv(
    steps: AsyncIterator[list[tuple[str, int, bytes, bytes]]], made: ExportMade, advance: Advance
) -> AsyncIterator[bytes]:
    yield csv_rows([COLUMNS])
    agent = ""
    async for page in steps:
        rows = []
        for step in (_read(*row) for row in page if row[1] == 1 or b'"gate_decided"' in row[2]):
            if isinstance(step.data, RunStarted):
                agent = step.data.agent
            elif isinstance(step.data, GateDecided) and _is_within(to_time(step.at_ms), made):
                rows.append(_row(step, step.data, agent))
        advance(len(page))
        yield csv_rows(rows)


def _read(run: str, seq: int, body: bytes, seal: bytes) -> Step:
    try:
        return read_step(body, seal)
    except ValueError:
        detail = f"Step {seq} of run {run} cannot be read. Run `fuseone verify`."
        raise ConflictError("trail_broken", detail) from None


def _is_within(at: str, made: ExportMade) -> bool:
    return (made.start is None or made.start <= at) and (made.end is None or at < made.end)


def _row(step: Step, decided: GateDecided, agent: str) -> tuple[object, ...]:
    return (
        *(to_time(step.at_ms), step.run, step.seq, agent, step.actor, decided.id),
        *(decided.tool, decided.provider, decided.model),
        *(decided.verdict, decided.rule, decided.code, " ".join(map(str, decided.because))),
        *(decided.approval, decided.policy, step.seal.hex()),
    )
