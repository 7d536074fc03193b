"""A glob declares any number of tools, and a run's summary has room for only so many names."""

from fuseone.gate.findings import CallCase, Check, DecisionContext, Finding
from fuseone.policy.globs import is_listed

MAX_NAMES_BY_GLOB = 200  # in one run


def is_one_too_many(tool: str, ctx: DecisionContext) -> bool:
    """Such a name is kept as content, like an undeclared one, whatever the decision is."""
    asked, declared = ctx.state.tools, ctx.policy.tools
    if len(asked) < MAX_NAMES_BY_GLOB or tool in asked or is_listed(tool, declared):
        return False
    return sum(not is_listed(name, declared) for name in asked) >= MAX_NAMES_BY_GLOB


def check_tool_names(case: CallCase, ctx: DecisionContext) -> Finding | None:
    if case.call.tool and is_one_too_many(case.tool.name, ctx):
        return Finding("block", "reach", "too_many_tools")
    return None


CHECK = Check(
    name="reach",
    on_call=check_tool_names,
    always_enforced=True,
    reasons={
        "too_many_tools": (
            f"This run has already asked for {MAX_NAMES_BY_GLOB} different tools that a glob "
            "declares. Use one of those, or go on in a child run or a successor."
        )
    },
)
