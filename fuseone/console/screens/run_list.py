"""Finding runs."""

from collections.abc import Iterable
from datetime import UTC, datetime, time
from typing import Any, get_args

from litestar import Response

from fuseone.console.forms import filled
from fuseone.console.handlers import screen
from fuseone.console.options import agent_options, day_of, options
from fuseone.console.visit import Visit
from fuseone.gate.checks.registry import PURPOSES
from fuseone.gate.errors import InvalidError
from fuseone.gate.explain import STOPS, WARNINGS
from fuseone.gate.state import Status
from fuseone.policy.globs import is_glob
from fuseone.service.reports.listing import RunFilter, list_runs

_FILTERS = ("search", "agent", "status", "tainted")
_MORE_FILTERS = ("stop", "rule", "tool", "warning", "waits_for", "from", "to")


@screen("/runs")
async def run_list(visit: Visit) -> Response[str]:
    asked = {name: visit.query(name) for name in _FILTERS + _MORE_FILTERS}
    before = visit.query("before")
    context: dict[str, Any] = {"asked": asked, "before": before, "choices": _choices(visit, asked)}
    try:
        since, until = _moment(asked["from"], time.min), _moment(asked["to"], time.max)
        query = filled(RunFilter, asked, since=since, until=until, before=before)
    except InvalidError as error:
        return visit.page("runs/list.html", error.status, page=None, error=error.detail, **context)
    page = await list_runs(visit.service, visit.who, query)
    return visit.page("runs/list.html", page=page, error="", **context)


def _moment(day: str, at: time) -> datetime | None:
    return datetime.combine(day_of(day), at, UTC) if day else None


def _choices(visit: Visit, asked: dict[str, str]) -> dict[str, list[tuple[str, str]]]:
    policy = visit.service.ledger.latest
    names: dict[str, Iterable[str]] = {
        "status": get_args(Status),
        "stop": STOPS,
        "rule": (*PURPOSES, *sorted(policy.rules)),
        "tool": sorted(name for name in policy.tools if not is_glob(name)),
        "warning": WARNINGS,
        "waits_for": ("person", "provider", "tool", "sleep"),
    }
    taints = [("", "Any"), ("true", "tainted"), ("false", "not tainted")]
    fixed = {"agent": agent_options(visit), "tainted": taints}
    return fixed | {name: options(each, asked[name]) for name, each in names.items()}


HANDLERS = [run_list]
