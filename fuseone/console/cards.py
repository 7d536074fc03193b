"""What the card of an approval needs, on whichever screen it is shown."""

from collections.abc import Iterable, Sequence
from typing import Any

from fuseone.console.offers import offers
from fuseone.console.visit import Visit
from fuseone.gate.draft import Draft
from fuseone.gate.views import ApprovalView
from fuseone.service.evidence.damage import read_checked
from fuseone.service.reports.trails import rule_versions, trace_taints
from fuseone.store.queries.damage import broken_runs


async def for_cards(
    visit: Visit, approvals: Sequence[ApprovalView], runs: Iterable[Draft]
) -> dict[str, Any]:
    """`runs` are those of the approvals. It takes a few queries, however many there are."""
    service, who, runs = visit.service, visit.who, list(runs)
    # Reading each request's two steps checks them, so that `broken` knows of any damage.
    await read_checked(service, [(each.run, each.step - 1, each.step) for each in approvals])
    return {
        "offered": {run.state.id: offers(who, run) for run in runs},
        "states": {run.state.id: run.state for run in runs},
        "taints": await trace_taints(service, who, runs),
        "rule_versions": await rule_versions(service, approvals),
        "broken": await broken_runs(service.reports, [run.state.id for run in runs]),
    }
