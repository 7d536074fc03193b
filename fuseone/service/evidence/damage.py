"""Whatever shows a step reads it here, and damage that anything finds is kept for all to show."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Raw, json

from fuseone.gate.errors import ConflictError
from fuseone.gate.views import StepView
from fuseone.service.core import Service
from fuseone.store.log.checked_steps import CheckedStep, Span, read_spans
from fuseone.store.queries.damage import forget_broken, note_broken
from fuseone.store.queries.steps import Place
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.seal import Step
from fuseone.verifier.report import Report


async def note_damage(service: Service, steps: Sequence[CheckedStep]) -> None:
    found = {s.run: f"step {s.seq} was {s.damage}" for s in reversed(steps) if s.damage}
    await note_broken(service.reports, found)


async def note_report(
    service: Service, report: Report, began_at: datetime, run: str | None = None
) -> None:
    """A verification of that run, or of all, replaces what was found before it began."""
    await forget_broken(service.reports, began_at, run)
    await note_faults(service, report)


async def note_faults(service: Service, report: Report) -> None:
    found = {f.run: f"step {f.step}: {f.problem}" for f in reversed(report.faults) if f.run}
    await note_broken(service.reports, found)


async def read_checked(service: Service, spans: Sequence[Span]) -> list[CheckedStep]:
    steps = await read_spans(service.reports, spans)
    await note_damage(service, steps)
    return steps


async def read_places(service: Service, places: Iterable[Place]) -> dict[Place, CheckedStep]:
    steps = await read_checked(service, [(run, seq, seq) for run, seq in set(places)])
    return {(step.run, step.seq): step for step in steps}


async def sound_steps(service: Service, places: Iterable[Place]) -> dict[Place, Step]:
    """Those of these steps that exist and are not damaged."""
    checked = await read_places(service, places)
    return {place: step for place, each in checked.items() if (step := each.read())}


async def sound_acts(service: Service, seqs: Iterable[int | None]) -> dict[int | None, Step]:
    """As `sound_steps`, on the installation's chain."""
    steps = await sound_steps(service, [(INSTALLATION, seq) for seq in seqs if seq])
    return {seq: step for (_, seq), step in steps.items()}


def describe_damage(run: str, seq: int, damage: str) -> StepView:
    """Stands in a step's place, so that a program neither stops at it nor takes it as true."""
    data = Raw(json.encode({"damage": damage}))
    return StepView(run, seq, "step_damaged", "", "", "", data, "")


def broken(what: str) -> ConflictError:
    detail = f"The record of {what} is broken: a step was altered or deleted. Run `fuseone verify`."
    return ConflictError("record_broken", detail)
