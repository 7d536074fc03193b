"""What the model and the agent are told about a call that did not run."""

from collections.abc import Sequence

from fuseone.gateway.documents import Document, as_text
from fuseone.gateway.problems import STOPPED, GatewayError

WAITING = "FuseOne is waiting for a person's approval."
_WITH_SIBLING = (
    "FuseOne did not run this call, because another call in the same answer was refused. "
    "Make it again if you still need it."
)


def is_refusal(decision: Document) -> bool:
    return decision.get("verdict") not in (None, "allow", "ask")


def to_model(decision: Document) -> str:
    if not is_refusal(decision):
        return _WITH_SIBLING
    earlier = f" Its result was: {as_text(decision['result'])}" if "result" in decision else ""
    return f"FuseOne did not run this call. {decision['reason']}{earlier}"


def refused(decisions: Sequence[Document], console: str, run: str | None) -> str:
    reasons = " ".join(dict.fromkeys(each["reason"] for each in decisions if is_refusal(each)))
    return f"FuseOne did not allow a tool call. {reasons} See {console}/runs/{run}"


def waiting(decisions: Sequence[Document], console: str) -> str:
    asks = [each for each in decisions if each.get("verdict") == "ask"]
    lines = [f"{each['reason']} {console}/approvals/{each['approval']}" for each in asks]
    ending = "Once it is approved, ask for the same thing again."
    return "\n".join([WAITING, *lines, ending])


def stopped(decision: Document, console: str, run: str | None) -> GatewayError:
    page = f"approvals/{decision['approval']}" if decision["verdict"] == "ask" else f"runs/{run}"
    return GatewayError(STOPPED, decision["code"], f"{decision['reason']} See {console}/{page}")
