"""What the webhook says, and how it is signed: the Standard Webhooks scheme."""

import hmac
from base64 import b64encode

import msgspec
from msgspec import Struct

from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.settings import WebhookSettings
from fuseone.store.queries.webhooks import Backlog, backlog
from fuseone.trail.kinds import ApprovalRequested, GateDecided, RunParked
from fuseone.trail.seal import Step, to_time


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


class Webhook(WebhookSettings):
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
