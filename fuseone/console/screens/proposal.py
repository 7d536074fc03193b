"""The policy version that waits for a second author, and whether one is required."""

from typing import Any

from litestar import Response

from fuseone.console.forms import filled
from fuseone.console.handlers import action, screen
from fuseone.console.periods import PERIODS, days_of
from fuseone.console.visit import Visit
from fuseone.gate.errors import ConflictError, InvalidError, NotFoundError
from fuseone.service.policies import proposals
from fuseone.service.policies.previews import Preview

ADDRESS = "/policies/proposal"


@screen(ADDRESS)
async def proposal(visit: Visit) -> Response[str]:
    return await _show(visit)


async def _show(
    visit: Visit, status: int = 200, preview: Preview | None = None, error: str = ""
) -> Response[str]:
    return visit.page(
        "policies/proposal.html",
        status,
        standing=await proposals.get_standing(visit.service, visit.who),
        preview=preview,
        error=error,
        periods=PERIODS,
    )


@action(ADDRESS)
async def answer(visit: Visit) -> Response[Any]:
    try:
        request = filled(proposals.AnswerProposal, visit.form)
        standing = await proposals.answer_proposal(visit.service, visit.who, request)
    except (ConflictError, InvalidError, NotFoundError) as error:
        return await _show(visit, error.status, error=error.detail)
    if standing.proposal is None:
        return visit.done("/policies", f"Approved. Version {standing.in_force[:12]} is in force.")
    rejected = standing.proposal.status == "rejected"
    return visit.done(ADDRESS, "Rejected." if rejected else "Approved. It needs one more author.")


@action(f"{ADDRESS}/replay", once=False, lane="reports")
async def replay(visit: Visit) -> Response[str]:
    days = days_of(visit.form.get("days", ""), default=7)
    try:
        request = filled(proposals.ReplayProposal, visit.form, days=days)
        preview = await proposals.replay_proposal(visit.service, visit.who, request)
    except (ConflictError, InvalidError, NotFoundError) as error:
        return await _show(visit, error.status, error=error.detail)
    return await _show(visit, preview=preview)


@action("/policies/approval")
async def require(visit: Visit) -> Response[Any]:
    request = filled(proposals.RequireApproval, visit.form)
    await proposals.require_approval(visit.service, visit.who, request)
    needs = "needs a second author" if request.required else "goes into force at once"
    return visit.done(ADDRESS, f"A new version {needs}.")


HANDLERS = [proposal, answer, replay, require]
