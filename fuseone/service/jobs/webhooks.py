"""Sends the webhooks' outbox, each event at least once."""

import asyncio
from time import time

import httpx
import msgspec
import structlog

from fuseone.gate.errors import UnavailableError
from fuseone.service.core import Service
from fuseone.service.jobs import every
from fuseone.service.process.logs import log_crash
from fuseone.service.webhook import Event, Webhook, events_of
from fuseone.store.queries import webhooks as outbox
from fuseone.trail.seal import Step

AT_ONCE = 16
ROUTED_AT_ONCE = 200
TIMEOUT_S = 10
LONGEST_PAUSE_S = 600
GIVE_UP_AFTER_S = 3 * 86_400
_NO_LIMIT = httpx.Limits(max_connections=None)  # each webhook has at most AT_ONCE

log = structlog.get_logger()


async def run(service: Service) -> None:
    webhooks = {webhook.name: webhook for webhook in Webhook.from_environment()}

    async def discard() -> None:
        # The hour leaves time for a replica that has a webhook, while the setting is rolled out.
        await outbox.discard_unwanted(service.reports, list(webhooks), 3600, GIVE_UP_AFTER_S)

    if not webhooks:
        await every(600, discard)
        return
    async with (
        httpx.AsyncClient(
            timeout=None, headers={"user-agent": "FuseOne"}, limits=_NO_LIMIT
        ) as http,
        asyncio.TaskGroup() as tasks,
    ):
        senders: dict[str, asyncio.Task[None]] = {}

        async def start_senders() -> bool:
            """Each webhook has its own, so that a slow receiver holds up no other."""
            more = await route_events(service, list(webhooks.values()))
            for name in await outbox.with_events_due(service.reports, webhooks):
                if name not in senders or senders[name].done():
                    senders[name] = tasks.create_task(_drain(service, webhooks[name], http))
            return more

        tasks.create_task(every(600, discard))
        await every(0.5, start_senders)


async def route_events(service: Service, webhooks: list[Webhook]) -> bool:
    """Returns whether more may be waiting."""
    leased = await outbox.lease(service.reports, outbox.UNROUTED, ROUTED_AT_ONCE)
    wanted_by = {
        place: [each.name for each in webhooks if made and each.wants(made[1])]
        for (place, _, _), made in zip(leased, await events_of(service, leased), strict=True)
    }
    if wanted_by:
        await outbox.route(service.reports, wanted_by)
    return len(leased) == ROUTED_AT_ONCE


async def _drain(service: Service, webhook: Webhook, http: httpx.AsyncClient) -> None:
    """What it leaves undone comes due again."""
    try:
        while await announce_due(service, webhook, http):
            pass
    except UnavailableError:
        pass  # requests and /readyz report the outage
    except Exception as error:
        log_crash("webhook_crashed", error)


async def announce_due(service: Service, webhook: Webhook, http: httpx.AsyncClient) -> bool:
    """Returns whether more may be waiting."""

    async def announce(leased: outbox.Leased, made: tuple[Step, Event] | None) -> None:
        if not made:
            await outbox.remove(service.reports, leased.place, webhook.name)
            return
        step, body = made[0], msgspec.json.encode(made[1])
        failure = await _send(http, webhook.url, webhook.headers(step, body, int(time())), body)
        await _settle(service, webhook, step, leased.attempts, failure)

    due = await outbox.lease(service.reports, webhook.name, AT_ONCE)
    await asyncio.gather(*map(announce, due, await events_of(service, due)))
    return len(due) == AT_ONCE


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


async def _settle(
    service: Service, webhook: Webhook, step: Step, attempts: int, failure: str | None
) -> None:
    place = {
        "webhook": webhook.name,
        "run": step.run,
        "step": step.seq,
        "attempts": attempts,
        "failure": failure,
    }
    if failure and time() - step.at_ms / 1000 < GIVE_UP_AFTER_S:
        log.warning("webhook_failed", **place)
        pause_s = min(2 ** (attempts - 1), LONGEST_PAUSE_S)
        await outbox.put_off(service.reports, (step.run, step.seq), webhook.name, failure, pause_s)
        return
    if failure:
        log.error("webhook_abandoned", **place)
    await outbox.remove(service.reports, (step.run, step.seq), webhook.name)
