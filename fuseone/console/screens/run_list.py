"""Finding runs."""

from collections.abc import Iterable
from datetime import UTC, datetime, time
from functools import partial
from typing import Any, get_args

from litestar import Response
from msgspec.structs import replace

from fuseone.console.forms import filled
from fuseone.console.handlers import screen
from fuseone.console.options import agent_options, day_of, options
from fuseone.console.visit import Visit
from fuseone.gate.checks.registry import PURPOSES
from fuseone.gate.errors import InvalidError
from fuseone.gate.explain import STOPS, WARNINGS
from fuseone.gate.state import Status
from fuseone.policy.globs import is_glob
from fuseone.service.core import is_run_id
from fuseone.service.reports.listing import (
    RunFilter,
    RunLine,
    RunPage,
    Standing,
    list_runs,
    remarks_on,
)
from fuseone.service.visibility import visible_policy
from fuseone.trail.parts import Verdict

_FILTERS = ("search", "agent", "status", "tainted")
_MORE_FILTERS = (
    *("stop", "rule", "verdict", "tool", "warning", "waits_for", "standing", "prefix"),
    *("from", "to", "happened_from", "happened_to"),
)


@screen("/runs")
async def run_list(visit: Visit) -> Response[str]:
    asked = {name: visit.query(name) for name in _FILTERS + _MORE_FILTERS}
    before = visit.query("before")
    context: dict[str, Any] = {"asked": asked, "before": before, "choices": _choices(visit, asked)}
    try:
        started, happened = (
            _period(asked, "from", "to"),
            _period(asked, "happened_from", "happened_to"),
        )
        times = zip(
            ("since", "until", "happened_since", "happened_until"), started + happened, strict=True
        )
        query = filled(RunFilter, asked, before=before, **dict(times))
    except InvalidError as error:
        return visit.page("runs/list.html", error.status, page=None, error=error.detail, **context)
    page, alike = await _find(visit, query)
    remarks = await remarks_on(visit.service, page.runs + alike)
    return visit.page("runs/list.html", page=page, alike=alike, error="", **context | remarks)


async def _find(visit: Visit, query: RunFilter) -> tuple[RunPage, list[RunLine]]:
    """Where a search names a subject, the runs whose id only starts with it come apart."""
    find, text = partial(list_runs, visit.service, visit.who), query.search
    if not (text and (await find(RunFilter(subject=text, limit=1))).runs):
        return await find(query), []
    page = await find(replace(query, subject=text))
    if query.before or not is_run_id(text):
        return page, []
    tagged = {run.id for run in (await find(replace(query, subject=text, limit=1000))).runs}
    alike = (await find(replace(query, search=None, prefix=text))).runs
    return page, [run for run in alike if run.id not in tagged]


def _period(asked: dict[str, str], first: str, last: str) -> tuple[datetime | None, ...]:
    since, until = (day_of(asked[name]) if asked[name] else None for name in (first, last))
    if since and until and since > until:
        raise InvalidError("invalid_period", "A period's first day cannot come after its last.")
    ends = ((since, time.min), (until, time.max))
    return tuple(datetime.combine(day, at, UTC) if day else None for day, at in ends)


def _choices(visit: Visit, asked: dict[str, str]) -> dict[str, list[tuple[str, str]]]:
    policy = visible_policy(visit.who, visit.service.ledger.latest)
    names: dict[str, Iterable[str]] = {
        "status": get_args(Status),
        "stop": STOPS,
        "verdict": get_args(Verdict),
        "standing": get_args(Standing),
        "rule": (*PURPOSES, *sorted(policy.rules)),
        "tool": sorted(name for name in policy.tools if not is_glob(name)),
        "warning": WARNINGS,
        "waits_for": ("person", "provider", "tool", "sleep"),
    }
    taints = [("", "Any"), ("true", "tainted"), ("false", "not tainted")]
    fixed = {"agent": agent_options(visit), "tainted": taints}
    return fixed | {name: options(each, asked[name]) for name, each in names.items()}


HANDLERS = [run_list]
