"""Bringing a new key into use and destroying old ones, while replicas keep serving."""

from fuseone.gate.draft import Draft
from fuseone.gate.errors import ConflictError
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.log import cover_all
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.log.walking import Progress
from fuseone.store.queries.evidence import count_keys_not_under, keys_not_under, replace_keys
from fuseone.store.queries.steps import notable_steps
from fuseone.trail.acts import INSTALLATION, KeyAdded, KeyRetired, KeyUse

_KEYS_AT_A_TIME = 200


async def rotate(
    service: Service, who: Caller, use: KeyUse, progress: Progress | None = None
) -> str:
    """Puts in use the key that `Keys.add` left waiting, or else a new one. Returns its name."""
    who.require_everywhere("admin")
    keys = service.keys

    async def operation(work: UnitOfWork, chain: Draft) -> str:
        keys.reload()
        if keys.names(use)[-1] == await _in_use(work, use):
            keys.add(use)  # if the commit fails, the next attempt finds this key waiting
        chain.seal(KeyAdded(use, keys.names(use)[-1]))
        return keys.names(use)[-1]

    # The step moves the epoch, so no replica can start a run under the old key after it.
    name = await service.act(who, operation)
    await cover_all(service)
    if use == "wrapping":
        await _rewrap(service, name, progress)
    return name


async def retire(
    service: Service, who: Caller, use: KeyUse, progress: Progress | None = None
) -> list[str]:
    """Destroys every key that is older than the one in use. Returns their names."""
    who.require_everywhere("admin")
    keys = service.keys
    keys.require_writable()
    keys.reload()
    current = await service.ledger.read(lambda work: _in_use(work, use))
    older = keys.names(use)[: keys.names(use).index(current)]
    if not older:
        raise ConflictError("no_older_key", f"There is no older {use} key. Rotate it first.")
    if use == "wrapping":
        await _rewrap(service, current, progress)

    async def operation(work: UnitOfWork, chain: Draft) -> None:
        for name in older:
            chain.seal(KeyRetired(use, name))

    await service.act(who, operation)
    await cover_all(service)  # signed by the old key too, so its holders can see it retired
    keys.destroy(use, older)
    return older


async def _in_use(work: UnitOfWork, use: KeyUse) -> str:
    """The newest key on record that is at hand, or else the oldest at hand."""
    added = [step.read().data for step in await notable_steps(work, INSTALLATION, KeyAdded)]
    held = work.ledger.keys.names(use)
    named = [each.key for each in added if isinstance(each, KeyAdded) and each.use == use]
    if named and named[-1] not in held and use == "wrapping":
        raise ConflictError("keys_out_of_date", f"These keys lack the {use} key {named[-1]}.")
    return named[-1] if named and named[-1] in held else held[0]


async def _rewrap(service: Service, name: str, progress: Progress | None) -> None:
    """Returns only once no run's key is wrapped by another."""
    database, key_id, done = service.database, bytes.fromhex(name), 0
    while left := await count_keys_not_under(database, key_id):
        total, after = done + left, ""
        while rows := await keys_not_under(database, key_id, after, _KEYS_AT_A_TIME):
            await replace_keys(database, {row: service.keys.rewrap(*row, name) for row in rows})
            done, after = done + len(rows), rows[-1].run
            if progress:
                progress(done, total)
