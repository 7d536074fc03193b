"""How figures, times and strangers' text are written on a page."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from html import unescape
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup, escape

from fuseone.service.reports.hidden_text import visible
from fuseone.trail.durations import exactly, roughly
from fuseone.trail.money import to_short
from fuseone.trail.seal import to_datetime

Moment = datetime | str | int  # a time, its RFC 3339 form, or milliseconds since 1970


def address(path: str, **query: object) -> str:
    """`path` with those of the parameters that have a value."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def step_address(run: str, seq: int) -> str:
    """The step in its trail, on whichever page of it."""
    return f"/runs/{run}?step={seq}#step-{seq}"


def micros(amount: int | str) -> int:
    """Takes millionths, or the API's decimal string."""
    return amount if isinstance(amount, int) else int(amount.replace(".", ""))


def exact(amount: int | str) -> str:
    whole, _, fraction = to_short(abs(micros(amount))).partition(".")
    return f"{'-' * (micros(amount) < 0)}{int(whole):,}.{fraction}"


def money(amount: int | str) -> str:
    """Two decimals, unless the amount is less than a hundredth."""
    cents = (abs(micros(amount)) + 5000) // 10_000
    if abs(micros(amount)) < 10_000:
        return exact(amount)
    return exact(cents * (10_000 if micros(amount) > 0 else -10_000))


def aligned(amount: int | str) -> Markup:
    """Money in a column, with the exact amount as its title."""
    return Markup(f'<span title="{exact(amount)}">{money(amount)}</span>')


def number(count: int) -> str:
    return f"{count:,}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size(count_bytes: int) -> str:
    for unit, scale in (("MiB", 2**20), ("KiB", 2**10)):
        if count_bytes >= scale:
            return f"{count_bytes / scale:,.1f} {unit}"
    return counted(count_bytes, "byte")


def _in_utc(moment: Moment) -> datetime:
    if isinstance(moment, int):
        return to_datetime(moment)
    return (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone(UTC)


def _time_element(at: datetime, text: str) -> Markup:
    exact = at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return Markup(f'<time datetime="{exact}" title="{exact}">{escape(text)}</time>')


def when(moment: Moment, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> Markup:
    at = _in_utc(moment)
    return _time_element(at, at.strftime(pattern))


def ago(moment: Moment) -> Markup:
    at = _in_utc(moment)
    seconds = (datetime.now(UTC) - at).total_seconds()
    span = roughly(abs(seconds))
    return _time_element(at, f"{span} ago" if seconds > -1 else f"in {span}")


def words(code: str) -> str:
    return code.replace("_", " ")


def quoted(text: str) -> Markup:
    """The project's own descriptions put names between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def labels_in(markup: str) -> str:
    """The label of each field in a form's markup, by name, for `forms.in_labels`."""
    fields = re.findall(r'<span>(?:Or )?([^<]+?)(?: \(\w+\))?</span>\s*<\w+ name="(\w+)"', markup)
    return urlencode({name: unescape(label[0].upper() + label[1:]) for label, name in fields})


def labelled(rows: str, headings: list[str]) -> Markup:
    """Gives each cell its column's heading, to show beside it where a phone stacks the cells."""
    column = -1

    def label(tag: re.Match[str]) -> str:
        nonlocal column
        column = -1 if tag[1] == "tr" else column + 1
        if tag[1] != "td" or column >= len(headings) or "colspan" in tag[2]:
            return tag[0]
        return f'<td data-label="{escape(headings[column].lstrip(">"))}"{tag[2]}>'

    return Markup(re.sub(r"<(t[rhd])\b([^>]*)>", label, str(rows)))


_OF_FIGURES = (micros, exact, money, aligned, number, counted, size, roughly)
FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (*_OF_FIGURES, when, ago, visible, words, quoted, labels_in, labelled)
} | {"json": json.dumps, "duration": exactly}
