"""What the card of an approval needs, on whichever screen it is shown."""

from collections.abc import Iterable, Sequence
from typing import Any

from fuseone.console.offers import offers
from fuseone.console.visit import Visit
from fuseone.gate.draft import Draft
from fuseone.gate.quorum import describe_needs, why_not
from fuseone.gate.views import ApprovalView
from fuseone.service.access.tokens import names_of
from fuseone.service.callers import Caller
from fuseone.service.evidence.damage import read_checked
from fuseone.service.reports.trails import rule_versions, trace_taints
from fuseone.service.runs.reviewing import latest_outside
from fuseone.store.queries.damage import broken_runs


def may_approve(who: Caller, approval: ApprovalView, run: Draft) -> bool:
    counted = any(vote.by == who.id for vote in approval.answers)
    return offers(who, run).approve and not counted and not why_not(approval.needs, who.groups)


async def for_cards(
    visit: Visit, approvals: Sequence[ApprovalView], runs: Iterable[Draft]
) -> dict[str, Any]:
    """`runs` are those of the approvals. It takes a few queries, however many there are."""
    service, who, runs = visit.service, visit.who, list(runs)
    # Reading each request's two steps checks them, so that `broken` knows of any damage.
    await read_checked(service, [(each.run, each.step - 1, each.step) for each in approvals])
    by_id = {run.state.id: run for run in runs}
    people = {vote.by for each in approvals for vote in each.answers}
    people |= {id for each in approvals for id in (each.decided_by, each.participant) if id}
    return {
        "approvable": {each.id: may_approve(who, each, by_id[each.run]) for each in approvals},
        "barred": {each.id: why_not(each.needs, who.groups) for each in approvals},
        "describe_needs": describe_needs,
        "latest_reads": await latest_outside(service, approvals),
        "names": await names_of(service, people),
        "policies": {run.state.id: run.policy for run in runs},
        "offered": {run.state.id: offers(who, run) for run in runs},
        "states": {run.state.id: run.state for run in runs},
        "taints": await trace_taints(service, who, runs),
        "rule_versions": await rule_versions(service, approvals),
        "broken": await broken_runs(service.reports, [run.state.id for run in runs]),
    }
