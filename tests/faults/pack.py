"""The policy that a round runs under, and who takes part."""

from decimal import Decimal

PRICE = Decimal("0.30")
RUN_CEILING = Decimal("1.00")
AGENT_BUDGET = Decimal("10.00")
REFUNDS_AN_ORDER = 2
CREDIT_A_CUSTOMER = 100
QUORUM = 2
POSTS = ("post_a", "post_b", "post_c", "post_d")  # the trail shows a call's tool, not its arguments

# A token's principal, role and groups.
CREDENTIALS = {
    "integrator": ("integrator", "integrator", ()),
    "auditor": ("auditor", "auditor", ()),
    "ada": ("ada", "approver", ("finance",)),
    "ada-again": ("ada", "approver", ("finance",)),
    "bo": ("bo", "approver", ("finance",)),
    "sam": ("sam", "approver", ("sales",)),
}
FINANCE = {name for name, _, groups in CREDENTIALS.values() if "finance" in groups}


def pack_of(agents):
    """Each agent has a budget of its own, so that budgets keep running out throughout a round."""
    # These may repeat, so that nothing but an approval being used up holds a second call back.
    repeating = {"repeat": "always", "stall": False}
    write = {"effect": "write", "stall": False}
    tools = {
        "look": {"effect": "read", "stall": False},
        **dict.fromkeys(("send", "buy", "refund", "credit"), write),
        "deploy": {"effect": "destructive", **repeating},
        "wire": {"effect": "write", **repeating},
    }
    worker = {
        "tools": list(tools),
        "max_effect": "destructive",
        "unattended": "write",
        "ceilings": {"cost": str(RUN_CEILING)},
        "budgets": {"month": str(AGENT_BUDGET)},
    }
    assistant = {"tools": ["look", "refund", "deploy", *POSTS], "max_effect": "destructive"}
    finance = {"then": "ask", "approvers": ["finance"], "quorum": QUORUM}
    refunds = {"tools": ["refund"], "per": "args.order", "max": REFUNDS_AN_ORDER}
    credit = {"tools": ["credit"], "per": "args.customer", "max": CREDIT_A_CUSTOMER}
    return {
        "tools": tools | dict.fromkeys(POSTS, write),
        "rules": {"wires": {"tools": ["wire"], **finance}},
        "limits": {
            "refunds": refunds | {"window": "30d"},
            "credit": credit | {"window": "30d", "sum": "args.amount", "then": "ask"},
        },
        "rates": {"currency": "USD", "models": {"openai/stand-in": {"input": 0, "output": 0}}},
        "agents": {
            "assistant": assistant | {"unattended": "write"},
            **{f"agent-{number}": worker for number in range(agents)},
        },
    }
