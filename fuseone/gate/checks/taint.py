"""Once outside content is in a run, whatever acts or sends may be the outsider's doing."""

from fuseone.gate.findings import CallCase, Check, DecisionContext, Explained, Finding
from fuseone.gate.grants import find_grant
from fuseone.gate.state import RunState
from fuseone.gate.vouching import vouch_for
from fuseone.policy.model import RANK
from fuseone.policy.vouching import SECRETS

_TAINT_SOURCES = {
    "$input": "began with input written by a stranger",
    "$message": "received a message written by a stranger",
    "$parent": "took outside content from the parent run",
    "$child": "took outside content from a child run",
    "$predecessor": "took outside content from the run before",
    "$origin": "took outside content from a conversation with the same history",
    "$memory": "found a note saved by a tainted run",
    "$result": "took a result from a tainted run",
}

# What follows the sentence that says where the taint came from.
_UNVOUCHED = {
    "unvouched": "Nothing trusted vouches for the value of {argument}.",
    "unvouched_link": "There is a link or an address in {argument} that the run's input lacks.",
    "secrets_read": "The run has also read secrets, so nothing vouches for or trusts {tool}.",
}


def check_taint(case: CallCase, ctx: DecisionContext) -> Finding | None:
    call, tool, effect = case.call, case.tool, case.effect
    read = ctx.state.tainted_by
    if read is None or (effect == "read" and not tool.egress):
        return None
    if case.rules.trust_failed and ctx.agent.mode == "enforce":
        return None  # that rule blocks, and its cause, such as an erased record, can be mended
    vouched = vouch_for(call, effect, ctx) if call.tool and not case.rules.trusted else None
    if case.rules.trusted:
        secrets = SECRETS in ctx.state.labels
        vouched = Finding("ask", "taint", "secrets_read") if secrets else case.rules.trusted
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


def explain_taint(state: RunState) -> str:
    through = state.tainted_through or ""
    source = _TAINT_SOURCES.get(through, f"read outside content through {through}")
    return f"step {state.tainted_by} {source}"


def _explain_tainted(it: Explained) -> str:
    decided = it.decided
    verdict = "needs a person" if decided.verdict == "ask" else "is blocked"
    more = _UNVOUCHED.get(decided.code) or (_UNVOUCHED["unvouched"] if decided.argument else "")
    return f"{it.fill('{tool}')} {verdict}: {explain_taint(it.state)}. {it.fill(more)}".rstrip()


def _explain_trusted(it: Explained) -> str:
    rule = it.policy.rules.get(it.decided.rule)
    trusts = "{tool} may run after outside content, because the rule {rule} trusts this call."
    return (rule and rule.reason) or it.fill(trusts, rule=it.decided.rule)


CHECK = Check(
    name="taint",
    purpose="Asks about, or blocks, what acts on the world once a run has read outside content.",
    on_call=check_taint,
    reasons={
        **dict.fromkeys(("tainted_write", "tainted_egress", *_UNVOUCHED), _explain_tainted),
        "vouched": (
            "{tool} may run after outside content, because each of its targets is vouched for."
        ),
        "trusted": _explain_trusted,
        "granted": "{tool} may run after outside content, because the call meets a grant's terms.",
    },
)
