"""Principals, tokens, sign-in links and sessions. Only the hashes of their secrets are stored."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ClauseElement
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, delete, func, select, update

from fuseone.store.database import Source
from fuseone.store.queries.compiled import as_tuple, query
from fuseone.store.queries.sql import add, among, every, execute, first, instance, pick, put, rows
from fuseone.store.tables import LinkRow, PersonRow, PrincipalRow, SessionRow, TokenRow

_NAME = func.coalesce(PersonRow.name, PrincipalRow.name)
_IS_PERSON = col(PersonRow.principal_id) == PrincipalRow.id
_IS_UNREVOKED = col(TokenRow.revoked_at).is_(None)


class Link(NamedTuple):
    name: str
    roles: list[str]
    groups: list[str]


class Session(NamedTuple):
    row: SessionRow
    name: str
    agents: list[str] | None  # its token's
    own_runs: bool | None


async def principal_named(source: Source, name: str, new_id: str) -> str:
    """The principal's id, which is `new_id` if the name is new."""
    made = insert(PrincipalRow).values(id=new_id, name=name)
    made = made.on_conflict_do_update(index_elements=["name"], set_={"name": name})
    return (await rows(source, str, made.returning(col(PrincipalRow.id))))[0]


async def name_person(source: Source, principal: str, name: str) -> None:
    await put(source, PersonRow, principal_id=principal, name=name)


@query(as_tuple)
def _names_of(principals: Iterable[str]) -> ClauseElement:
    found = pick(PrincipalRow.id, _NAME).outerjoin(PersonRow, _IS_PERSON)
    return found.where(among(PrincipalRow.id, principals))


async def names_of(source: Source, principals: Iterable[str]) -> dict[str, str]:
    ids = list(principals)
    return dict(await _names_of(source, ids)) if ids else {}


async def principal_names(source: Source, ids: Iterable[str]) -> dict[str, str]:
    """The names that tokens are made under. Unlike those shown for people, they never change."""
    found = await every(source, select(PrincipalRow).where(among(PrincipalRow.id, list(ids))))
    return {row.id: row.name for row in found}


@query(lambda name, *token: (instance(TokenRow, token), name))
def tokens(hash: bytes | None = None) -> ClauseElement:
    """All, oldest first, or the one with a hash. Each comes with its principal's name."""
    found = pick(PrincipalRow.name, TokenRow).where(PrincipalRow.id == TokenRow.principal_id)
    found = found.where(not hash or TokenRow.hash == hash)
    return found.order_by(col(TokenRow.created_at), TokenRow.id)


async def is_unrevoked(source: Source, token: str) -> bool:
    return bool(await first(source, select(TokenRow.id).where(TokenRow.id == token, _IS_UNREVOKED)))


async def revoke_token(source: Source, id: str, at: datetime) -> bool:
    """Returns whether it was in force."""
    revoked = update(TokenRow).where(col(TokenRow.id) == id, _IS_UNREVOKED).values(revoked_at=at)
    return bool(await execute(source, revoked.returning(col(TokenRow.id))))


async def add_link(source: Source, hash: bytes, link: Link, lifetime_s: int) -> None:
    await execute(source, delete(LinkRow).where(col(LinkRow.expires_at) <= func.now()))
    expires_at = func.now() + timedelta(seconds=lifetime_s)
    await put(source, LinkRow, hash=hash, expires_at=expires_at, **link._asdict())


async def spend_link(source: Source, hash: bytes) -> Link | None:
    spent = delete(LinkRow).where(col(LinkRow.hash) == hash, col(LinkRow.expires_at) > func.now())
    links = await rows(
        source, Link, spent.returning(col(LinkRow.name), col(LinkRow.roles), col(LinkRow.groups))
    )
    return links[0] if links else None


async def add_session(source: Source, session: SessionRow) -> None:
    await execute(source, delete(SessionRow).where(col(SessionRow.expires_at) <= func.now()))
    await add(source, session)


@query(lambda name, agents, own, *row: Session(instance(SessionRow, row), name, agents, own))
def live_sessions(hash: bytes | None = None) -> ClauseElement:
    """All, newest first, or the one with a hash."""
    return (
        pick(_NAME, TokenRow.agents, TokenRow.own_runs, SessionRow)
        .join_from(SessionRow, PrincipalRow, col(PrincipalRow.id) == SessionRow.principal_id)
        .outerjoin(PersonRow, _IS_PERSON)
        .outerjoin(TokenRow, col(TokenRow.id) == SessionRow.token_id)
        .where(SessionRow.expires_at > func.now(), _IS_UNREVOKED)
        .where(not hash or SessionRow.hash == hash)
        .order_by(col(SessionRow.started_at).desc())
    )


async def sessions_with(source: Source, hash: bytes) -> list[str]:
    return await every(source, select(SessionRow.id).where(SessionRow.hash == hash))


async def end_session(source: Source, id: str) -> bool:
    ended = delete(SessionRow).where(col(SessionRow.id) == id)
    return bool(await execute(source, ended.returning(col(SessionRow.id))))
