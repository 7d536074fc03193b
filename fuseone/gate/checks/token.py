"""A token that is limited to some models. It is no part of the policy, so it always binds."""

from fuseone.gate.findings import Check, DecisionContext, Finding, TurnCase


def check_token_models(case: TurnCase, ctx: DecisionContext) -> Finding | None:
    return Finding("block", "reach", "model_not_allowed") if ctx.outside.token_models else None


CHECK = Check(name="reach", on_turn=check_token_models, always_enforced=True, reasons={})
