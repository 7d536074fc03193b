"""Sends the webhook's outbox, each event at least once."""

import asyncio
from functools import partial
from time import time

import httpx
import structlog

from fuseone.service.core import Service
from fuseone.service.jobs import every
from fuseone.service.webhook import Webhook, announcement
from fuseone.store.queries import webhooks as outbox
from fuseone.trail.kinds import GateDecided
from fuseone.trail.seal import Step

AT_ONCE = 16
TIMEOUT_S = 10
LONGEST_PAUSE_S = 600
GIVE_UP_AFTER_S = 3 * 86_400

log = structlog.get_logger()


async def run(service: Service) -> None:
    async def discard() -> None:
        # The hour leaves time for a replica that has a webhook, while the setting is rolled out.
        await outbox.discard_untried(service.reports, older_s=3600)

    webhook = Webhook.from_environment()
    if webhook is None:
        await every(600, discard)
    else:
        async with httpx.AsyncClient(timeout=None, headers={"user-agent": "FuseOne"}) as http:
            await every(0.5, partial(announce_due, service, webhook, http))


async def announce_due(service: Service, webhook: Webhook, http: httpx.AsyncClient) -> bool:
    """Returns whether more may be waiting."""

    async def announce(step: Step, before: Step, agent: str, attempts: int) -> None:
        if isinstance(before.data, GateDecided) and before.data.prompted:
            await outbox.remove(service.reports, step)
            return
        body = announcement(step, before, agent, service.settings.public_url)
        headers = webhook.headers(step, body, int(time()))
        await _settle(service, step, attempts, await _send(http, webhook.url, headers, body))

    rows = await outbox.lease(service.reports, AT_ONCE)
    await asyncio.gather(*(announce(*row) for row in rows))
    return len(rows) == AT_ONCE


async def _send(
    http: httpx.AsyncClient, url: str, headers: dict[str, str], body: bytes
) -> str | None:
    """Why it failed, if it did. A redirect is not followed, and the answer's body is not read."""
    try:
        async with (
            asyncio.timeout(TIMEOUT_S),
            http.stream("POST", url, headers=headers, content=body) as response,
        ):
            return None if response.is_success else f"HTTP {response.status_code}"
    except (httpx.HTTPError, TimeoutError) as error:
        return type(error).__name__


async def _settle(service: Service, step: Step, attempts: int, failure: str | None) -> None:
    place = {"run": step.run, "step": step.seq, "attempts": attempts, "failure": failure}
    if failure and time() - step.at_ms / 1000 < GIVE_UP_AFTER_S:
        log.warning("webhook_failed", **place)
        pause_s = min(2 ** (attempts - 1), LONGEST_PAUSE_S)
        await outbox.put_off(service.reports, step, failure, pause_s)
        return
    if failure:
        log.error("webhook_abandoned", **place)
    await outbox.remove(service.reports, step)
