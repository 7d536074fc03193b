"""A tool that keeps giving the same answer. Where a stall parks the run, the result does that."""

from fuseone.gate.findings import CallCase, Check, DecisionContext, Finding


def check_stall(case: CallCase, ctx: DecisionContext) -> Finding | None:
    stalled = ctx.state.stalled
    if stalled is None or stalled.tool != case.tool.name:
        return None
    return Finding("block", "stall", "investigation_stalled", stalled.steps)


CHECK = Check(
    name="stall",
    purpose="Stops a run that keeps reading the same result.",
    on_call=check_stall,
    reasons={"investigation_stalled": "{tool} keeps giving the same result. Try something else."},
)
