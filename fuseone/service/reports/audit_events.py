"""Pages of notable steps, newest first: the installation's own chain, and who opened what."""

import re

from msgspec import Struct

from fuseone.gate.errors import InvalidError
from fuseone.service.access.tokens import names_of
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.damage import sound_steps
from fuseone.store.queries.steps import Place, latest_of_kind
from fuseone.trail.acts import INSTALLATION
from fuseone.trail.seal import Step

PAGE = 50

_PLACE = re.compile(r"(?:([$A-Za-z0-9._:-]{1,128})\.([0-9]{1,9}))?")


class AuditEvents(Struct):
    steps: list[Step]
    damaged: list[Place]  # those of the page that were altered or deleted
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
    seq = int(place[2] or 2**31 - 1)
    if kind:
        start = (place[1], seq) if place[1] else None
        places = await latest_of_kind(service.reports, kind, run, start, PAGE + 1)
    else:
        newest = min(seq - 1, service.ledger.installation.seq)
        places = [(INSTALLATION, each) for each in range(newest, 0, -1)[: PAGE + 1]]
    sound = await sound_steps(service, places[:PAGE])
    steps = [sound[each] for each in places[:PAGE] if each in sound]
    people = {each for s in steps for each in (s.actor, getattr(s.data, "principal", s.actor))}
    next = "{}.{}".format(*places[PAGE - 1]) if len(places) > PAGE else None
    damaged = [each for each in places[:PAGE] if each not in sound]
    return AuditEvents(
        steps, damaged, {id: id for id in people} | await names_of(service, people), next
    )
