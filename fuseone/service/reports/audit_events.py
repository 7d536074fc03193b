"""Pages of notable steps, newest first: the installation's own chain, and who opened what."""

import re

from msgspec import Struct

from fuseone.gate.errors import InvalidError
from fuseone.service.access.tokens import names_of
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.trail.seal import Step, read_step

PAGE = 50

_PLACE = re.compile(r"(?:([$A-Za-z0-9._:-]{1,128})\.([0-9]{1,9}))?")

_OF_KIND = """
    SELECT body, seal FROM (
        SELECT at, run_id, seq FROM notable WHERE kind = %(kind)s
            AND at <= coalesce(
                (SELECT at FROM notable WHERE run_id = %(run)s AND seq = %(seq)s), 'infinity'
            )
            AND (%(run)s::text IS NULL OR (at, run_id, seq) < (
                SELECT at, run_id, seq FROM notable WHERE run_id = %(run)s AND seq = %(seq)s
            ))
            AND (%(only)s = '' OR run_id = %(only)s)
        ORDER BY at DESC, run_id DESC, seq DESC LIMIT %(limit)s
    ) AS page JOIN steps USING (run_id, seq)
    ORDER BY at DESC, run_id DESC, seq DESC
"""
_OF_THE_CHAIN = """
    SELECT body, seal FROM steps WHERE run_id = '$installation' AND seq < %(seq)s
    ORDER BY seq DESC LIMIT %(limit)s
"""


class AuditEvents(Struct):
    steps: list[Step]
    names: dict[str, str]  # of their actors, and of the principals that they speak of
    next: str | None  # give it as `before` for the next page


async def list_acts(
    service: Service, who: Caller, kind: str, before: str, run: str = ""
) -> AuditEvents:
    """Steps of one kind, on any chain or on that of `run`. With no kind, the installation's."""
    who.require_everywhere("auditor")
    return await read_acts(service, kind, before, run)


async def read_acts(service: Service, kind: str, before: str, run: str = "") -> AuditEvents:
    place = _PLACE.fullmatch(before)
    if not place:
        raise InvalidError("invalid_request", "`before` names no step.")
    start = {"run": place[1], "seq": int(place[2] or 2**31 - 1)}
    rows = await service.reports.fetch(
        _OF_KIND if kind else _OF_THE_CHAIN, {"kind": kind, "only": run, "limit": PAGE + 1, **start}
    )
    steps = [read_step(*row) for row in rows[:PAGE]]
    people = {each for s in steps for each in (s.actor, getattr(s.data, "principal", s.actor))}
    next = f"{steps[-1].run}.{steps[-1].seq}" if len(rows) > PAGE else None
    return AuditEvents(steps, {id: id for id in people} | await names_of(service, people), next)
