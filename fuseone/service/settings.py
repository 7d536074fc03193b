"""Every setting of the service. They come from the environment, and are checked here."""

import os
import re
import socket
from base64 import b64decode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import msgspec

from fuseone import shipped
from fuseone.gate.requests import Name
from fuseone.service.callers import ROLES, Role
from fuseone.trail.events import APPROVAL_EVENTS, EVENTS

MAX_SESSION_S = 30 * 86_400  # and of a sign-in link
DEFAULT_WEBHOOK = "$default"  # the name of the one that FUSEONE_WEBHOOK_URL gives
MAX_WEBHOOKS = 100
_SHORTEST_KEY_BYTES = 24
_is_issuer = re.compile(
    r"(https://[^\s/?#\[]+|https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?)(/[^\s?#]*)?"
).fullmatch


class SettingsError(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    data: Path
    keys: Path
    policies: Path
    database_url: str | None  # without one, the private Postgres in `data` is used
    public_url: str  # where people reach the console
    grace_s: int
    replica: str  # names this server among others

    @classmethod
    def from_environment(cls) -> Self:
        home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
        data = _path("FUSEONE_DATA", home / "fuseone")
        grace = os.environ.get("FUSEONE_GRACE_S") or "20"
        if not grace.isdecimal():
            raise SettingsError("FUSEONE_GRACE_S must be a whole number of seconds.")
        return cls(
            data,
            _path("FUSEONE_KEYS", data / "keys"),
            _path("FUSEONE_POLICIES", shipped.POLICIES / "starter"),
            os.environ.get("FUSEONE_DATABASE_URL") or None,
            (os.environ.get("FUSEONE_PUBLIC_URL") or "http://127.0.0.1:8400").rstrip("/"),
            int(grace),
            os.environ.get("FUSEONE_REPLICA") or socket.gethostname(),
        )


class _WebhookEntry(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    secret: str
    events: str | list[str] = []
    agents: str | list[str] = []
    groups: str | list[str] = []


@dataclass(frozen=True)
class WebhookSettings:
    name: str
    url: str = field(repr=False)  # a chat service's address is itself a secret
    keys: tuple[bytes, ...] = field(repr=False)
    events: frozenset[str]
    agents: frozenset[str] = frozenset()  # empty: every agent
    groups: frozenset[str] = frozenset()  # empty: every approval, whatever groups it names

    @classmethod
    def from_environment(cls) -> list[Self]:
        webhooks = [cls._named(name, entry) for name, entry in _webhook_entries().items()]
        if url := _text("FUSEONE_WEBHOOK_URL"):
            # A chat channel that release 1.0.0 was pointed at must not hear of every run's end.
            listed = _text("FUSEONE_WEBHOOK_EVENTS") or "approval_requested run_parked"
            events = _events(listed.replace(",", " ").split(), "FUSEONE_WEBHOOK_EVENTS")
            url = _address(url, "FUSEONE_WEBHOOK_URL")
            keys = _keys(_text("FUSEONE_WEBHOOK_SECRET"), "FUSEONE_WEBHOOK_SECRET")
            webhooks.append(cls(DEFAULT_WEBHOOK, url, keys, events))
        return webhooks

    @classmethod
    def _named(cls, name: str, entry: _WebhookEntry) -> Self:
        place = f"FUSEONE_WEBHOOKS.{name}"
        events, agents, groups = map(_as_list, (entry.events, entry.agents, entry.groups))
        _require_groups(groups, f"{place}.groups")
        return cls(
            name,
            _address(entry.url.strip(), f"{place}.url"),
            _keys(entry.secret, f"{place}.secret"),
            _events(events, f"{place}.events") or (APPROVAL_EVENTS if groups else EVENTS),
            frozenset(agents),
            frozenset(groups),
        )


@dataclass(frozen=True)
class OidcSettings:
    issuer: str
    client_id: str
    client_secret: str | None = field(repr=False)
    scopes: str
    groups_claim: str
    roles: Mapping[str, list[str]]  # by group: each a role, or `ROLE:AGENT`
    groups: Mapping[str, list[str]] | None = None  # the policy's names for the provider's groups

    @classmethod
    def from_environment(cls) -> Self | None:
        issuer, client_id = _text("FUSEONE_OIDC_ISSUER"), _text("FUSEONE_OIDC_CLIENT_ID")
        if not (issuer or client_id):
            return None
        if not _is_issuer(issuer):
            raise SettingsError("FUSEONE_OIDC_ISSUER must be an https:// URL, or one on loopback.")
        if not client_id:
            raise SettingsError("FUSEONE_OIDC_CLIENT_ID must be set beside FUSEONE_OIDC_ISSUER.")
        scopes = [
            "openid",
            *(_text("FUSEONE_OIDC_SCOPES") or "profile email").replace(",", " ").split(),
        ]
        return cls(
            issuer,
            client_id,
            _text("FUSEONE_OIDC_CLIENT_SECRET") or None,
            " ".join(dict.fromkeys(scopes)),
            _text("FUSEONE_OIDC_GROUPS_CLAIM") or "groups",
            _roles_by_group(_text("FUSEONE_OIDC_ROLES")),
            _group_names(_text("FUSEONE_OIDC_GROUPS")),
        )


def session_lifetime_s() -> int:
    text = os.environ.get("FUSEONE_SESSION_S") or "28800"
    if not (text.isdecimal() and 1 <= int(text) <= MAX_SESSION_S):
        raise SettingsError(f"FUSEONE_SESSION_S must be a number of seconds, 1 to {MAX_SESSION_S}.")
    return int(text)


def check_server_settings() -> None:
    """Only a server reads these. It refuses a mistyped one at its start, not at its first use."""
    OidcSettings.from_environment()
    WebhookSettings.from_environment()
    session_lifetime_s()


def _text(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _as_list(given: str | list[str]) -> list[str]:
    return [given] if isinstance(given, str) else given


def _webhook_entries() -> dict[str, _WebhookEntry]:
    text = _text("FUSEONE_WEBHOOKS").removeprefix("\ufeff") or "{}"
    try:
        entries = msgspec.json.decode(text, type=dict[str, _WebhookEntry])
    except msgspec.DecodeError as error:
        raise SettingsError(
            'FUSEONE_WEBHOOKS must be JSON such as {"finance": {"url": "https://...", '
            f'"secret": "whsec_...", "groups": ["finance"]}}}}: {error}.'
        ) from None
    if len(entries) > MAX_WEBHOOKS:
        raise SettingsError(f"FUSEONE_WEBHOOKS may list {MAX_WEBHOOKS} webhooks.")
    if not all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in entries):
        raise SettingsError("FUSEONE_WEBHOOKS: a name is up to 64 letters, digits and `_.-`.")
    return entries


def _events(listed: list[str], variable: str) -> frozenset[str]:
    events = frozenset(each.lower() for each in listed)
    if events == {"all"}:
        return EVENTS
    if unknown := sorted(events - EVENTS):
        known = ", ".join(sorted(EVENTS))
        raise SettingsError(f"{variable} has {unknown[0]!r}. Give `all`, or some of {known}.")
    return events


def _address(text: str, variable: str) -> str:
    import httpx  # slow to import, and most commands never need it

    with suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host:
            return text
    raise SettingsError(f"{variable} must be an http:// or https:// URL.")


def _keys(secrets: str, variable: str) -> tuple[bytes, ...]:
    with suppress(ValueError):
        keys = [b64decode(each.removeprefix("whsec_"), validate=True) for each in secrets.split()]
        if keys and min(map(len, keys)) >= _SHORTEST_KEY_BYTES:
            return tuple(keys)
    raise SettingsError(
        f"{variable} must be at least {_SHORTEST_KEY_BYTES} bytes in base64. "
        'Make one with: echo "whsec_$(openssl rand -base64 32)"'
    )


def _roles_by_group(text: str) -> dict[str, list[str]]:
    try:
        given = msgspec.json.decode(text, type=dict[str, str | list[str]])
        return {
            group: [g for role in _as_list(roles) for g in _grants(role)]
            for group, roles in given.items()
        }
    except msgspec.DecodeError as error:
        raise SettingsError(
            'FUSEONE_OIDC_ROLES must be JSON such as {"finance": ["approver:payroll", "auditor"]}, '
            f"with roles from {', '.join(ROLES)}: {error}."
        ) from None


def _group_names(text: str) -> dict[str, list[str]] | None:
    if not text:
        return None
    wanted = 'FUSEONE_OIDC_GROUPS must be JSON such as {"7f3c2a": "finance", "Legal EU": ["legal"]}'
    try:
        given = msgspec.json.decode(text, type=dict[str, str | list[str]])
    except msgspec.DecodeError as error:
        raise SettingsError(f"{wanted}: {error}.") from None
    names = {group: _as_list(each) for group, each in given.items()}
    _require_groups([name for each in names.values() for name in each], "FUSEONE_OIDC_GROUPS")
    return names


def _require_groups(names: Iterable[str], variable: str) -> None:
    from fuseone.policy.approvers import GROUP_IN_WORDS, is_group  # most commands need no policy

    if wrong := next((name for name in names if not is_group(name)), None):
        raise SettingsError(f"{variable} has the group {wrong!r}. Use {GROUP_IN_WORDS}.")


def _grants(text: str) -> list[str]:
    """`approver:payroll,billing` gives the role for those two agents."""
    name, limited, agents = text.partition(":")
    role = msgspec.convert(name.strip().lower(), Role)
    if not limited:
        return [role]
    return [f"{role}:{msgspec.convert(agent.strip(), Name)}" for agent in agents.split(",")]


def _path(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()
