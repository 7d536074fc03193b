"""Sends the webhook's outbox, each event at least once."""

import asyncio
from functools import partial
from time import time

import httpx
import structlog

from fuseone.service.core import Service
from fuseone.service.jobs import every
from fuseone.service.webhook import Webhook, announcement
from fuseone.trail.seal import Step, read_step

AT_ONCE = 16
TIMEOUT_S = 10
LONGEST_PAUSE_S = 600
GIVE_UP_AFTER_S = 3 * 86_400

# No lock is held while sending. An event is leased, and comes due again if its sender dies.
_LEASE = """
    WITH due AS MATERIALIZED (
        SELECT run_id, seq FROM unannounced WHERE due_at <= now()
        ORDER BY due_at LIMIT %s FOR UPDATE SKIP LOCKED
    ), leased AS (
        UPDATE unannounced SET attempts = attempts + 1, due_at = now() + interval '30 s'
        WHERE (run_id, seq) IN (SELECT * FROM due) RETURNING run_id, seq, attempts
    )
    SELECT step.body, step.seal, before.body, before.seal, agent, attempts FROM leased
    JOIN runs ON id = leased.run_id
    JOIN steps AS step ON step.run_id = id AND step.seq = leased.seq
    JOIN steps AS before ON before.run_id = id AND before.seq = leased.seq - 1
"""
_PUT_OFF = """
    UPDATE unannounced SET failure = %s, due_at = now() + %s * interval '1 s'
    WHERE run_id = %s AND seq = %s
"""
# The hour leaves time for a replica that has a webhook, while the setting is being rolled out.
_DISCARD = "DELETE FROM unannounced WHERE attempts = 0 AND at < now() - interval '1 h'"

log = structlog.get_logger()


async def run(service: Service) -> None:
    async def discard() -> None:
        await service.reports.fetch(_DISCARD)

    webhook = Webhook.from_environment()
    if webhook is None:
        await every(600, discard)
    else:
        async with httpx.AsyncClient(timeout=None, headers={"user-agent": "FuseOne"}) as http:
            await every(0.5, partial(announce_due, service, webhook, http))


async def announce_due(service: Service, webhook: Webhook, http: httpx.AsyncClient) -> bool:
    """Returns whether more may be waiting."""

    async def announce(step: Step, before: Step, agent: str, attempts: int) -> None:
        body = announcement(step, before, agent, service.settings.public_url)
        headers = webhook.headers(step, body, int(time()))
        await _settle(service, step, attempts, await _send(http, webhook.url, headers, body))

    rows = await service.reports.fetch(_LEASE, [AT_ONCE])
    await asyncio.gather(
        *(announce(read_step(*row[:2]), read_step(*row[2:4]), *row[4:]) for row in rows)
    )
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
        await service.reports.fetch(_PUT_OFF, [failure, pause_s, step.run, step.seq])
        return
    if failure:
        log.error("webhook_abandoned", **place)
    query = "DELETE FROM unannounced WHERE run_id = %s AND seq = %s"
    await service.reports.fetch(query, [step.run, step.seq])
