"""The report as one HTML file, with no script and nothing to fetch."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from fuseone import shipped
from fuseone.service.evidence.audit_report.figures import MOST_LISTED
from fuseone.service.evidence.audit_report.reading import Findings
from fuseone.service.reports.hidden_text import visible
from fuseone.trail.money import to_decimal
from fuseone.trail.seal import from_time, to_time
from fuseone.verifier.notes import Checkpoint, VerifierKey
from fuseone.verifier.report import count

_DAY_MS = 86_400_000


def _when(at_ms: int) -> str:
    return to_time(at_ms)[:19].replace("T", " ")


def _wait(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"


def describe_period(start: str | None, end: str | None) -> str:
    """In days where it is whole days, with the last one included."""
    first_ms, end_ms = (from_time(each) if each else 0 for each in (start, end))
    if first_ms % _DAY_MS or end_ms % _DAY_MS:
        first, last = _when(first_ms), f"just before {_when(end_ms)}"
    else:
        first, last = _when(first_ms)[:10], _when(end_ms - 1)[:10]
    return f"{first if start else 'the first record'} to {last if end else 'the latest record'}"


@cache
def _template() -> Template:
    templates = Environment(
        loader=FileSystemLoader(shipped.TEMPLATES / "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        visible=visible, when=_when, wait=_wait, money=to_decimal, counted=count
    )
    templates.filters["number"] = "{:,}".format
    templates.globals.update(describe_period=describe_period, most_listed=MOST_LISTED)
    return templates.get_template("report.html")


def render_page(
    found: Findings,
    made_by: str,
    made_at: datetime,
    keys: Sequence[VerifierKey],
    names: Mapping[str, str],
    reasons: Mapping[str, str],
) -> bytes:
    page = _template().render(
        vars(found),
        checkpoint=Checkpoint.parse(found.header.checkpoint),
        made_by=made_by,
        made_at=made_at,
        keys=keys,
        names=names,
        reasons=reasons,
    )
    return page.encode()
