"""Options that name a file, and writing one whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import click

file_path = click.Path(dir_okay=False, path_type=Path)
output_path = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
output_option = click.option(
    "-o", "--output", required=True, type=output_path, help="The file, or - for standard output."
)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file is readable only by its owner, and a failure leaves an older one alone.

    `-` is standard output. That, a pipe and a device are written as they are.
    """
    if str(path) == "-" or (path.exists() and not path.is_file()):
        with click.open_file(path, "wb") as stream:
            yield stream
        return
    if not path.parent.is_dir():
        raise click.ClickException(f"There is no folder {path.parent}.")
    with NamedTemporaryFile(dir=path.parent, prefix=".fuseone-", delete=False) as draft:
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def say_written(path: Path) -> None:
    if path.is_file():
        click.echo(f"Wrote {path} ({path.stat().st_size:,} bytes).", err=True)
