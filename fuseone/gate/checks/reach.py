"""Whether the agent may use this tool, or this model, at all."""

from fnmatch import fnmatchcase

from fuseone.gate.findings import CallCase, Check, DecisionContext, Explained, Finding, TurnCase
from fuseone.gate.model_lists import allowed_by_both
from fuseone.policy.model import RANK


def check_reach(case: CallCase, ctx: DecisionContext) -> Finding | None:
    tool, effect, agent = case.tool, case.effect, ctx.agent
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


def check_model(case: TurnCase, ctx: DecisionContext) -> Finding | None:
    turn, rates = case.turn, ctx.policy.rates
    if not lists_model(ctx.agent.models, turn.provider, turn.model):
        return Finding("block", "reach", "model_not_allowed")
    if rates.unpriced == "block" and rates.of(turn.provider, turn.model) is None:
        return Finding("block", "reach", "model_unpriced")
    return None


def _explain_model(it: Explained) -> str:
    outside, agent = it.decided.outside, it.policy.agents[it.state.agent]
    token = (outside and outside.token_models) or it.decided.token_allows
    if models := allowed_by_both(token, agent.models if agent.mode == "enforce" else ()):
        return f"That model is not allowed here. Allowed: {', '.join(models)}."
    return (
        f"No model is allowed by both the token and the agent {agent.name}. "
        "Use another token, or have an author change the agent's `models`."
    )


CHECK = Check(
    name="reach",
    purpose=(
        "Blocks a tool that is undeclared, denied, outside the agent's list "
        "or above its max_effect."
    ),
    on_call=check_reach,
    on_turn=check_model,
    reasons={
        "tool_undeclared": "The policy declares no tool of that name.",
        "tool_denied": "{tool} is denied to this agent.",
        "tool_out_of_reach": "{tool} is not among this agent's tools.",
        "tool_out_of_stage": "{tool} is not among the tools of the current stage.",
        "stages_over": "The run's last stage has ended, so it can only finish.",
        "effect_too_high": "{tool} has a greater effect than this agent may ever have.",
        "model_not_allowed": _explain_model,
        "model_unpriced": (
            "That model has no rate, and the policy blocks such models. "
            "Use one that is listed under `rates`."
        ),
    },
)
