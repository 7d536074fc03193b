"""An allowance of work for one request, so that a heavy one can be moved off the event loop.

Code whose cost depends on what a caller sent says beforehand what it expects to take. An estimate
decides only where a request runs, never what its answer is, so it may be rough.
"""

from contextvars import ContextVar

UNLIMITED = 2**60
BYTES_PER_US = 100  # to copy, hash and encrypt
MARK_US = 10  # to digest a value, seal that and store its fact

allowance_us: ContextVar[int] = ContextVar("allowance_us", default=UNLIMITED)


class TooHeavyError(Exception):
    """The request must start again where it may take longer."""

    def __init__(self, needed_us: int) -> None:
        super().__init__(needed_us)
        self.needed_us = needed_us


def spend(cost_us: float) -> None:
    left_us = allowance_us.get()
    if left_us < UNLIMITED:
        if cost_us > left_us:
            raise TooHeavyError(int(cost_us))
        allowance_us.set(left_us - int(cost_us))


def affordable_bytes() -> int:
    """Of stored content. A query leaves out what is larger, and `spend_on_reading` then raises."""
    return min(allowance_us.get(), UNLIMITED // BYTES_PER_US) * BYTES_PER_US


def spend_on_reading(size: int) -> None:
    spend(size / BYTES_PER_US)


def spend_on_parsing(text: bytes) -> None:
    """JSON costs by the number of its values, far more than by its length."""
    if len(text) > 1000 and allowance_us.get() < UNLIMITED:
        spend_on_reading(len(text))
        spend(len(text) - len(text.translate(None, b",[{")))
