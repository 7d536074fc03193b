"""Replays for a screen: bounded, summed up, and kept away from the Gate's process."""

from time import time

from msgspec import Struct

from fuseone.gate.replay.replay import Change
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.policies.replay import Scope, audit_decisions, replay_draft
from fuseone.service.process.subprocesses import SCANNING

MOST_DECISIONS = 50_000
EXAMPLES = 20  # of each rule


class Group(Struct):
    rule: str
    count: int
    errors: int  # how many of them are `rule_error`
    examples: list[Change]


class Preview(Struct):
    days: int
    runs: int
    decisions: int
    changed: int
    unknown: int
    complete: bool
    groups: list[Group]
    monitored: dict[str, int]
    earlier: int  # how many an earlier release decided as this one would not


async def preview_replay(
    service: Service, who: Caller, texts: dict[str, str] | None, days: int
) -> Preview:
    """Under a draft's `texts`, or else under each run's own policy, which should change nothing."""
    who.require_everywhere("auditor" if texts is None else "author")
    return await SCANNING.operate(service, _preview, who, texts, days)


async def _preview(
    service: Service, who: Caller, texts: dict[str, str] | None, days: int
) -> Preview:
    scope = Scope(since_ms=int(time() - days * 86_400) * 1000, most_decisions=MOST_DECISIONS)
    if texts is None:
        report = await audit_decisions(service, who, scope)
    else:
        report = await replay_draft(service, who, texts, scope)
    groups = [
        Group(
            rule, len(all), sum(each.replayed.code == "rule_error" for each in all), all[:EXAMPLES]
        )
        for rule, all in report.by_rule().items()
    ]
    counts = (report.runs, report.decisions, len(report.changes), report.unknown)
    return Preview(
        days, *counts, report.complete, groups, dict(report.monitored), len(report.earlier)
    )
