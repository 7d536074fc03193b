"""Whether a commit would succeed, found out by making one and taking it back."""

import asyncio
import secrets

import psycopg

from fuseone.gate.revisions import REVISION
from fuseone.gate.state import Vouch
from fuseone.store.append.batch import commit_alone
from fuseone.store.append.unit_of_work import LedgerReader, UnitOfWork
from fuseone.store.database import OUTAGES, cut_off_if_silent, outage
from fuseone.trail import acts

PATIENCE_S = 4


async def try_a_commit(ledger: LedgerReader) -> None:
    """Raises what a decision would. A run is started with a step, content and a fact, so that
    nothing has to list the ways in which that can fail."""
    work = UnitOfWork(ledger, acts.SERVICE, {}, None)
    await work.run(acts.INSTALLATION)  # which unwraps its key
    work.drafts.clear()
    run = work.create(f"$probe-{secrets.token_hex(8)}")
    run.keep_text("probe", "none")
    run.seal(acts.InstallationStarted(REVISION))
    run.facts.put("probe", Vouch(None, 1))
    async with ledger.database.connection() as connection:
        with cut_off_if_silent(connection, PATIENCE_S):
            # The outer transaction is committed, so the log is flushed and standbys are awaited.
            async with connection.transaction():
                await _commit_and_undo(connection, work)


async def _commit_and_undo(connection: psycopg.AsyncConnection, work: UnitOfWork) -> None:
    while True:
        try:
            async with connection.transaction(force_rollback=True):
                await commit_alone(connection, work)
            return
        except psycopg.errors.LockNotAvailable:  # a table's, which may be only a moment's
            await asyncio.sleep(0.05)
        except psycopg.Error as error:
            raise (error if isinstance(error, OUTAGES) else outage()) from None
