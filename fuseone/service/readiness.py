"""Whether this worker could commit a decision now."""

import asyncio
from contextlib import suppress
from time import monotonic

import structlog

from fuseone.gate.errors import UnavailableError
from fuseone.store.append.ledger import Ledger
from fuseone.store.append.loader import Loader
from fuseone.store.append.probe import PATIENCE_S, try_a_commit
from fuseone.store.append.unit_of_work import EpochMovedError
from fuseone.store.database import REFUSALS, outage
from fuseone.store.keys import KeysError
from fuseone.store.schema import is_from_a_later_release

PROBES_APART_S = 0.1  # anybody may ask, with no token
REFUSAL_COUNTS_FOR_S = 3

log = structlog.get_logger()


def keys_unavailable() -> UnavailableError:
    detail = (
        "This replica's key file lacks a key that the database needs, as after a rotation. "
        "Give it the current file, which it will read by itself. Then send the request again."
    )
    return UnavailableError("keys_unavailable", detail)


def schema_too_new() -> UnavailableError:
    detail = "A later release of FuseOne has migrated the database. Upgrade this replica."
    return UnavailableError("schema_too_new", detail)


class Readiness:
    def __init__(self, ledger: Ledger) -> None:
        self.is_outdated = False  # a later release has migrated the database
        self._ledger = ledger
        self._probes = Loader[None, None](self._probe)
        self._probed_at = self._refused_at = float("-inf")
        self._refusal = ("", "")
        self._reported = ""

    async def require(self) -> None:
        """Raises the error that a decision would get."""
        try:
            async with asyncio.timeout(PATIENCE_S):
                await self._probes.submit(None)
        except TimeoutError:
            raise outage() from None
        if monotonic() - self._refused_at < REFUSAL_COUNTS_FOR_S:
            raise UnavailableError(*self._refusal)

    def note(self, error: UnavailableError) -> None:
        """A real commit's failure counts too, since on a full disk a small one may still fit."""
        if error.code in REFUSALS:
            self._refused_at, self._refusal = monotonic(), (error.code, error.detail)

    async def check_schema(self) -> None:
        self.is_outdated = await is_from_a_later_release(self._ledger.database)

    async def _probe(self, _: object) -> None:
        await asyncio.sleep(self._probed_at + PROBES_APART_S - monotonic())
        try:
            await self.check_schema()
            if self.is_outdated:
                raise schema_too_new()
            await self._ledger.refresh()
            with suppress(EpochMovedError):  # which another has just committed
                await try_a_commit(self._ledger)
        except KeysError as error:
            raise self._report(keys_unavailable(), str(error)) from None
        except UnavailableError as error:
            raise self._report(error, error.detail) from None
        finally:
            self._probed_at = monotonic()
        self._reported = ""

    def _report(self, error: UnavailableError, problem: str) -> UnavailableError:
        if error.code != self._reported:
            log.error("not_ready", code=error.code, problem=problem)
            self._reported = error.code
        return error
