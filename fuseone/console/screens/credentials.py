"""Tokens, and who is signed in."""

from datetime import UTC, datetime
from typing import Any

from litestar import Response

from fuseone.console.forms import Form, filled, submit
from fuseone.console.handlers import action, screen
from fuseone.console.periods import PERIODS, days_of
from fuseone.console.visit import Visit
from fuseone.service.access.sessions import list_sessions, revoke_session
from fuseone.service.access.tokens import (
    MadeToken,
    NewToken,
    create_token,
    list_tokens,
    revoke_token,
)
from fuseone.service.callers import ROLES


async def _page(
    visit: Visit, status: int, typed: Form, error: str = "", made: MadeToken | None = None
) -> Response[str]:
    listed = (await list_tokens(visit.service, visit.who)).tokens
    return visit.page(
        "audit/tokens.html",
        status,
        tokens=listed[::-1],
        now=datetime.now(UTC),
        roles=ROLES,
        lifetimes=[*((str(days), text) for days, text in PERIODS), ("", "Never")],
        typed=typed,
        error=error,
        made=made,
    )


@screen("/audit/tokens")
async def tokens(visit: Visit) -> Response[str]:
    return await _page(visit, 200, {"days": "90"})


@action("/audit/tokens")
async def make_token(visit: Visit) -> Response[Any]:
    async def act(form: Form) -> Response[Any]:
        request = filled(
            NewToken,
            form,
            roles=[role for role in ROLES if f"role:{role}" in form],
            agents=form.get("agents", "").replace(",", " ").split(),
            groups=form.get("groups", "").replace(",", " ").split(),
            own_runs="own_runs" in form,
            models=form.get("models", "").replace(",", " ").split(),
            expires_in_s=days_of(form.get("days", ""), default=0) * 86_400 or None,
        )
        made = await create_token(visit.service, visit.who, request)
        shown_once = "Its secret is shown only once. If you missed it, revoke it and make another."
        visit.record("/audit/tokens", f"Token {made.id} is made. {shown_once}")
        return await _page(visit, 201, {"days": "90"}, made=made)

    visit.who.require_everywhere("admin")
    return await submit(visit, act, _page)


@action("/audit/tokens/{id:str}/revoke")
async def end_token(visit: Visit, id: str) -> Response[Any]:
    token = await revoke_token(visit.service, visit.who, id)
    return visit.done("/audit/tokens", f"Token {token.id} is revoked.")


@screen("/audit/sessions")
async def sessions(visit: Visit) -> Response[str]:
    return visit.page("audit/sessions.html", sessions=await list_sessions(visit.service, visit.who))


@action("/audit/sessions/{id:str}/revoke")
async def end_session(visit: Visit, id: str) -> Response[Any]:
    await revoke_session(visit.service, visit.who, id)
    return visit.done("/audit/sessions", f"Session {id} is ended.")


HANDLERS = [tokens, make_token, end_token, sessions, end_session]
