"""What an agent may do with nobody watching."""

from fuseone.gate.findings import CallCase, Check, DecisionContext, Explained, Finding
from fuseone.policy.model import RANK

ALLOWED = Finding("allow", "autonomy", "allowed")


def check_autonomy(case: CallCase, ctx: DecisionContext) -> Finding | None:
    if case.rules.lifts_autonomy or RANK[case.effect] <= RANK[ctx.agent.unattended]:
        return None
    return Finding("ask", "autonomy", "needs_approval")


def _explain_allowed(it: Explained) -> str:
    if it.decided.tool:
        return it.fill("{tool} is within what the agent may do unattended.")
    if it.decided.undeclared:
        return "The tool is not declared, and runs because the agent is in monitor mode."
    return "The turn fits within the run's ceilings."


CHECK = Check(
    name="autonomy",
    purpose="Allows an effect up to the agent's unattended level, and asks about one above it.",
    on_call=check_autonomy,
    reasons={
        "allowed": _explain_allowed,
        "needs_approval": (
            "{tool} does more than the agent may do unattended, so it needs a person."
        ),
    },
)
