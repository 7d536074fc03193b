"""What holds runs up: providers that fail, calls that never report, and halts."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from fuseone.gate.state import Question
from fuseone.service.callers import READERS, Caller
from fuseone.service.core import Service
from fuseone.service.evidence.damage import sound_acts, sound_steps
from fuseone.service.runs.halts import halts_in_force
from fuseone.store.queries import health
from fuseone.store.queries.facts import read_facts
from fuseone.trail.kinds import OutcomeUnknown
from fuseone.trail.seal import Step, to_datetime

HOURS_SHOWN = 24
MOST_SHOWN = 50


class Failures(Struct):
    """Those of one provider with one code."""

    provider: str
    code: str
    count: int
    runs: int
    a_run: str
    last_at: datetime
    by_hour: Counter[datetime]


class FailureHistory(Struct):
    hours: list[datetime]
    failures: list[Failures]  # the most frequent first


class Overdue(Struct):
    run: str
    step: int  # the one that sealed its outcome as unknown
    name: str  # the tool, or `provider/model`
    is_call: bool
    due_at: datetime


async def failure_history(service: Service, who: Caller) -> FailureHistory:
    who.require(*READERS)
    this_hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    hours = [this_hour - timedelta(hours=back) for back in reversed(range(HOURS_SHOWN))]
    counts = await health.count_failures(service.reports, who, hours[0])
    found = {
        (each.provider, each.code): Failures(each.provider, each.code, *each[2:], Counter())
        for each in sorted(counts, key=lambda each: -each.failures)
        if each.code
    }
    for provider, code, hour, count in await health.failures_by_hour(
        service.reports, who, hours[0]
    ):
        if failures := found.get((provider, code)):
            failures.by_hour[hour] = count
    return FailureHistory(hours, list(found.values())[:MOST_SHOWN])


async def overdue_calls(service: Service, who: Caller) -> list[Overdue]:
    """The latest calls and turns that passed their deadline and are still unaccounted for."""
    who.require(*READERS)
    latest = await health.latest_unknown_outcomes(service.reports, who, MOST_SHOWN)
    sound = await sound_steps(service, latest)
    steps = [sound[each] for each in latest if each in sound]
    places = [(step.run, step.data.id) for step in steps if isinstance(step.data, OutcomeUnknown)]
    questions = await read_facts(service.reports, Question, places)
    return [
        Overdue(
            step.run, step.seq, question.name, question.effect is not None, to_datetime(step.at_ms)
        )
        for step, (question, _) in zip(steps, questions, strict=True)
        if question.outcome == "unknown"
    ]


async def halt_steps(service: Service, who: Caller) -> dict[int | None, Step]:
    """The steps that set the halts in force, which say who did and when, unless damaged."""
    return await sound_acts(service, [int(halt.id) for halt in halts_in_force(service, who)])
