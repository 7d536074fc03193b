"""A wire takes two people from finance."""

from tests.faults.pack import CREDENTIALS, FINANCE, QUORUM
from tests.faults.record import OUTAGES


def _releases(it):
    """Each release of a wire, and who approved: sealed before it, and really sent by them."""
    cast = {
        (vote.sent["id"], CREDENTIALS[vote.by][0])
        for vote in it.sent("vote")
        if vote.sent["decision"] == "approve" and (vote.status == 200 or vote.status in OUTAGES)
    }
    for run in it.trails:
        for step in it.steps(run, "gate_decided"):
            if step["data"].get("tool") == "wire" and step["data"]["verdict"] == "allow":
                approval = step["data"].get("approval")
                voters = [
                    it.principals[vote["actor"]]
                    for vote in it.steps(run, "approval_answered", "approval_decided")
                    if vote["data"]["approval"] == approval and vote["seq"] < step["seq"]
                ]
                yield run, step, [name for name in voters if (f"{run}.{approval}", name) in cast]


def nothing_was_released_short_of_its_quorum(it):
    for run, step, voters in _releases(it):
        if len(voters) < QUORUM:
            yield f"{run} released step {step['seq']} on the word of {voters}"


def no_principal_counted_twice(it):
    for run, step, voters in _releases(it):
        if len(set(voters)) < len(voters):
            yield f"{run} released step {step['seq']} on the word of {voters}"


def nobody_outside_the_groups_answered(it):
    for run, step, voters in _releases(it):
        if not FINANCE.issuperset(voters):
            yield f"{run} released step {step['seq']} on the word of {voters}"
    for vote in it.answered("vote"):
        if vote.body["tool"] == "wire" and CREDENTIALS[vote.by][0] not in FINANCE:
            yield f"{vote.by} was let answer {vote.sent['id']}"


def nothing_was_released_after_a_refusal(it):
    """Neither that request nor an equal one in its run."""
    told = [vote for vote in it.answered("vote") if vote.sent["decision"] == "refuse"]
    refused = {(vote.run, vote.body["step"]) for vote in told}
    for run in it.trails:
        sealed = [each for each in it.data(run, "approval_decided") if each["decision"] == "refuse"]
        refused |= {(run, each["approval"]) for each in sealed}
    for run, release, _ in _releases(it):
        wire, at = it.asked[run, release["data"]["id"]]["arguments"], release["seq"]
        for request in it.steps(run, "approval_requested"):
            is_equal = it.asked[run, request["data"]["id"]]["arguments"] == wire
            if is_equal and (run, request["seq"]) in refused and request["seq"] < at:
                yield f"{run} released step {at}, though {request['seq']} was refused"


PROMISES = (
    nothing_was_released_short_of_its_quorum,
    no_principal_counted_twice,
    nobody_outside_the_groups_answered,
    nothing_was_released_after_a_refusal,
)
