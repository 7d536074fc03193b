"""Background jobs. Each module here has one: `async def run(service)`, which never returns.

Any number of processes may run a job at once; Postgres keeps them from doing a thing twice.
"""

import asyncio
import pkgutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib import import_module

from fuseone.gate.errors import UnavailableError
from fuseone.service.core import Service
from fuseone.service.process.logs import log_crash


async def every(interval_s: float, job: Callable[[], Awaitable[bool | None]]) -> None:
    """Repeats a job whatever it raises: at once if it returns True, since more is waiting."""
    while True:
        more = False
        try:
            more = bool(await job())
        except UnavailableError:
            pass  # requests and /readyz report the outage
        except Exception as error:
            log_crash("duty_failed", error)
        await asyncio.sleep(0 if more else interval_s)


@asynccontextmanager
async def running_jobs(service: Service) -> AsyncIterator[None]:
    modules = [import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    tasks = [asyncio.create_task(module.run(service)) for module in modules]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=2)
