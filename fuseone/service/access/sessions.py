"""Signing in and out of the console. Only the hash of a session's or a link's secret is stored."""

import os
import secrets
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from fuseone.gate.draft import Draft
from fuseone.gate.errors import InvalidError, NotFoundError, TooManyError, UnauthenticatedError
from fuseone.service.access.authentication import hash_token
from fuseone.service.access.tokens import principal_named
from fuseone.service.callers import SERVICE, Caller, Role
from fuseone.service.core import Service, is_run_id
from fuseone.service.settings import SettingsError
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail.acts import Method, SessionEnded, SessionStarted
from fuseone.trail.seal import to_datetime, to_time

LINK_PREFIX = "fl_"
LONGEST_S = 30 * 86_400  # of a link or a session
# Each sign-in moves the installation's chain, which every process must then catch up with.
TOKEN_SIGN_INS_A_MINUTE = 20

_RECENT = """
    SELECT count(*) FROM notable JOIN steps USING (run_id, seq)
    WHERE kind = 'session_started' AND at > now() - interval '1 min' AND position(%s IN body) > 0
"""
_LIVE = """
    FROM sessions
    JOIN principals ON principals.id = sessions.principal_id
    LEFT JOIN people ON people.principal_id = principals.id
    LEFT JOIN tokens ON tokens.id = token_id
    WHERE sessions.expires_at > now() AND revoked_at IS NULL
"""


class Opened(Struct):
    secret: str  # the cookie's value
    lifetime_s: int


class Person(Struct):
    """Someone whom the identity provider has vouched for."""

    issuer: str
    subject: str
    name: str
    roles: frozenset[str]


class SessionView(Struct):
    id: str
    name: str
    principal: str
    method: str
    roles: list[str]
    started_at: datetime
    expires_at: datetime


def session_lifetime_s() -> int:
    text = os.environ.get("FUSEONE_SESSION_S") or "28800"
    if not (text.isdecimal() and 1 <= int(text) <= LONGEST_S):
        raise SettingsError(f"FUSEONE_SESSION_S must be a number of seconds, 1 to {LONGEST_S}.")
    return int(text)


async def make_link(
    service: Service, who: Caller, name: str, roles: Iterable[Role], lifetime_s: int = 900
) -> str:
    """A link that signs in once. Its secret is the fragment, which browsers send to no server."""
    who.require_everywhere("admin")
    if not (name.isprintable() and 1 <= len(name) <= 200):
        raise InvalidError("invalid_request", "The name must be 1 to 200 printable characters.")
    if not 1 <= lifetime_s <= LONGEST_S:
        raise InvalidError("invalid_request", "A link lasts from one second to 30 days.")
    secret = LINK_PREFIX + secrets.token_urlsafe(32)
    await service.database.fetch(
        "WITH swept AS (DELETE FROM links WHERE expires_at <= now())"
        " INSERT INTO links VALUES (%s, %s, %s, now() + %s * interval '1 s')",
        [hash_token(secret.encode()), name, sorted(set(roles)), lifetime_s],
    )
    return f"{service.settings.public_url}/sign-in#{secret}"


async def sign_in_with_link(service: Service, secret: str) -> Opened:
    hash = hash_token(secret.encode())
    spent = UnauthenticatedError(
        "link_spent", "That link has been used or has expired. `fuseone link` prints a new one."
    )
    # A stranger's guess must not get as far as locking the installation's chain.
    if not await service.reports.fetch("SELECT 1 FROM links WHERE hash = %s", [hash]):
        raise spent

    async def operation(work: UnitOfWork, chain: Draft) -> Opened:
        query = "DELETE FROM links WHERE hash = %s AND expires_at > now() RETURNING name, roles"
        for name, roles in await work.fetch(query, [hash]):
            who = Caller(await principal_named(work, name), name, frozenset(roles))
            return await _open(work, chain, who, "link")
        raise spent

    return await service.act(SERVICE, operation)


