"""The console's sections, and who is offered each."""

from typing import NamedTuple

from fuseone.service.callers import READERS, Caller, Role


class Section(NamedTuple):
    path: str
    title: str
    roles: tuple[Role, ...]
    everywhere: bool = False  # it shows the whole installation, so not to a token for some agents


SECTIONS = (
    Section("/runs", "Runs", READERS),
    Section("/approvals", "Approvals", READERS),
    Section("/cost", "Cost", READERS),
    Section("/runtime", "Runtime", READERS),
    Section("/policies", "Policies", ("author", "auditor"), everywhere=True),
    Section("/audit", "Audit", ("auditor",), everywhere=True),
)


def sections_of(who: Caller) -> list[Section]:
    sections = [
        section
        for section in SECTIONS
        if (who.has_everywhere if section.everywhere else who.has)(*section.roles)
    ]
    if who.has("auditor") and not who.has_everywhere("auditor"):
        sections.append(Section("/audit/exports", "Exports", ("auditor",)))
    return sections
