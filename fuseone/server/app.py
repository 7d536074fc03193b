"""One worker's ASGI application: the API, the console and the background jobs."""

import gc
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from types import FrameType
from typing import Any

from fuseone.api.dispatch import Api, Scope, Send
from fuseone.api.intake import Receive
from fuseone.api.openapi import document
from fuseone.console.app import open_console
from fuseone.service.core import Service, open_service
from fuseone.service.jobs import running_duties
from fuseone.service.process.logs import configure_logs
from fuseone.service.process.orphans import stop_with_parent
from fuseone.service.settings import Settings


class Application:
    """Reads its settings from the environment, where `fuseone serve` has put the database's URL."""

    _api: Api
    _console: Callable[..., Awaitable[None]]

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "lifespan":
            return self._live(scope, receive, send)
        application = self._api if self._api.serves(scope["path"]) else self._console
        return application(scope, receive, send)

    async def _live(self, scope: Scope, receive: Receive, send: Send) -> None:
        await receive()
        async with self._running():
            scope["state"]["api"] = self._api
            await send({"type": "lifespan.startup.complete"})
            await receive()
        await send({"type": "lifespan.shutdown.complete"})

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        configure_logs()
        stop_with_parent()
        settings = Settings.from_environment()
        async with (
            open_service(settings, settings.database_url or "") as service,
            open_console(service, document) as self._console,
            running_duties(service),
        ):
            self._api = Api(service)
            _drain_on_signal(service)
            # What is loaded by now lives as long as the process, and need never be scanned again.
            gc.freeze()
            gc.set_threshold(20_000, 20, 20)
            try:
                yield
            finally:
                self._api.close()


def _drain_on_signal(service: Service) -> None:
    """uvicorn waits for open requests, so long polls must be told to answer."""
    for number in (signal.SIGTERM, signal.SIGINT):
        stop = signal.getsignal(number)

        def drain(number: int, frame: FrameType | None, stop: Any = stop) -> None:
            service.watcher.draining = True
            stop(number, frame)

        signal.signal(number, drain)
