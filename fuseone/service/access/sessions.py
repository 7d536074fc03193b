"""Signing in and out of the console. Only the hash of a session's or a link's secret is stored."""

import secrets
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from fuseone.gate.draft import Draft
from fuseone.gate.errors import InvalidError, NotFoundError, TooManyError, UnauthenticatedError
from fuseone.policy.approvers import GROUP_IN_WORDS, is_group
from fuseone.service.access.authentication import hash_token
from fuseone.service.access.tokens import principal_named
from fuseone.service.callers import SERVICE, Caller, Role
from fuseone.service.core import Service, is_run_id
from fuseone.service.evidence.damage import sound_acts
from fuseone.service.settings import MAX_SESSION_S, session_lifetime_s
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries import access
from fuseone.store.queries.sql import get
from fuseone.store.queries.steps import notable_steps
from fuseone.store.tables import LinkRow, SessionRow
from fuseone.trail.acts import INSTALLATION, Method, SessionEnded, SessionStarted
from fuseone.trail.seal import to_datetime, to_time

LINK_PREFIX = "fl_"
# Each sign-in moves the installation's chain, which every process must then catch up with.
TOKEN_SIGN_INS_A_MINUTE = 20


class Opened(Struct):
    secret: str  # the cookie's value
    lifetime_s: int


class Person(Struct):
    """Someone whom the identity provider has vouched for."""

    issuer: str
    subject: str
    name: str
    roles: frozenset[str]  # each a role, or `ROLE:AGENT`
    groups: frozenset[str] = frozenset()


class SessionView(Struct):
    id: str
    name: str
    principal: str
    method: str
    roles: list[str]
    started_at: datetime
    expires_at: datetime
    groups: list[str]


async def make_link(
    service: Service,
    who: Caller,
    name: str,
    roles: Iterable[Role],
    lifetime_s: int = 900,
    groups: Collection[str] = (),
) -> str:
    """A link that signs in once. Its secret is the fragment, which browsers send to no server."""
    who.require_everywhere("admin")
    if not (name.isprintable() and 1 <= len(name) <= 200):
        raise InvalidError("invalid_request", "The name must be 1 to 200 printable characters.")
    if not 1 <= lifetime_s <= MAX_SESSION_S:
        raise InvalidError("invalid_request", "A link lasts from one second to 30 days.")
    if not all(map(is_group, groups)):
        raise InvalidError("invalid_request", f"A group's name is made of {GROUP_IN_WORDS}.")
    secret = LINK_PREFIX + secrets.token_urlsafe(32)
    link = access.Link(name, sorted(set(roles)), sorted(set(groups)))
    await access.add_link(service.database, hash_token(secret.encode()), link, lifetime_s)
    return f"{service.settings.public_url}/sign-in#{secret}"


async def sign_in_with_link(service: Service, secret: str) -> Opened:
    hash = hash_token(secret.encode())
    spent = UnauthenticatedError(
        "link_spent", "That link has been used or has expired. `fuseone link` prints a new one."
    )
    # A stranger's guess must not get as far as locking the installation's chain.
    if not await get(service.reports, LinkRow, hash):
        raise spent

    async def operation(work: UnitOfWork, chain: Draft) -> Opened:
        if link := await access.spend_link(work, hash):
            who = Caller(
                await principal_named(work, link.name),
                link.name,
                frozenset(link.roles),
                groups=frozenset(link.groups),
            )
            return await _open(work, chain, who, "link")
        raise spent

    return await service.act(SERVICE, operation)


async def sign_in_with_token(service: Service, token: str) -> Opened:
    """The session has the token's roles and agents, and ends when the token does."""
    await service.ledger.refresh()
    who = await service.authenticator.authenticate(token.encode())
    since = datetime.now(UTC) - timedelta(minutes=1)
    recent = await notable_steps(service.reports, INSTALLATION, SessionStarted, since=since)
    sound = await sound_acts(service, [step.seq for step in recent])
    tokens = [getattr(step.data, "token", None) for step in sound.values()]
    if tokens.count(who.token) >= TOKEN_SIGN_INS_A_MINUTE:
        detail = f"A token may sign in {TOKEN_SIGN_INS_A_MINUTE} times a minute."
        raise TooManyError("rate_limited", detail)
    return await service.act(who, lambda work, chain: _open(work, chain, who, "token"))


async def sign_in_person(service: Service, person: Person) -> Opened:
    async def operation(work: UnitOfWork, chain: Draft) -> Opened:
        principal = await principal_named(work, f"{person.issuer}#{person.subject}")
        await access.name_person(work, principal, person.name)
        who = Caller(principal, person.name, person.roles, groups=person.groups)
        return await _open(work, chain, who, "oidc")

    return await service.act(SERVICE, operation)


async def _open(work: UnitOfWork, chain: Draft, who: Caller, method: Method) -> Opened:
    id, secret, roles = f"s{secrets.token_hex(6)}", secrets.token_urlsafe(32), sorted(who.roles)
    ends_ms = chain.now_ms + session_lifetime_s() * 1000
    ends_ms = min(ends_ms, who.expires_ms or ends_ms)
    row = SessionRow(
        id=id,
        hash=hash_token(secret.encode()),
        principal_id=who.id,
        method=method,
        roles=roles,
        groups=sorted(who.groups),
        token_id=who.token,
        started_at=to_datetime(chain.now_ms),
        expires_at=to_datetime(ends_ms),
    )
    await access.add_session(work, row)
    chain.seal(
        SessionStarted(
            id, method, tuple(roles), to_time(ends_ms), who.token, groups=tuple(row.groups)
        ),
        who.id,
    )
    return Opened(secret, (ends_ms - chain.now_ms) // 1000 + 1)


async def caller_of(service: Service, secret: str) -> Caller:
    """Never cached, so a session that ends on one replica has ended on all."""
    epoch = service.ledger.epoch
    for row, name, agents, own_runs in await access.live_sessions(
        service.reports, hash_token(secret.encode())
    ):
        scope = (frozenset(row.roles), frozenset(agents or ()))
        return Caller(
            row.principal_id,
            name,
            *scope,
            token=row.token_id,
            epoch=epoch,
            groups=frozenset(row.groups),
            own_runs=bool(own_runs),
        ).with_grants(row.roles)
    raise UnauthenticatedError("unauthenticated", "Your session has ended. Sign in again.")


async def list_sessions(service: Service, who: Caller) -> list[SessionView]:
    who.require_everywhere("auditor")
    return [
        SessionView(
            s.id, name, s.principal_id, s.method, s.roles, s.started_at, s.expires_at, s.groups
        )
        for s, name, *_ in await access.live_sessions(service.reports)
    ]


async def sign_out(service: Service, who: Caller, secret: str) -> None:
    for id in await access.sessions_with(service.reports, hash_token(secret.encode())):
        await _end(service, who, id)


async def revoke_session(service: Service, who: Caller, id: str) -> None:
    who.require_everywhere("admin")
    if not (is_run_id(id) and await _end(service, who, id)):
        raise NotFoundError("session_not_found", "That session has already ended.")


async def _end(service: Service, who: Caller, id: str) -> bool:
    async def operation(work: UnitOfWork, chain: Draft) -> bool:
        ended = await access.end_session(work, id)
        if ended:
            chain.seal(SessionEnded(id))
        return ended

    return await service.act(who, operation)
