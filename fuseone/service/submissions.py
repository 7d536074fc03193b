"""Idempotency keys for the console's forms, so that one sent twice has one effect."""

import asyncio
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import NamedTuple

from fuseone.gate.errors import ConflictError
from fuseone.service.core import Service
from fuseone.store.queries import submissions

KEPT_FOR = timedelta(days=1)
DOUBLE_CLICK = timedelta(seconds=3)
WAIT_S = 60


class Outcome(NamedTuple):
    location: str  # the page that shows the effect
    notice: str  # it is stored, so it holds no content


async def begin(service: Service, key: str) -> Outcome | None:
    """The outcome of an earlier submission with that key. With None, act and then call `end`."""
    give_up_at = monotonic() + WAIT_S
    while not await submissions.claim(service.reports, key, KEPT_FOR):
        row = await submissions.find(service.reports, key)
        if row and row.location and row.notice:
            if datetime.now(UTC) - row.at < DOUBLE_CLICK:
                return Outcome(row.location, row.notice)
            said = f"That form was already sent, at {row.at.astimezone(UTC):%H:%M:%S} UTC, and "
            return Outcome(row.location, f"{said}nothing was done again. It said: {row.notice}")
        if monotonic() > give_up_at:
            detail = "That form was already sent, and has not finished. Check what became of it."
            raise ConflictError("outcome_unknown", detail)
        await asyncio.sleep(0.1)
    return None


async def end(service: Service, key: str, outcome: Outcome | None) -> None:
    """A submission with no outcome had no effect, and may be sent again."""
    if outcome:
        await submissions.complete(service.reports, key, *outcome)
    else:
        await submissions.release(service.reports, key)
