"""The Gate's decisions as a spreadsheet. It is a view for reading, and proves nothing."""

from collections.abc import AsyncIterator

from fuseone.service.core import Service
from fuseone.service.evidence.damage import note_damage
from fuseone.service.evidence.decision_answers import Answers, answers_to
from fuseone.service.reports.spreadsheets import csv_rows
from fuseone.store.log.bundles import Advance
from fuseone.store.log.checked_steps import CheckedStep
from fuseone.trail.acts import ExportMade
from fuseone.trail.kinds import GateDecided, RunStarted
from fuseone.trail.seal import Step, to_time

COLUMNS = (
    *("at", "run", "step", "agent", "actor", "id", "tool", "provider", "model"),
    *("verdict", "rule", "code", "because", "approval", "policy", "seal"),
    *Answers._fields,
)


async def decisions_csv(
    service: Service, steps: AsyncIterator[list[CheckedStep]], made: ExportMade, advance: Advance
) -> AsyncIterator[bytes]:
    """Any damaged step may have been a decision of the period, so each has a row that says so."""
    yield csv_rows([COLUMNS])
    agent = ""
    async for page in steps:
        rows: list[tuple[object, ...]] = []
        decisions: dict[int, Step] = {}  # by the number of their row
        for each in page:
            if not (each.damage or each.seq == 1 or b'"gate_decided"' in each.body):
                continue
            step = each.read()
            if each.seq == 1:
                agent = step.data.agent if step and isinstance(step.data, RunStarted) else ""
            if step is None:
                said = {"run": each.run, "step": each.seq, "agent": agent, "verdict": "broken"}
                said["code"] = f"step_{each.damage or 'altered'}"
                rows.append(tuple(map(said.get, COLUMNS)))
            elif isinstance(step.data, GateDecided) and _is_within(to_time(step.at_ms), made):
                decisions[len(rows)] = step
                rows.append(_row(step, step.data, agent))
        answers = await answers_to(service, list(decisions.values()))
        for number, cells in zip(decisions, answers, strict=True):
            rows[number] += cells
        await note_damage(service, page)
        advance(len(page))
        yield csv_rows(rows)


def _is_within(at: str, made: ExportMade) -> bool:
    return (made.start is None or made.start <= at) and (made.end is None or at < made.end)


def _row(step: Step, decided: GateDecided, agent: str) -> tuple[object, ...]:
    return (
        *(to_time(step.at_ms), step.run, step.seq, agent, step.actor, decided.id),
        *(decided.tool, decided.provider, decided.model),
        *(decided.verdict, decided.rule, decided.code, " ".join(map(str, decided.because))),
        *(decided.approval, decided.policy, step.seal.hex()),
    )
