"""What a decision's count of a limit was made of."""

from msgspec import Struct

from fuseone.gate.checks.limit import explain_count
from fuseone.gate.errors import NotFoundError
from fuseone.policy.model import CallLimit
from fuseone.service.callers import Caller
from fuseone.service.core import Service
from fuseone.service.evidence.damage import broken, read_checked
from fuseone.service.evidence.log import require_visible
from fuseone.store.queries.limits import CountedCall, counted_calls
from fuseone.trail.kinds import GateDecided
from fuseone.trail.parts import Count

MOST_CALLS = 200


class CountedCalls(Struct):
    count: Count
    limit: CallLimit
    policy: str  # the version that the limit came from
    figures: str
    calls: list[CountedCall]  # the latest of those that the caller may see


async def read_count(service: Service, who: Caller, run: str, seq: int, name: str) -> CountedCalls:
    length = await require_visible(service, who, run)
    stored = await read_checked(service, [(run, seq, seq)]) if 0 < seq <= length else []
    step = stored[0].read() if stored else None
    if stored and not step:
        raise broken(f"step {seq}")
    decided = step.data if step and isinstance(step.data, GateDecided) else None
    count = next((each for each in decided.counts if each.limit == name), None) if decided else None
    if not (step and decided and count):
        raise NotFoundError("count_not_found", "That step read no count of that limit.")
    policy = await service.ledger.policies.get(decided.tightened_by or decided.policy)
    window = (count.counter, count.since_ms, step.at_ms)
    calls = await counted_calls(service.reports, who, *window, MOST_CALLS)
    others = [call for call in calls if call.run != run or call.step < seq]
    limit = policy.limits[name]
    return CountedCalls(count, limit, policy.digest, explain_count(count, limit), others)
