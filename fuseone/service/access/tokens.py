"""Making, listing and revoking tokens. Only a token's hash is stored."""

import secrets
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from fuseone.gate.draft import Draft
from fuseone.gate.errors import InvalidError, NotFoundError
from fuseone.gate.patterns import matching
from fuseone.gate.requests import Name, Request
from fuseone.service.access.authentication import hash_token
from fuseone.service.callers import Caller, Role
from fuseone.service.core import Service, is_run_id
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.trail import acts
from fuseone.trail.seal import to_datetime, to_time

_LATEST_EXPIRY_S = 100 * 366 * 86_400

Glob = Annotated[str, matching(r"^[A-Za-z0-9_$@.:/+*?-]+(?!\n)$", "provider/model, or a glob", 256)]


class NewToken(Request):
    name: Annotated[str, matching(r"^[^\x00-\x1f\x7f]+(?!\n)$", "one line of text", 200)]
    roles: Annotated[tuple[Role, ...], Meta(min_length=1)]
    agents: Annotated[tuple[Name, ...], Meta(max_length=1000)] = ()
    models: Annotated[tuple[Glob, ...], Meta(max_length=1000)] = ()  # a provider alone will do
    rate_per_s: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    expires_in_s: Annotated[int, Meta(ge=1, le=_LATEST_EXPIRY_S)] | None = None


class MadeToken(Struct):
    id: str
    principal: str
    token: str  # shown this once


class TokenView(Struct):
    id: str
    name: str
    principal: str
    roles: list[str]
    agents: list[str]
    models: list[str]
    rate_per_s: int | None
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class TokenList(Struct):
    tokens: list[TokenView]


async def principal_named(work: UnitOfWork, name: str) -> str:
    """The principal's opaque id, made on first use."""
    rows = await work.fetch(
        "INSERT INTO principals (id, name) VALUES (%s, %s)"
        " ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id",
        [f"p{secrets.token_hex(6)}", name],
    )
    return str(rows[0][0])


async def create_token(service: Service, who: Caller, request: NewToken) -> MadeToken:
    who.require_everywhere("admin")
    if not request.name.isprintable():
        raise InvalidError("invalid_request", "`name` must be printable text.")
    id, token = f"t{secrets.token_hex(6)}", f"fo_{secrets.token_urlsafe(32)}"
    roles, agents = sorted(set(request.roles)), sorted(set(request.agents))
    models = [glob if "/" in glob else f"{glob}/*" for glob in request.models]

    async def operation(work: UnitOfWork, chain: Draft) -> MadeToken:
        principal, rate = await principal_named(work, request.name), request.rate_per_s
        ends_ms = chain.now_ms + request.expires_in_s * 1000 if request.expires_in_s else None
        times = [to_datetime(chain.now_ms), ends_ms and to_datetime(ends_ms)]
        await work.fetch(
            "INSERT INTO tokens VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s)",
            [id, hash_token(token.encode()), principal, roles, agents, models, rate, *times],
        )
        scope = (tuple(roles), tuple(agents), tuple(models))
        chain.seal(
            acts.TokenCreated(id, principal, *scope, rate, to_time(ends_ms) if ends_ms else None)
        )
        return MadeToken(id, principal, token)

    return await service.act(who, operation)


async def list_tokens(service: Service, who: Caller) -> TokenList:
    who.require_everywhere("auditor")
    rows = await service.reports.fetch(
        "SELECT tokens.id, name, principal_id, roles, agents, models, rate_per_s,"
        " created_at, expires_at, revoked_at"
        " FROM tokens JOIN principals ON principals.id = principal_id ORDER BY created_at, 1"
    )
    return TokenList([TokenView(*row) for row in rows])


async def revoke_token(service: Service, who: Caller, id: str) -> TokenView:
    who.require_everywhere("admin")

    async def operation(work: UnitOfWork, chain: Draft) -> None:
        query = (
            "UPDATE tokens SET revoked_at = %s WHERE id = %s AND revoked_at IS NULL RETURNING id"
        )
        if is_run_id(id) and await work.fetch(query, [to_datetime(chain.now_ms), id]):
            chain.seal(acts.TokenRevoked(id))

    await service.act(who, operation)
    for token in (await list_tokens(service, who)).tokens:
        if token.id == id:
            return token
    raise NotFoundError("token_not_found", "There is no token with that id.")


async def names_of(service: Service, actors: set[str]) -> dict[str, str]:
    """The names behind actors' ids."""
    rows = await service.reports.fetch(
        "SELECT id, coalesce(people.name, principals.name) FROM principals"
        " LEFT JOIN people ON principal_id = id WHERE id = ANY(%s)",
        [[*actors]],
    )
    return {acts.SERVICE: "the service", acts.OPERATOR: "the operator", **dict(rows)}
