"""An admin's halt of a tool, an agent or everything."""

from fuseone.gate.findings import Check, DecisionContext, Finding

HALTED = Finding("block", "halt", "halted")


def check_halt(case: object, ctx: DecisionContext) -> Finding | None:
    return HALTED if ctx.outside.halt else None


CHECK = Check(
    name="halt",
    purpose="Refuses what an operator has halted.",
    on_call=check_halt,
    on_turn=check_halt,
    always_enforced=True,
    reasons={"halted": "An admin has halted this. Ask again when the halt is lifted."},
)
