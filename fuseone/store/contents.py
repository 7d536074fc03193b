"""Reading content back. Nothing here is cached, so what is erased is gone at once."""

from fuseone.gate.draft import split_ref
from fuseone.store.append.unit_of_work import UnitOfWork
from fuseone.store.keys import decrypt
from fuseone.trail.effort import affordable_bytes, spend_on_reading
from fuseone.trail.kinds import ContentErased
from fuseone.trail.seal import Step, read_step


async def read_content(work: UnitOfWork, ref: str) -> bytes | None:
    """The plain text, or None where the item or its run's key is gone or damaged."""
    run, seq, field = split_ref(ref)
    if (draft := work.drafts.get(run)) and seq > draft.base.seq:  # it is yet to be committed
        return next((text for *place, text in draft.contents if place == [seq, field]), None)
    rows = await work.fetch(
        "SELECT length(ciphertext), CASE WHEN length(ciphertext) <= %s THEN ciphertext END, key"
        " FROM contents JOIN runs ON id = run_id"
        " WHERE run_id = %s AND contents.seq = %s AND field = %s AND key IS NOT NULL",
        [affordable_bytes(), run, seq, field],
    )
    if not rows:
        return None
    [(size, ciphertext, key)] = rows
    spend_on_reading(size)
    return decrypt(work.ledger.keys.run_key(run, key), ref, ciphertext)


async def erasure_of(work: UnitOfWork, ref: str) -> Step | None:
    """The first step that erased the item, alone or with its whole run."""
    rows = await work.fetch(
        "SELECT body, seal FROM notable JOIN steps USING (run_id, seq)"
        " WHERE run_id = %s AND kind = 'content_erased' ORDER BY seq",
        [split_ref(ref)[0]],
    )
    for body, seal in rows:
        step = read_step(body, seal)
        if isinstance(step.data, ContentErased) and step.data.ref in (ref, None):
            return step
    return None
