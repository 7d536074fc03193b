"""Follows the pack's folder, and the installation's chain."""

import asyncio

from fuseone.gate.errors import ConflictError
from fuseone.policy.loading import PackError, read_pack
from fuseone.service.core import Service
from fuseone.service.jobs import every
from fuseone.service.policies.publishing import publish_folder, report_broken


async def run(service: Service) -> None:
    """Only an edit publishes, so replicas whose folders differ for a while do not take turns."""
    seen = await _look(service)
    # A folder that is not what is in force at the start is broken, and must be reported.
    handled: object = seen if seen == service.ledger.latest.sources else None

    async def follow() -> None:
        nonlocal handled, seen
        await service.ledger.refresh()
        before, seen = seen, await _look(service)
        # An editor that is half-way through saving shows differently at the next look.
        if seen == before and seen != handled:
            try:
                await publish_folder(service)
            except (PackError, ConflictError) as error:
                report_broken(service, error)
            handled = seen

    await every(0.3, follow)


async def _look(service: Service) -> dict[str, str] | str:
    try:
        return await asyncio.to_thread(read_pack, service.settings.policies)
    except PackError as error:
        return str(error)
