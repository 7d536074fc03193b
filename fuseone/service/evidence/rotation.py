"""Bringing a new key into use and destroying old ones, while replicas keep serving."""

from fuseone.gate.draft import Draft
from fuseone.gate.errors import ConflictError
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.log import cover_all
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.log.walking import Progress
from fuseone.trail.acts import KeyAdded, KeyRetired, KeyUse
from fuseone.trail.seal import read_step

_KEYS_AT_A_TIME = 200

_UNDER_OTHERS = "FROM runs WHERE substr(key, 1, length(%(id)s::bytea)) <> %(id)s"
# Locked in the order that commits use. Comparing the old key keeps an erasure from being undone.
_REPLACE = """
    WITH locked AS (SELECT id FROM runs WHERE id = ANY(%(ids)s) ORDER BY id FOR NO KEY UPDATE)
    UPDATE runs SET key = new
    FROM locked JOIN unnest(%(ids)s::text[], %(old)s::bytea[], %(new)s::bytea[]) AS k (id, old, new)
        USING (id)
    WHERE runs.id = locked.id AND key = old
"""
_ADDED = """
    SELECT body, seal FROM notable JOIN steps USING (run_id, seq)
    WHERE kind = 'key_added' ORDER BY seq
"""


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
    added = [read_step(body, seal).data for body, seal in await work.fetch(_ADDED)]
    held = work.ledger.keys.names(use)
    named = [each.key for each in added if isinstance(each, KeyAdded) and each.use == use]
    if named and named[-1] not in held and use == "wrapping":
        raise ConflictError("keys_out_of_date", f"These keys lack the {use} key {named[-1]}.")
    return named[-1] if named and named[-1] in held else held[0]


async def _rewrap(service: Service, name: str, progress: Progress | None) -> None:
    """Returns only once no run's key is wrapped by another."""
    database, done = service.database, 0
    scope = {"id": bytes.fromhex(name), "most": _KEYS_AT_A_TIME}
    page = f"SELECT id, key {_UNDER_OTHERS} AND id > %(after)s ORDER BY id LIMIT %(most)s"
    while left := (await database.fetch(f"SELECT count(*) {_UNDER_OTHERS}", scope))[0][0]:
        total, after = done + left, ""
        while rows := await database.fetch(page, {**scope, "after": after}):
            ids, old = map(list, zip(*rows, strict=True))
            new = [service.keys.rewrap(run, wrapped, name) for run, wrapped in rows]
            await database.fetch(_REPLACE, {"ids": ids, "old": old, "new": new})
            done, after = done + len(rows), ids[-1]
            if progress:
                progress(done, total)
