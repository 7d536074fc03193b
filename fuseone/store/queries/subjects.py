"""The indexes that say whose content is where: subjects, links between runs, copies and holds."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, literal, union_all
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, exists, func, or_, select

from fuseone.store.database import Source
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.content import IS_RUNS_OWN
from fuseone.store.queries.sql import among, every, execute, pick, unnest
from fuseone.store.queries.steps import Place
from fuseone.store.tables import (
    ContentRow,
    DerivedRunRow,
    LegalHoldRow,
    NoteCopyRow,
    NoteRow,
    SubjectRow,
    SubjectTraceRow,
)
from fuseone.trail.acts import INSTALLATION

_IN_FORCE = col(LegalHoldRow.released).is_(None)


class Tag(NamedTuple):
    subject: str  # its digest
    run: str
    why: Any


class Derived(NamedTuple):
    source: str
    run: str
    why: Any


class Hold(NamedTuple):
    id: int
    run: str | None
    subject: str | None


@query(Tag)
def tags(subjects: Iterable[str] = (), runs: Iterable[str] = ()) -> ClauseElement:
    """Those of these subjects, and those on these runs. A run's own tag comes after any trace."""
    both = union_all(
        pick(SubjectTraceRow.subject, SubjectTraceRow.run_id, SubjectTraceRow.why),
        pick(SubjectRow.subject, SubjectRow.run_id, literal("tagged")),
    ).subquery()
    found = pick(both).where(or_(among(both.c.subject, subjects), among(both.c.run_id, runs)))
    return found.order_by(both.c.why == "tagged")


async def add_traces(source: Source, traces: list[Tag]) -> None:
    columns: Any = (SubjectTraceRow.subject, SubjectTraceRow.run_id, SubjectTraceRow.why)
    added = insert(SubjectTraceRow).from_select(columns, pick(unnest("new", traces, *columns)))
    key, why = columns[:2], {"why": added.excluded.why}
    await execute(source, added.on_conflict_do_update(index_elements=key, set_=why))


async def count_other_subjects(source: Source, runs: Iterable[str], subject: str) -> Counter[str]:
    others = pick(SubjectRow.run_id, func.count()).group_by(SubjectRow.run_id)
    others = others.where(among(SubjectRow.run_id, runs), col(SubjectRow.subject) != subject)
    return Counter(dict(await execute(source, others)))


@query(Derived)
def derived_from(runs: Iterable[str]) -> ClauseElement:
    return pick(DerivedRunRow).where(among(DerivedRunRow.source, runs))


@query(str)
def sources_of(runs: Iterable[str]) -> ClauseElement:
    return select(DerivedRunRow.source).where(among(DerivedRunRow.run_id, runs))


async def stored_since(source: Source, places: list[Place]) -> set[Place]:
    """Those of the steps after which their run has stored content of its own."""
    at = unnest("at", places, ContentRow.run_id, ContentRow.seq).c
    later = exists().where(at.run_id == ContentRow.run_id, at.seq < ContentRow.seq, IS_RUNS_OWN)
    return set(await execute(source, pick(*at).where(later)))


@query(int)
def lock_notes(runs: Iterable[str]) -> ClauseElement:
    """Until the transaction ends, no lookup can add to their copies."""
    return select(NoteRow.seq).where(among(NoteRow.run_id, runs)).with_for_update()


@query(as_tuple)
def note_copies(notes: list[tuple[str, str]], within: Iterable[str] | None = None) -> ClauseElement:
    """The stored results of lookups that found these notes: each a run, and a ref or "" for all."""
    copy, note = NoteCopyRow, unnest("note", notes, ContentRow.run_id, ContentRow.field).c
    ref = func.concat(copy.note_run_id, ".", copy.note_seq, ".arguments")
    found = (
        pick(copy.run_id, copy.seq)
        .distinct()
        .where(
            copy.note_run_id == note.run_id,
            or_(note.field == "", note.field == ref),
            within is None or among(copy.run_id, within),
            ContentRow.run_id == copy.run_id,
            ContentRow.seq == copy.seq,
            ContentRow.field == "result",
        )
    )
    return found.order_by(copy.run_id, col(copy.seq))


@query(str)
def runs_whose_notes_are_in(runs: Iterable[str]) -> ClauseElement:
    found = select(NoteCopyRow.note_run_id).where(among(NoteCopyRow.run_id, runs))
    return found.distinct()


@query(Hold)
def holds_in_force() -> ClauseElement:
    return pick(LegalHoldRow.id, LegalHoldRow.run_id, LegalHoldRow.subject).where(_IN_FORCE)


@query(LegalHoldRow)
def find_holds(subject: str | None, released: bool) -> ClauseElement:
    """Newest first."""
    found = select(LegalHoldRow).where(released or _IN_FORCE)
    found = found.where(not subject or LegalHoldRow.subject == subject)
    return found.order_by(col(LegalHoldRow.id).desc())


async def content_of_released_holds(source: Source, subject: str) -> list[str]:
    found = select(func.concat_ws(".", INSTALLATION, ContentRow.seq, ContentRow.field)).where(
        LegalHoldRow.subject == subject,
        ~_IN_FORCE,
        ContentRow.run_id == INSTALLATION,
        col(ContentRow.seq).in_([LegalHoldRow.id, LegalHoldRow.released]),
    )
    return sorted(await every(source, found))
