"""Send runs, turns, calls and decisions to OpenTelemetry as spans."""

from pathlib import Path

import click

from fuseone.cli.files import file_path
from fuseone.cli.following import follower_flags, following
from fuseone.follower.otlp import configured_receiver, export
from fuseone.follower.spans import Tracer


@click.command("otel")
@click.option("--cursor", type=file_path, required=True, help="Keep the place in this file.")
@click.option("--endpoint", metavar="URL", help="The receiver (OTEL_EXPORTER_OTLP_ENDPOINT).")
@follower_flags
def command(cursor: Path, endpoint: str | None, **flags: bool) -> None:
    """Follow the feed, and send its spans to a receiver of OTLP over HTTP. They carry no content.

    Reads FUSEONE_URL, FUSEONE_TOKEN and the usual OTEL_ variables. While the receiver is down,
    it waits and keeps its place.
    """
    with following(cursor, **flags) as (feed, bookmark):
        receiver = configured_receiver(endpoint, feed.retrying)
        with receiver.http:
            pages = feed.pages(bookmark.place.after, follow=not flags["once"])
            export(pages, bookmark, Tracer(feed.history), receiver)
