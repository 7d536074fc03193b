"""After a restore: erasing again what receipts say was erased since the backup."""

from collections.abc import Iterator, Mapping
from io import BytesIO

import msgspec

from fuseone.gate.draft import split_ref
from fuseone.gate.errors import InvalidError
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.erasure.orders import Plan, complete_erasure, order
from fuseone.service.erasure.views import Receipt
from fuseone.store.queries.content import still_stored
from fuseone.store.queries.erasure import Target, not_erased
from fuseone.store.queries.steps import step_at
from fuseone.trail.acts import ErasureCompleted
from fuseone.trail.seal import read_step, to_datetime
from fuseone.verifier import lines
from fuseone.verifier.bundle import verify_bundle
from fuseone.verifier.report import CannotCheckError

_read_line = msgspec.json.Decoder(lines.AnyLine).decode


async def reapply(
    service: Service, who: Caller, receipts: Mapping[str, bytes], reason: str
) -> Receipt | None:
    """`receipts` are by file name. Returns None where nothing that they name has come back."""
    who.require_everywhere("admin")
    database, targets = service.reports, set[Target]()
    proved = {each for name, raw in receipts.items() for each in _proved(service, name, raw)}
    for at_ms, completed in proved:
        # Ids and step numbers are free again after a restore. What is newer is not the receipt's.
        runs = await not_erased(database, [each.run for each in completed.runs], to_datetime(at_ms))
        targets |= {Target(id, "", "named") for id in runs}
        for ref in await still_stored(database, completed.refs):
            step = await step_at(database, *split_ref(ref)[:2])
            if step and step.at_ms <= at_ms:
                targets.add(Target(step.run, ref, "named"))
    if not targets:
        return None
    erasure = await order(service, who, Plan("reapplied", sorted(targets)), reason)
    return await complete_erasure(service, who, erasure)


def _proved(service: Service, name: str, raw: bytes) -> list[tuple[int, ErasureCompleted]]:
    """The erasures in a receipt that this installation signed, each with its time."""
    keys = [*service.keys.verifier_keys, *service.keys.retired_keys]
    try:
        faults = [str(fault) for fault in verify_bundle(BytesIO(raw), keys).faults]
    except CannotCheckError as error:
        faults = [str(error)]
    found = [] if faults else list(_completions(raw))
    if not found:
        cause = faults[0] if faults else "it records no erasure"
        detail = f"{name} is not a receipt of this installation: {cause}. Nothing was erased."
        raise InvalidError("invalid_receipt", detail)
    return found


def _completions(raw: bytes) -> Iterator[tuple[int, ErasureCompleted]]:
    for text in filter(str.strip, raw.decode("utf-8-sig").split("\n")):
        if isinstance(line := _read_line(text), lines.Step):
            step = read_step(bytes(line.body), bytes.fromhex(line.seal))
            if isinstance(step.data, ErasureCompleted):
                yield step.at_ms, step.data
