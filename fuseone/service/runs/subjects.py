"""The index from data subjects to the runs that touched them."""

import unicodedata

from fuseone.gate.draft import Draft
from fuseone.store.append.lookups import stored_subjects
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.keys import Keys
from fuseone.trail.effort import MARK_US, spend


def subject_digest(keys: Keys, subject: str) -> str:
    """Letter case and outer spaces do not count: an erasure must not miss `Ann@Example.com`."""
    return keys.digest("subject", unicodedata.normalize("NFKC", subject).strip().casefold())


def index_subjects(work: UnitOfWork, run: Draft, subjects: tuple[str, ...]) -> None:
    if subjects and run.steps and run.digests:
        spend(sum(MARK_US + len(subject) / 2 for subject in subjects))
        _index(work, run, [subject_digest(work.ledger.keys, subject) for subject in subjects])


async def inherit_subjects(work: UnitOfWork, run: Draft, source: str) -> None:
    """What a parent or a predecessor knew of a person may be in this run too."""
    _index(work, run, await subjects_of(work, source))


async def subjects_of(work: UnitOfWork, run: str) -> list[str]:
    """Those stored, and those that this work is about to store."""
    adding = [row for table, row in work.more if table == "subjects" and row["run_id"] == run]
    return sorted(await stored_subjects(work, run) | {row["subject"] for row in adding})


def _index(work: UnitOfWork, run: Draft, digests: list[str]) -> None:
    work.more += [("subjects", {"run_id": run.state.id, "subject": each}) for each in digests]
