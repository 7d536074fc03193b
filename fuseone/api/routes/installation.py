"""The installation: its agents, policy proposals, tokens, halts and own chain."""

from fuseone.api.route import get, post
from fuseone.service.access import tokens
from fuseone.service.policies import proposals
from fuseone.service.runs import halts, reading

ROUTES = [
    get("/v1/agents/{agent}", reading.get_agent, "Read which tools an agent can reach.", lane=None),
    get(
        "/v1/installation/steps",
        reading.list_installation_steps,
        "Read the installation's own chain.",
    ),
    post(
        "/v1/policies/approval",
        proposals.require_approval,
        "Say whether a new policy version needs a second author.",
        {"required": False},
    ),
    get("/v1/policies/proposal", proposals.get_standing, "Read the version that waits, if any."),
    post(
        "/v1/policies/proposal/replay",
        proposals.summarise_replay,
        "Replay history against the proposed version.",
        {"policy": "3fa85f6417b2", "days": 7},
        lane="reports",
    ),
    post(
        "/v1/policies/proposal",
        proposals.answer_proposal,
        "Approve or reject the proposed version.",
        {"policy": "3fa85f6417b2", "decision": "approve"},
    ),
    get("/v1/tokens", tokens.list_tokens, "List tokens."),
    post(
        "/v1/tokens",
        tokens.create_token,
        "Make a token. It is shown this once.",
        {"name": "support-bot", "roles": ["integrator"], "agents": ["support"]},
        statuses=(201,),
    ),
    post("/v1/tokens/{token}/revoke", tokens.revoke_token, "Revoke a token."),
    get("/v1/halts", halts.list_halts, "List the halts in force.", lane="urgent"),
    post(
        "/v1/halts",
        halts.set_halt,
        "Halt a tool, an agent or everything, in running runs too.",
        {"scope": "tool", "name": "refund", "reason": "The payment provider is down."},
        statuses=(201,),
    ),
    post("/v1/halts/{halt}/lift", halts.lift_halt, "Lift a halt."),
]
