"""A bound on exports and verifications, each of which holds its own connections and a snapshot."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore

from fuseone.gate.errors import TooManyError
from fuseone.store.database import OUTAGES, outage

MOST_AT_ONCE = 2

_turns = BoundedSemaphore(MOST_AT_ONCE)  # for the whole process


@contextmanager
def long_read() -> Iterator[None]:
    if not _turns.acquire(blocking=False):
        detail = "Other exports or verifications are under way. Try again later."
        raise TooManyError("too_many_long_reads", detail)
    try:
        yield
    except OUTAGES as error:
        raise outage(error) from error
    finally:
        _turns.release()
