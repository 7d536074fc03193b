"""What holds runs up: providers that fail, calls that never report, and halts."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from fuseone.gate.state import Question
from fuseone.service.callers import READERS, SERVICE, Caller
from fuseone.service.core import Service
from fuseone.service.reports.trails import steps_at
from fuseone.store.lookups import read_facts
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.kinds import OutcomeUnknown
from fuseone.trail.parts import Link
from fuseone.trail.seal import Step, read_step

HOURS_SHOWN = 24
MOST_OVERDUE = 50

_VISIBLE = """(cardinality(%(agents)s::text[]) = 0
    OR (SELECT agent FROM runs WHERE id = run_id) = ANY(%(agents)s))"""
_FAILED = f"FROM notable WHERE kind = 'provider_failed' AND at >= %(since)s AND {_VISIBLE}"
_BY_CODE = f"""
    SELECT name, code, count(*), count(DISTINCT run_id), min(run_id), max(at) {_FAILED}
    GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 50
"""
_BY_HOUR = f"SELECT name, code, date_trunc('hour', at, 'UTC'), count(*) {_FAILED} GROUP BY 1, 2, 3"
_OVERDUE = f"""
    SELECT at, body, steps.seal FROM notable
    JOIN steps USING (run_id, seq) JOIN runs ON id = run_id
    WHERE kind = 'outcome_unknown' AND 'warning:outcome_unknown' = ANY(tags) AND {_VISIBLE}
    ORDER BY at DESC LIMIT %(most)s
"""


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
    scope = {"since": hours[0], "agents": list(who.agents)}
    found = {
        (provider, code): Failures(provider, code, count, runs, a_run, last_at, Counter())
        for provider, code, count, runs, a_run, last_at in await service.reports.fetch(
            _BY_CODE, scope
        )
    }
    for provider, code, hour, count in await service.reports.fetch(_BY_HOUR, scope):
        if failures := found.get((provider, code)):
            failures.by_hour[hour] = count
    return FailureHistory(hours, list(found.values()))


async def overdue_calls(service: Service, who: Caller) -> list[Overdue]:
    """The latest calls and turns that passed their deadline and are still unaccounted for."""
    who.require(*READERS)
    scope = {"agents": list(who.agents), "most": MOST_OVERDUE}
    rows = await service.reports.fetch(_OVERDUE, scope)
    steps = [(at, read_step(body, seal)) for at, body, seal in rows]
    places = [
        (step.run, step.data.id) for _, step in steps if isinstance(step.data, OutcomeUnknown)
    ]
    questions = await read_facts(service.reports, Question, places)
    return [
        Overdue(step.run, step.seq, question.name, question.effect is not None, at)
        for (at, step), (question, _) in zip(steps, questions, strict=True)
        if question.outcome == "unknown"
    ]


async def halt_steps(service: Service) -> list[Step]:
    """The steps that set the halts in force, which say who did and when."""
    places = [Link(INSTALLATION, step) for step in service.ledger.installation.halts]
    steps = await steps_at(service, SERVICE, places) if places else {}
    return sorted(steps.values(), key=lambda step: step.seq)
