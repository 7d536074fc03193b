"""Migrate the database, then serve the API and the screens."""

import os
import signal
import socket
import sys

import click
import structlog
import uvicorn

from fuseone.cli.local import data_option, database_url, explained, policies_option, with_service
from fuseone.cli.options import bind, host_in_url
from fuseone.policy.loading import PackError
from fuseone.service.core import Service
from fuseone.service.policies.publishing import publish_folder
from fuseone.service.process.logs import configure_logs
from fuseone.service.settings import Settings, check_server_settings
from fuseone.store.schema import migrate


@click.command(help=__doc__)
@data_option
@policies_option
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8400, show_default=True, type=click.IntRange(1, 65535))
@click.option("--workers", default=1, show_default=True, type=click.IntRange(1, 256))
def command(host: str, port: int, workers: int) -> None:
    configure_logs()
    # uvicorn raises the signal again once it has drained; the private Postgres must still stop.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    local = "127.0.0.1" if host in ("0.0.0.0", "::") else host_in_url(host)
    os.environ.setdefault("FUSEONE_PUBLIC_URL", f"http://{local}:{port}")
    os.environ.setdefault("FUSEONE_REPLICA", f"{socket.gethostname()}:{port}")
    with explained():
        # First, so that a second start does not change the policy of a running server.
        bind(host, port).close()
        settings = Settings.from_environment()
        check_server_settings()
        with database_url(settings, supervise=True) as url:
            migrate(url)
            with_service(settings, url, _load_policy)
            os.environ["FUSEONE_DATABASE_URL"] = url
            structlog.get_logger().info("serving", url=f"http://{local}:{port}", workers=workers)
            uvicorn.run(
                "fuseone.server.app:create_app",
                factory=True,
                host=host,
                port=port,
                workers=workers,
                loop="uvloop",
                http="fuseone.server.connection:Connection",
                interface="asgi3",
                ws="none",
                lifespan="on",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=settings.grace_s,
            )


async def _load_policy(service: Service) -> None:
    try:
        await publish_folder(service)
    except PackError:
        # With a last good version to serve, each worker reports the broken edit instead.
        if not service.ledger.latest.digest:
            raise
