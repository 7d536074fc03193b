"""Follow every step as JSON lines, for a log shipper."""

import sys
from pathlib import Path

import click

from fuseone.cli.files import file_path, output_path
from fuseone.cli.following import follower_flags, following
from fuseone.follower.lines import append_to_file, write_to_stream


@click.command("feed")
@click.option("-o", "--output", type=output_path, default="-", help="Append to this file.")
@click.option("--cursor", type=file_path, help="Keep the place here. With -o: FILE.cursor.")
@follower_flags
def command(output: Path, cursor: Path | None, **flags: bool) -> None:
    """Write each step that the token may see as one line of JSON, and wait for more.

    Reads FUSEONE_URL and FUSEONE_TOKEN. A file gets each step once, however often this is killed.
    Standard output may get the last page again.
    """
    is_file = str(output) != "-"
    if is_file and output.exists() and not output.is_file():
        raise click.UsageError("-o takes a plain file. For a pipe, use standard output.")
    if is_file:
        cursor = cursor or output.with_name(f"{output.name}.cursor")
        if cursor.resolve() == output.resolve():
            raise click.UsageError("--cursor and -o must be two files.")
    with following(cursor, **flags) as (feed, bookmark):
        pages = feed.pages(bookmark.place.after, follow=not flags["once"])
        if is_file:
            append_to_file(pages, bookmark, output)
        else:
            write_to_stream(pages, bookmark, sys.stdout.buffer)
