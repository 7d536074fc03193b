"""Keeping the requests that came together in step with each other."""

from collections.abc import Generator
from types import coroutine


@coroutine
def yield_to_batch() -> Generator[None, None, None]:
    """Lets the others come this far. A processor is much quicker at code that it has just run."""
    yield