async def sign_in_with_token(service: Service, token: str) -> Opened:
    """The session has the token's roles and agents, and ends when the token does."""
    await service.ledger.refresh()
    who = await service.authenticator.authenticate(token.encode())
    [(recent,)] = await service.reports.fetch(_RECENT, [f'"token":"{who.token}"'.encode()])
    if recent >= TOKEN_SIGN_INS_A_MINUTE:
        detail = f"A token may sign in {TOKEN_SIGN_INS_A_MINUTE} times a minute."
        raise TooManyError("rate_limited", detail)
    return await service.act(who, lambda work, chain: _open(work, chain, who, "token"))


async def sign_in_person(service: Service, person: Person) -> Opened:
    async def operation(work: UnitOfWork, chain: Draft) -> Opened:
        principal = await principal_named(work, f"{person.issuer}#{person.subject}")
        await work.fetch(
            "INSERT INTO people VALUES (%s, %s)"
            " ON CONFLICT (principal_id) DO UPDATE SET name = excluded.name",
            [principal, person.name],
        )
        return await _open(work, chain, Caller(principal, person.name, person.roles), "oidc")

    return await service.act(SERVICE, operation)


async def _open(work: UnitOfWork, chain: Draft, who: Caller, method: Method) -> Opened:
    id, secret, roles = f"s{secrets.token_hex(6)}", secrets.token_urlsafe(32), sorted(who.roles)
    ends_ms = chain.now_ms + session_lifetime_s() * 1000
    ends_ms = min(ends_ms, who.expires_ms or ends_ms)
    times = [to_datetime(chain.now_ms), to_datetime(ends_ms)]
    await work.fetch(
        "WITH swept AS (DELETE FROM sessions WHERE expires_at <= now())"
        " INSERT INTO sessions VALUES (%s, %s, %s, %s, %s, %s, %s, %s)",
        [id, hash_token(secret.encode()), who.id, method, roles, who.token, *times],
    )
    chain.seal(SessionStarted(id, method, tuple(roles), to_time(ends_ms), who.token), who.id)
    return Opened(secret, (ends_ms - chain.now_ms) // 1000 + 1)


async def caller_of(service: Service, secret: str) -> Caller:
    """Never cached, so a session that ends on one replica has ended on all."""
    epoch = service.ledger.installation.seq
    rows = await service.reports.fetch(
        "SELECT principals.id, coalesce(people.name, principals.name), sessions.roles,"
        f" agents, token_id {_LIVE} AND sessions.hash = %s",
        [hash_token(secret.encode())],
    )
    if not rows:
        raise UnauthenticatedError("unauthenticated", "Your session has ended. Sign in again.")
    id, name, roles, agents, token = rows[0]
    return Caller(id, name, frozenset(roles), frozenset(agents or ()), token=token, epoch=epoch)


async def list_sessions(service: Service, who: Caller) -> list[SessionView]:
    who.require_everywhere("auditor")
    rows = await service.reports.fetch(
        "SELECT sessions.id, coalesce(people.name, principals.name), principals.id, method,"
        f" sessions.roles, started_at, sessions.expires_at {_LIVE} ORDER BY started_at DESC"
    )
    return [SessionView(*row) for row in rows]


async def sign_out(service: Service, who: Caller, secret: str) -> None:
    query = "SELECT id FROM sessions WHERE hash = %s"
    for (id,) in await service.reports.fetch(query, [hash_token(secret.encode())]):
        await _end(service, who, id)


async def revoke_session(service: Service, who: Caller, id: str) -> None:
    who.require_everywhere("admin")
    if not (is_run_id(id) and await _end(service, who, id)):
        raise NotFoundError("session_not_found", "That session has already ended.")


async def _end(service: Service, who: Caller, id: str) -> bool:
    async def operation(work: UnitOfWork, chain: Draft) -> bool:
        ended = await work.fetch("DELETE FROM sessions WHERE id = %s RETURNING id", [id])
        if ended:
            chain.seal(SessionEnded(id))
        return bool(ended)

    return await service.act(who, operation)
