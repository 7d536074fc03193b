"""One worker's Litestar application: the API, the console and the background jobs."""

import gc
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import FrameType
from typing import Any

from litestar import Litestar
from litestar.datastructures import CacheControlHeader, MutableScopeHeaders
from litestar.static_files import create_static_files_router
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from fuseone.api.handlers import Api, handler_of, is_api
from fuseone.api.intake import MAX_BODY_BYTES
from fuseone.api.routes import all_routes
from fuseone.console.rendering import STATIC
from fuseone.console.screens import all_handlers
from fuseone.server.errors import report_error
from fuseone.service.core import Service, open_service
from fuseone.service.jobs import running_jobs
from fuseone.service.process.logs import configure_logs
from fuseone.service.process.orphans import stop_with_parent
from fuseone.service.settings import Settings
from fuseone.store.pacing import metered

# A static file's address carries its digest, so a browser may keep it.
_FOR_A_YEAR = CacheControlHeader(max_age=365 * 86_400)
_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
}


def create_app() -> Litestar:
    """Its handlers find their service in `state.api`, which the lifespan sets."""
    return Litestar(
        [
            *map(handler_of, all_routes()),
            *all_handlers(),
            create_static_files_router("/static", [STATIC], cache_control=_FOR_A_YEAR),
        ],
        lifespan=[_lifespan],
        exception_handlers={Exception: report_error},
        middleware=[_metering],
        before_send=[_before_send],
        request_max_body_size=MAX_BODY_BYTES,
        openapi_config=None,
        logging_config=None,
    )


def _metering(app: ASGIApp) -> ASGIApp:
    """Around the response too, since pages are rendered and exports are made as they are sent."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        await metered(app(scope, receive, send))

    return serve


async def _before_send(message: Message, scope: Scope) -> None:
    if message["type"] == "http.response.start":
        headers = MutableScopeHeaders.from_message(message)
        headers.setdefault("cache-control", "no-store")
        if is_api(scope["path"]):
            scope["app"].state.api.service.meter.answered(message["status"])
        else:
            headers.update(_PAGE_HEADERS)


@asynccontextmanager
async def _lifespan(app: Litestar) -> AsyncIterator[None]:
    """Settings come from the environment, where `fuseone serve` has put the database's URL."""
    configure_logs()
    stop_with_parent()
    settings = Settings.from_environment()
    async with (
        open_service(settings, settings.database_url or "") as service,
        running_jobs(service),
    ):
        app.state.api = Api(service)
        _drain_on_signal(service)
        # What is loaded by now lives as long as the process, and need never be scanned again.
        gc.freeze()
        # The event loop waits this long for the interpreter whenever a thread compiles a policy.
        sys.setswitchinterval(0.0005)
        gc.set_threshold(20_000, 20, 20)
        yield


def _drain_on_signal(service: Service) -> None:
    """uvicorn waits for open requests, so long polls must be told to answer."""
    for number in (signal.SIGTERM, signal.SIGINT):
        stop = signal.getsignal(number)

        def drain(number: int, frame: FrameType | None, stop: Any = stop) -> None:
            service.watcher.draining = True
            stop(number, frame)

        signal.signal(number, drain)
