"""How the service fails, and what goes on meanwhile."""

from tests.faults.record import OUTAGES

# What people who compete for an approval may rightly be told.
_REFUSED_VOTES = {"already_decided", "already_answered", "not_an_approver"}


def every_failure_was_an_outage(it):
    for answer in it.record.answers:
        if answer.status < 300 or answer.status in OUTAGES:
            continue
        if not (answer.verb == "vote" and answer.body["code"] in _REFUSED_VOTES):
            yield f"{answer.verb} in {answer.run} got {answer.status}: {answer.body}"


def a_locked_run_held_up_no_other(it):
    return it.record.stalls


def no_replica_was_ready_while_it_could_not_commit(it):
    return it.record.false_readiness


PROMISES = (
    every_failure_was_an_outage,
    a_locked_run_held_up_no_other,
    no_replica_was_ready_while_it_could_not_commit,
)
