"""What webhooks are told, which of them wants what, and the Standard Webhooks signature."""

import hmac
from base64 import b64encode
from collections.abc import Sequence

from msgspec import Struct

from fuseone.gate.fold.approvals import STATUS_AFTER
from fuseone.gate.quorum import needs_of
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.damage import sound_steps
from fuseone.service.settings import WebhookSettings
from fuseone.store.queries.steps import Place
from fuseone.store.queries.webhooks import Backlog, Leased, backlog
from fuseone.trail.kinds import (
    ApprovalAnswered,
    ApprovalDecided,
    ApprovalRequested,
    GateDecided,
)
from fuseone.trail.parts import Data
from fuseone.trail.seal import Step, to_time

_RUNS = {
    "run_parked": "is parked",
    "run_resumed": "is resumed",
    "run_woke": "is awake",
    "run_finished": "has finished",
    "run_failed": "has failed",
    "run_cancelled": "is cancelled",
}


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
    approvers: tuple[str, ...] = ()  # the groups that the request names
    quorum: int | None = None
    status: str | None = None  # of the approval, after this step
    by: str | None = None  # a principal's id


class Event(Struct):
    type: str
    timestamp: str
    text: str  # chat services show this field as a message
    data: About


class Webhook(WebhookSettings):
    def wants(self, event: Event) -> bool:
        about = event.data
        if event.type not in self.events or (self.agents and about.agent not in self.agents):
            return False
        return not (self.groups and about.approval and self.groups.isdisjoint(about.approvers))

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


async def events_of(service: Service, leased: Sequence[Leased]) -> list[tuple[Step, Event] | None]:
    """Made from steps alone, so that each attempt sends the same body.

    None for one not to send, as is any that would rest on a damaged step.
    """
    steps = await sound_steps(service, [each.place for each in leased])
    # An approval is requested in the step after the decision that asked.
    requests = {(step.run, seq) for step in steps.values() if (seq := _request_of(step))}
    steps |= await sound_steps(service, [(run, seq - n) for run, seq in requests for n in (0, 1)])
    url = service.settings.public_url
    return [_event(url, steps, place, agent) for place, agent, _ in leased]


def _event(
    url: str, steps: dict[Place, Step], place: Place, agent: str
) -> tuple[Step, Event] | None:
    if not (step := steps.get(place)):
        return None
    about = About(step.run, step.seq, agent, f"{url}/runs/{step.run}")
    if seq := _request_of(step):
        about.url = f"{url}/approvals/{step.run}.{seq}"
        request, decided = steps.get((step.run, seq)), steps.get((step.run, seq - 1))
        text = _of_approval(about, step, request, decided.data) if request and decided else None
    else:
        about.code = getattr(step.data, "code", None) or getattr(step.data, "cause", None)
        text = f"A run of {agent} {_RUNS[step.data.kind]}" + f" ({about.code})" * bool(about.code)
    if not text:
        return None
    return step, Event(step.data.kind, to_time(step.at_ms), f"{text}: {about.url}", about)


def _request_of(step: Step) -> int | None:
    if isinstance(step.data, ApprovalAnswered | ApprovalDecided):
        return step.data.approval
    return step.seq if isinstance(step.data, ApprovalRequested) else None


def _of_approval(about: About, step: Step, request: Step, decided: Data) -> str | None:
    """Fills in `about`, and gives the line for people."""
    asked = request.data
    assert isinstance(asked, ApprovalRequested) and isinstance(decided, GateDecided)
    needs = needs_of(asked.reasons)
    if decided.prompted and not needs:  # the person at the keyboard is being asked already
        return None
    about.approval, about.rules = f"{request.run}.{request.seq}", asked.rules
    about.tool = decided.tool if asked.effect else None
    about.approvers = tuple(sorted({group for need in needs for group in need.approvers}))
    about.quorum = max((need.quorum for need in needs), default=None)
    about.expires_at = to_time(request.at_ms + asked.expires_s * 1000)
    what = f"call {about.tool}" if about.tool else "spend more"
    if step.seq == request.seq:
        return f"{about.agent} needs approval to {what}"
    about.by, about.status = step.actor, "pending"
    if isinstance(step.data, ApprovalDecided):
        about.status, about.expires_at = STATUS_AFTER[step.data.decision], None
    outcome = "has one more approval" if about.status == "pending" else f"is {about.status}"
    return f"The request of {about.agent} to {what} {outcome}"


async def webhook_backlog(service: Service, who: Caller) -> Backlog | None:
    """None where no webhook is set."""
    who.require_everywhere("auditor")
    if not Webhook.from_environment():
        return None
    return await backlog(service.reports)
