"""The running service's parts, and the steps that every operation shares."""

import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from fuseone.gate.draft import Draft, World
from fuseone.gate.errors import NotFoundError
from fuseone.gate.revisions import REVISION
from fuseone.service.access.authentication import Authenticator, confirm
from fuseone.service.callers import Caller, Role
from fuseone.service.process.meter import Meter
from fuseone.service.process.sharing import SharedReads
from fuseone.service.readiness import Readiness
from fuseone.service.runs.watcher import Watcher
from fuseone.service.settings import Settings
from fuseone.store.append.ledger import Ledger
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.database import Database
from fuseone.store.keys import Keys, KeysError
from fuseone.store.pacing import Pacer
from fuseone.store.queries.runs import has_runs
from fuseone.trail import acts
from fuseone.trail.effort import spend

T = TypeVar("T")

is_run_id = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}").fullmatch


class Service:
    def __init__(
        self, settings: Settings, database: Database, reports: Database, keys: Keys
    ) -> None:
        self.settings = settings
        self.database = database  # for the Gate
        self.reports = reports  # for lists, screens and exports, which thus cannot starve the Gate
        self.keys = keys
        self.ledger = Ledger(database, keys)
        self.readiness = Readiness(self.ledger)
        self.authenticator = Authenticator(self.ledger)
        self.watcher = Watcher(database)
        self.pacer = Pacer()
        self.feed_reads = SharedReads()
        self.cost_reads = SharedReads()
        self.meter = Meter()
        self.worker = secrets.token_hex(4)
        self.policy_error: str | None = None  # why the pack's folder is not what is in force

    async def act(self, who: Caller, operation: Callable[[UnitOfWork, Draft], Awaitable[T]]) -> T:
        """Works on the installation's chain, in one transaction with the operation's own SQL."""

        async def on_chain(work: UnitOfWork) -> T:
            await confirm(work, who)
            chain = await work.run(acts.INSTALLATION)
            assert chain, "opening the service starts the chain"
            return await operation(work, chain)

        answer = await self.ledger.transact([acts.INSTALLATION], who.id, on_chain)
        await self.ledger.refresh()
        return answer


@asynccontextmanager
async def open_service(settings: Settings, url: str) -> AsyncIterator[Service]:
    """`url` names a migrated database. An empty one is given keys and its first step."""
    database, reports = Database(url, size=8), Database(url, size=6, paced=True)
    await database.open()
    await reports.open()
    try:
        service = Service(settings, database, reports, await _keys(settings, database))
        try:
            await service.ledger.refresh()
            await service.ledger.transact([], acts.SERVICE, _start_chain)
            await service.ledger.refresh()
            yield service
        finally:
            await service.ledger.appender.close()
    finally:
        await reports.close()
        await database.close()


async def _keys(settings: Settings, database: Database) -> Keys:
    if not await has_runs(database):
        Keys.create(settings.keys)
    try:
        return Keys(settings.keys)
    except KeysError as error:
        raise KeysError(
            f"{error} This database needs the keys that it was made with: "
            "point FUSEONE_KEYS or FUSEONE_DATA at them."
        ) from None


async def _start_chain(work: UnitOfWork) -> None:
    """Loading the chain unwraps its key, which proves that the keys are this database's."""
    if await work.run(acts.INSTALLATION) is None:
        work.create(acts.INSTALLATION).seal(acts.InstallationStarted(REVISION))


def no_such_run() -> NotFoundError:
    return NotFoundError("run_not_found", "There is no such run among those that you may see.")


async def visible_run(work: UnitOfWork, who: Caller, id: str, *roles: Role) -> Draft:
    """Another agent's run is not found, so that its existence is not given away.

    Given `roles`, the caller must have one of them for the run's agent.
    """
    await confirm(work, who)
    run = await work.run(id) if is_run_id(id) else None
    if run is None or not who.sees_run(run.state):
        raise no_such_run()
    if roles:
        who.on(run.state.agent).require(*roles)
    return run


async def world_of(work: UnitOfWork, who: Caller, run: Draft) -> World:
    """Loads the run's family, and gathers what else a command may take from outside the run."""
    if run.state.relatives:
        await work.family(run)
        spend(3 * len(work.drafts))
    if run.state.relatives or run.state.origins:
        family = (run, *World(work.drafts, work.latest).relatives(run))
        await work.runs({id for each in family for id in each.state.origins})
    installation = work.installation
    return World(
        work.drafts,
        work.latest,
        installation.currency,
        installation.halts,
        token_models=who.models,
        trace=who.trace,
        parent_span=who.parent_span,
    )
