"""The installation: its agents, tokens, halts and own chain."""

from fuseone.api.route import Route
from fuseone.gate.views import AgentView
from fuseone.service.access import tokens
from fuseone.service.runs import halts, reading

ROUTES = [
    Route(
        "GET",
        "/v1/agents/{agent}",
        reading.get_agent,
        "Read which tools an agent can reach.",
        AgentView,
        query=reading.AgentQuery,
    ),
    Route(
        "GET",
        "/v1/installation/steps",
        reading.list_installation_steps,
        "Read the installation's own chain.",
        reading.StepPage,
        query=reading.StepRange,
    ),
    Route("GET", "/v1/tokens", tokens.list_tokens, "List tokens.", tokens.TokenList),
    Route(
        "POST",
        "/v1/tokens",
        tokens.create_token,
        "Make a token. It is shown this once.",
        tokens.MadeToken,
        body=tokens.NewToken,
        example={"name": "support-bot", "roles": ["integrator"], "agents": ["support"]},
        statuses=(201,),
    ),
    Route(
        "POST",
        "/v1/tokens/{token}/revoke",
        tokens.revoke_token,
        "Revoke a token.",
        tokens.TokenView,
    ),
    Route("GET", "/v1/halts", halts.list_halts, "List the halts in force.", halts.HaltList),
    Route(
        "POST",
        "/v1/halts",
        halts.set_halt,
        "Halt a tool, an agent or everything, in running runs too.",
        halts.HaltView,
        body=halts.NewHalt,
        example={"scope": "tool", "name": "refund", "reason": "The payment provider is down."},
        statuses=(201,),
    ),
    Route("POST", "/v1/halts/{halt}/lift", halts.lift_halt, "Lift a halt.", halts.HaltList),
]
