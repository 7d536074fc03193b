"""Finding a subject's untagged runs, for an erasure or an access request."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from fuseone.console.forms import Form, filled
from fuseone.console.visit import Visit
from fuseone.gate.errors import InvalidError
from fuseone.service.erasure.access import other_subjects
from fuseone.service.erasure.search import search_content
from fuseone.service.erasure.views import Match, Matches, Search


class Found(NamedTuple):
    matches: Matches
    others: list[Match]  # those in runs that are not taken already
    other_subjects: Counter[str]  # by run


def runs_marked(form: Form, mark: str) -> list[str]:
    """A run is marked `also` once it has been previewed, and `tick` in a search's results."""
    return [name.removeprefix(f"{mark}:") for name in form if name.startswith(f"{mark}:")]


async def search(visit: Visit, form: Form, subject: str, taken: Collection[str]) -> Found:
    if len(form.get("value", "").strip()) < 3:
        raise InvalidError("invalid_request", "Search for three characters or more.")
    service, who = visit.service, visit.who
    matches = await search_content(service, who, filled(Search, form))
    others = [match for match in matches.runs if match.run not in taken]
    return Found(
        matches, others, await other_subjects(service, who, subject, [m.run for m in others])
    )
