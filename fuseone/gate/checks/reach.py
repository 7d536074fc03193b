"""Whether the agent may use this tool, or this model, at all."""

from fnmatch import fnmatchcase

from fuseone.gate.findings import DecisionContext, Finding, Turn
from fuseone.policy.model import RANK, Tool
from fuseone.trail.parts import Effect


def check_reach(tool: Tool, effect: Effect, ctx: DecisionContext) -> Finding | None:
    agent = ctx.agent
    if tool.name not in ctx.policy.tools:
        code = "tool_undeclared"
    elif tool.name not in agent.reach:
        code = "tool_denied" if tool.name in agent.denied else "tool_out_of_reach"
    elif RANK[effect] > RANK[agent.max_effect]:
        code = "effect_too_high"
    elif not agent.stages:
        return None
    elif (stage := agent.stage(ctx.state.stage)) is None:
        code = "stages_over"
    elif tool.name not in stage.reach:
        code = "tool_out_of_stage"
    else:
        return None
    return Finding("block", "reach", code)


def lists_model(globs: tuple[str, ...], provider: str, model: str) -> bool:
    return not globs or any(fnmatchcase(f"{provider}/{model}", glob) for glob in globs)


def check_model(turn: Turn, ctx: DecisionContext) -> Finding | None:
    rates = ctx.policy.rates
    if not lists_model(ctx.agent.models, turn.provider, turn.model):
        return Finding("block", "reach", "model_not_allowed")
    if rates.unpriced == "block" and rates.of(turn.provider, turn.model) is None:
        return Finding("block", "reach", "model_unpriced")
    return None


def check_token_models(ctx: DecisionContext) -> Finding | None:
    return Finding("block", "reach", "model_not_allowed") if ctx.outside.token_models else None
