"""What the webhook says, and how it is signed: the Standard Webhooks scheme."""

import hmac
import os
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import Self

import httpx
import msgspec
from msgspec import Struct

from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.settings import SettingsError
from fuseone.store.queries.webhooks import Backlog, backlog
from fuseone.trail.kinds import ApprovalRequested, GateDecided, RunParked
from fuseone.trail.seal import Step, to_time

_SHORTEST_KEY_BYTES = 24


class About(Struct, omit_defaults=True):
    """Ids, declared names and fixed codes, all taken from steps, which hold no content."""

    run: str
    step: int
    agent: str
    url: str
    approval: str | None = None
    tool: str | None = None
    rules: tuple[str, ...] = ()
    expires_at: str | None = None
    code: str | None = None


class Event(Struct):
    type: str
    timestamp: str
    text: str  # chat services show this field as a message
    data: About


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)  # a chat service's address is itself a secret
    keys: tuple[bytes, ...] = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self | None:
        url = os.environ.get("FUSEONE_WEBHOOK_URL", "").strip()
        if not url:
            return None
        if not _is_address(url):
            raise SettingsError("FUSEONE_WEBHOOK_URL must be an http:// or https:// URL.")
        keys = tuple(map(_key, os.environ.get("FUSEONE_WEBHOOK_SECRET", "").split() or [""]))
        return cls(url, keys)

    def headers(self, step: Step, body: bytes, now_s: int) -> dict[str, str]:
        id = f"msg_{step.seal.hex()[:32]}"  # the same at each attempt, and on each replica
        signed = f"{id}.{now_s}.".encode() + body
        signatures = (b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self.keys)
        return {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(now_s),
            "webhook-signature": " ".join(f"v1,{each}" for each in signatures),
        }


def _is_address(text: str) -> bool:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return False
    return url.scheme in ("http", "https") and bool(url.host)


def _key(secret: str) -> bytes:
    try:
        key = b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY_BYTES:
        raise SettingsError(
            f"FUSEONE_WEBHOOK_SECRET must be at least {_SHORTEST_KEY_BYTES} bytes in base64. "
            'Make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return key


def announcement(step: Step, before: Step, agent: str, public_url: str) -> bytes:
    """An approval is requested in the step after the decision that asked, which is `before`."""
    data, about = step.data, About(step.run, step.seq, agent, f"{public_url}/runs/{step.run}")
    if isinstance(data, ApprovalRequested):
        about.approval, about.rules = f"{step.run}.{step.seq}", data.rules
        about.url = f"{public_url}/approvals/{about.approval}"
        about.expires_at = to_time(step.at_ms + data.expires_s * 1000)
        if data.effect and isinstance(before.data, GateDecided):
            about.tool = before.data.tool
        text = f"{agent} needs approval to {f'call {about.tool}' if about.tool else 'spend more'}"
    else:
        assert isinstance(data, RunParked)
        about.code, text = data.code, f"A run of {agent} is parked ({data.code})"
    return msgspec.json.encode(Event(data.kind, to_time(step.at_ms), f"{text}: {about.url}", about))


async def webhook_backlog(service: Service, who: Caller) -> Backlog | None:
    """None where no webhook is set."""
    who.require_everywhere("auditor")
    if Webhook.from_environment() is None:
        return None
    return await backlog(service.reports)
