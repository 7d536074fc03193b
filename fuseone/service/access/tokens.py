"""Making, listing and revoking tokens. Only a token's hash is stored."""

import secrets
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from fuseone.gate.draft import Draft
from fuseone.gate.errors import InvalidError, NotFoundError
from fuseone.gate.patterns import matching
from fuseone.gate.requests import Name, Request
from fuseone.policy.approvers import GROUP, GROUP_IN_WORDS
from fuseone.service.access.authentication import hash_token
from fuseone.service.callers import Caller, Role
from fuseone.service.core import Service, is_run_id
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.queries import access
from fuseone.store.queries.sql import add
from fuseone.store.tables import TokenRow
from fuseone.trail import acts
from fuseone.trail.seal import to_datetime, to_time

_LATEST_EXPIRY_S = 100 * 366 * 86_400
MAX_GROUPS = 1000

Glob = Annotated[str, matching(r"^[A-Za-z0-9_$@.:/+*?-]+(?!\n)$", "provider/model, or a glob", 256)]


Group = Annotated[str, matching(f"^{GROUP}(?!\\n)$", f"a group's name: {GROUP_IN_WORDS}", 128)]
Groups = Annotated[tuple[Group, ...], Meta(max_length=MAX_GROUPS)]


class NewToken(Request):
    name: Annotated[str, matching(r"^[^\x00-\x1f\x7f]+(?!\n)$", "one line of text", 200)]
    roles: Annotated[tuple[Role, ...], Meta(min_length=1)]
    agents: Annotated[tuple[Name, ...], Meta(max_length=1000)] = ()
    models: Annotated[tuple[Glob, ...], Meta(max_length=1000)] = ()  # a provider alone will do
    rate_per_s: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    expires_in_s: Annotated[int, Meta(ge=1, le=_LATEST_EXPIRY_S)] | None = None
    groups: Groups = ()
    own_runs: bool = False  # it sees and steers only the runs that its principal started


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
    groups: list[str]
    own_runs: bool


class TokenList(Struct):
    tokens: list[TokenView]


async def principal_named(work: UnitOfWork, name: str) -> str:
    """The principal's opaque id, made on first use."""
    return await access.principal_named(work, name, f"p{secrets.token_hex(6)}")


async def create_token(service: Service, who: Caller, request: NewToken) -> MadeToken:
    who.require_everywhere("admin")
    if not request.name.isprintable():
        raise InvalidError("invalid_request", "`name` must be printable text.")
    if request.own_runs and not (request.agents and set(request.roles) == {"integrator"}):
        raise InvalidError(
            "invalid_request",
            "A token that sees only its own runs must name its agents, and have the role "
            "integrator alone.",
        )
    id, token = f"t{secrets.token_hex(6)}", f"fo_{secrets.token_urlsafe(32)}"
    roles, agents = sorted(set(request.roles)), sorted(set(request.agents))
    models = [glob if "/" in glob else f"{glob}/*" for glob in request.models]
    groups = sorted(set(request.groups))

    async def operation(work: UnitOfWork, chain: Draft) -> MadeToken:
        principal, rate = await principal_named(work, request.name), request.rate_per_s
        ends_ms = chain.now_ms + request.expires_in_s * 1000 if request.expires_in_s else None
        row = TokenRow(
            id=id,
            hash=hash_token(token.encode()),
            principal_id=principal,
            roles=list(roles),
            agents=agents,
            models=models,
            groups=groups,
            own_runs=request.own_runs,
            rate_per_s=rate,
            created_at=to_datetime(chain.now_ms),
            expires_at=to_datetime(ends_ms) if ends_ms else None,
        )
        await add(work, row)
        scope = (tuple(roles), tuple(agents), tuple(models))
        chain.seal(
            acts.TokenCreated(
                id,
                principal,
                *scope,
                rate,
                to_time(ends_ms) if ends_ms else None,
                groups=tuple(groups),
                own_runs=request.own_runs,
            )
        )
        return MadeToken(id, principal, token)

    return await service.act(who, operation)


async def list_tokens(service: Service, who: Caller) -> TokenList:
    who.require_everywhere("auditor")
    views = [
        TokenView(
            name=name,
            principal=row.principal_id,
            **row.model_dump(exclude={"hash", "principal_id"}),
        )
        for row, name in await access.tokens(service.reports)
    ]
    return TokenList(views)


async def revoke_token(service: Service, who: Caller, id: str) -> TokenView:
    who.require_everywhere("admin")

    async def operation(work: UnitOfWork, chain: Draft) -> None:
        if is_run_id(id) and await access.revoke_token(work, id, to_datetime(chain.now_ms)):
            chain.seal(acts.TokenRevoked(id))

    await service.act(who, operation)
    for token in (await list_tokens(service, who)).tokens:
        if token.id == id:
            return token
    raise NotFoundError("token_not_found", "There is no token with that id.")


async def names_of(service: Service, actors: set[str]) -> dict[str, str]:
    """The names behind actors' ids."""
    names = await access.names_of(service.reports, actors)
    return {acts.SERVICE: "the service", acts.OPERATOR: "the operator", **names}
