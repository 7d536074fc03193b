"""Once outside content is in a run, whatever acts or sends may be the outsider's doing."""

from fuseone.gate.findings import Call, DecisionContext, Finding
from fuseone.gate.grants import find_grant
from fuseone.gate.vouching import vouch_for
from fuseone.policy.model import RANK, Tool
from fuseone.trail.parts import Effect


def check_taint(call: Call, tool: Tool, effect: Effect, ctx: DecisionContext) -> Finding | None:
    read = ctx.state.tainted_by
    if read is None or (effect == "read" and not tool.egress):
        return None
    vouched = vouch_for(call, effect, ctx) if call.tool else None
    if vouched and vouched.verdict == "allow":
        return vouched
    if call.tool and (granted := find_grant(call, ctx)):
        return granted
    verdict = tool.when_tainted or ("block" if RANK[effect] > RANK["write"] else "ask")
    code = "tainted_egress" if effect == "read" else "tainted_write"
    if vouched is None:
        return Finding(verdict, "taint", code, (read,))
    code = code if vouched.code == "unvouched" else vouched.code
    return Finding(verdict, "taint", code, (read, *vouched.because), vouched.argument)
